// A kind's schema as a tree of fields. Lists and maps add no step to a path, as in `kubectl explain`.

/** @import {Json} from "./json.js" */

import { isObject } from "./json.js";

/** A schema can hold a list of itself. */
const MOST_LEVELS = 16;
const DEPRECATION = /(^|\n|\. )(deprecated( in| since|[:.,])|this field is deprecated)/i;

/**
 * @typedef {object} Level A field's own schema, or that of the items or values in it.
 * @property {"" | "item" | "value"} role
 * @property {Json} schema
 * @property {string} definition The name that it was referred to by, if any.
 */

export class Field {
  #definitions;
  /** @type {Field[] | undefined} */
  #children;

  /**
   * @param {Json} schema
   * @param {Json} definitions
   * @param {Field} [parent]
   */
  constructor(schema, definitions, parent, name = "") {
    this.#definitions = definitions;
    this.parent = parent;
    this.name = name;
    const step = name.replace(/[.\\]/g, "\\$&");
    /** @type {string} */
    this.path = parent?.parent ? `${parent.path}.${step}` : step;
    this.levels = levelsOf(schema, definitions);
    /** @type {Level} The one that has the fields. */
    this.holder = this.levels[this.levels.length - 1];
    /** @type {boolean} */
    this.isRequired = parent?.holder.schema.required?.includes(name) ?? false;
    /** @type {string} */
    this.description = this.levels.find(({ schema }) => schema.description)?.schema.description ?? "";
  }

  get children() {
    const properties = Object.entries(this.holder.schema.properties ?? {});
    this.#children ??= properties.map(([name, schema]) => new Field(schema, this.#definitions, this, name));
    return this.#children;
  }

  get type() {
    const containers = this.levels.slice(1).map(({ role }) => (role === "item" ? "list of " : "map of "));
    return containers.join("") + typeOf(this.holder);
  }

  /** Kubernetes has no keyword for it, only Go's habit. */
  get isDeprecated() {
    return this.levels[0].schema.deprecated === true || DEPRECATION.test(this.description);
  }

  /**
   * From the outermost field to this one.
   * @returns {Field[]}
   */
  get lineage() {
    return this.parent ? [...this.parent.lineage, this] : [];
  }

  /** A type that holds itself is followed once. */
  get isRepetition() {
    const { definition } = this.holder;
    return Boolean(definition && this.parent?.lineage.some(({ holder }) => holder.definition === definition));
  }

  /** @returns {Field[]} */
  descendants() {
    return this.isRepetition ? [] : this.children.flatMap((child) => [child, ...child.descendants()]);
  }

  /**
   * The deepest field on the way to `path`.
   * @param {string} path
   * @returns {Field}
   */
  nearest(path) {
    const next = this.children.find((child) => path === child.path || path.startsWith(`${child.path}.`));
    return next?.nearest(path) ?? this;
  }
}

/**
 * @param {Json} schema
 * @param {Json} definitions
 */
function levelsOf(schema, definitions) {
  const levels = [resolve("", schema, definitions)];
  while (levels.length < MOST_LEVELS) {
    const { items, additionalProperties, properties } = levels[levels.length - 1].schema;
    if (isObject(items)) levels.push(resolve("item", items, definitions));
    else if (isObject(additionalProperties) && !properties)
      levels.push(resolve("value", additionalProperties, definitions));
    else break;
  }
  return levels;
}

/**
 * @param {Level["role"]} role
 * @param {Json} schema
 * @param {Json} definitions
 * @returns {Level}
 */
function resolve(role, schema, definitions) {
  const { $ref, allOf, ...own } = schema;
  const reference = $ref ?? (allOf?.length === 1 ? allOf[0].$ref : undefined);
  if (!reference) return { role, schema, definition: "" };
  const definition = reference.split("/").at(-1);
  return { role, schema: { ...definitions[definition], ...own }, definition };
}

/** @param {Level} level */
function typeOf({ schema, definition }) {
  if (schema["x-kubernetes-int-or-string"] || schema.format === "int-or-string") return "integer or string";
  if (definition && !schema.format) return definition.split(".").at(-1);
  const type = schema.type ?? "any";
  return schema.format ? `${type} (${schema.format})` : type;
}
