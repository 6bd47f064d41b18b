// What a schema demands, in words. A keyword with no words here is shown under its own name, so none goes missing.

/** @import {Field, Level} from "./fields.js" */
/** @import {Json} from "./json.js" */

/** @typedef {{label: string, values: string[], note?: string}} Fact */

/** The tree and the type say these, or another keyword's fact does. */
const SAID_ELSEWHERE = [
  "description",
  "type",
  "format",
  "properties",
  "items",
  "additionalProperties",
  "exclusiveMinimum",
  "exclusiveMaximum",
  "x-kubernetes-int-or-string",
  "x-kubernetes-group-version-kind",
];

const LABELS = new Map([
  ["multipleOf", "Multiple of"],
  ["minLength", "Min length"],
  ["maxLength", "Max length"],
  ["minItems", "Min items"],
  ["maxItems", "Max items"],
  ["minProperties", "Min keys"],
  ["maxProperties", "Max keys"],
  ["pattern", "Pattern"],
  ["title", "Title"],
  ["x-kubernetes-list-type", "List type"],
  ["x-kubernetes-list-map-keys", "List keys"],
  ["x-kubernetes-map-type", "Map type"],
  ["x-kubernetes-patch-strategy", "Patch strategy"],
  ["x-kubernetes-patch-merge-key", "Patch key"],
]);

const FLAGS = new Map([
  ["nullable", ["Nullable", "null is accepted and kept"]],
  ["uniqueItems", ["Unique", "No two items are equal"]],
  ["x-kubernetes-preserve-unknown-fields", ["Unknown fields", "Kept as they are"]],
  ["x-kubernetes-embedded-resource", ["Embedded", "A whole object, with apiVersion and kind"]],
]);

const JUNCTORS = new Map([
  ["oneOf", "Exactly one of"],
  ["anyOf", "At least one of"],
  ["allOf", "All of"],
  ["not", "Not"],
]);

/**
 * @param {Level} level
 * @returns {Fact[]}
 */
export function factsOf({ schema }) {
  const keywords = Object.keys(schema).filter((keyword) => !SAID_ELSEWHERE.includes(keyword));
  keywords.sort((a, b) => position(a) - position(b));
  return keywords.flatMap((keyword) => factsOfKeyword(keyword, schema[keyword], schema));
}

/**
 * Each fact of each level as one line, to compare.
 * @param {Field} field
 */
export function factLines(field) {
  return field.levels.flatMap((level) =>
    factsOf(level).map(({ label, values, note }) => {
      const said = [(label === "Allowed" ? values.toSorted() : values).join(", "), note].filter(Boolean).join(" — ");
      return level.role ? `${label} (each ${level.role}): ${said}` : `${label}: ${said}`;
    }),
  );
}

/** @param {string} keyword */
function position(keyword) {
  const order = ["default", "enum", "minimum", "maximum", ...LABELS.keys(), ...FLAGS.keys(), ...JUNCTORS.keys()];
  return order.includes(keyword) ? order.indexOf(keyword) : order.length;
}

/**
 * @param {string} keyword
 * @param {any} value
 * @param {Json} schema
 * @returns {Fact[]}
 */
function factsOfKeyword(keyword, value, schema) {
  const [label, flag, junctor] = [LABELS.get(keyword), FLAGS.get(keyword), JUNCTORS.get(keyword)];
  if (label) return [{ label, values: [value].flat().map(plain) }];
  if (flag) return value ? [{ label: flag[0], values: [], note: flag[1] }] : [];
  if (junctor) return onlyNamesTypes(value) ? [] : [{ label: junctor, values: [value].flat().map(alternative) }];
  switch (keyword) {
    case "default":
      return [{ label: "Default", values: [literal(value)] }];
    case "enum":
      return [{ label: "Allowed", values: value.map(literal) }];
    case "minimum":
      return [{ label: schema.exclusiveMinimum ? "Greater than" : "At least", values: [literal(value)] }];
    case "maximum":
      return [{ label: schema.exclusiveMaximum ? "Less than" : "At most", values: [literal(value)] }];
    case "required": {
      const undeclared = value.filter((/** @type {string} */ name) => !Object.hasOwn(schema.properties ?? {}, name));
      return undeclared.length > 0 ? [{ label: "Required keys", values: undeclared }] : [];
    }
    case "x-kubernetes-validations":
      return value.map(factOfRule);
    case "x-kubernetes-selectable-fields":
      return [{ label: "Selectable", values: value.map((/** @type {Json} */ { fieldPath }) => fieldPath) }];
    default:
      return [{ label: keyword, values: [literal(value)] }];
  }
}

/**
 * @param {Json} rule
 * @returns {Fact}
 */
function factOfRule({ rule, message, messageExpression, fieldPath, optionalOldSelf }) {
  const isForUpdates = /\boldSelf\b/.test(rule.replace(/'[^']*'|"[^"]*"/g, "")) && !optionalOldSelf;
  const notes = [message, messageExpression && `Message: ${messageExpression}`, fieldPath && `Told at ${fieldPath}`];
  return { label: isForUpdates ? "Rule on update" : "Rule", values: [rule], note: notes.filter(Boolean).join("\n") };
}

/** @param {Json} schema */
function alternative(schema) {
  const onlyRequires = Object.keys(schema).join() === "required";
  return onlyRequires ? `has ${schema.required.join(" and ")}` : literal(schema);
}

/**
 * As for an integer or string, whose type says so already.
 * @param {Json | Json[]} alternatives
 */
function onlyNamesTypes(alternatives) {
  return Array.isArray(alternatives) && alternatives.every((schema) => Object.keys(schema).join() === "type");
}

/** @param {unknown} value */
const literal = (value) => JSON.stringify(value);

/** @param {unknown} value */
const plain = (value) => (typeof value === "string" ? value : literal(value));
