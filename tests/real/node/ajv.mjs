// ajv.mjs SCHEMAS [OBJECTS]: compiles every exported JSON Schema, and prints the objects that theirs refuses.
import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

const Ajv = createRequire(`${process.env.NODE_MODULES}/`)("ajv");
const [schemas, objects] = process.argv.slice(2);
const read = (/** @type {string[]} */ ...parts) => JSON.parse(readFileSync(join(...parts), "utf8"));
const ajv = new Ajv({ logger: false, code: { optimize: false } });
const validators = new Map();
for (const file of readdirSync(schemas, { recursive: true, encoding: "utf8" })) {
  if (file.endsWith(".json")) validators.set(file, ajv.compile(read(schemas, file)));
}
const refused = {};
for (const file of objects ? readdirSync(objects) : []) {
  const object = read(objects, file);
  const [group, version = group] = object.apiVersion.split("/");
  const validate = validators.get(`${group}/${object.kind.toLowerCase()}_${version}.json`);
  if (!validate(object)) refused[file] = ajv.errorsText(validate.errors);
}
console.log(JSON.stringify(refused));
