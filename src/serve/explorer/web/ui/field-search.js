// Finds a kind's fields by name, path and description.

/** @import {Field} from "./fields.js" */
/** @import {Kind} from "./kinds.js" */

import { element, longList } from "./dom.js";
import { headline, linkToField } from "./field-view.js";
import { recall, remember } from "./place.js";

const BATCH = 40;

/** @typedef {{field: Field, depth: number, name: string, path: string, description: string}} Entry In lower case. */

export class FieldSearch {
  /** @type {Entry[]} */
  #entries;

  /** @param {Field} root */
  constructor(root) {
    this.#entries = root.descendants().map((field) => ({
      field,
      depth: field.lineage.length,
      name: field.name.toLowerCase(),
      path: field.path.toLowerCase(),
      description: field.description.toLowerCase(),
    }));
  }

  /**
   * The fields that every word fits, the best and outermost first.
   * @param {string} text
   */
  find(text) {
    // A pasted path may have positions and keys in it, and a dot before it.
    const words = text
      .toLowerCase()
      .replace(/\[[^\]]*\]|^\./g, "")
      .split(/\s+/)
      .filter(Boolean);
    const total = (/** @type {Entry} */ entry) => words.reduce((sum, word) => sum + rank(entry, word), 0);
    const matching = this.#entries
      .map((entry) => ({ entry, rank: total(entry) }))
      .filter(({ rank }) => rank < Infinity);
    matching.sort((a, b) => a.rank - b.rank || a.entry.depth - b.entry.depth);
    return matching.map(({ entry }) => entry.field);
  }
}

/**
 * @param {Entry} entry
 * @param {string} word
 */
function rank({ name, path, description }, word) {
  if (name === word || path === word) return 0;
  if (name.startsWith(word)) return 1;
  if (name.includes(word) || path.endsWith(word)) return 2;
  if (path.includes(word)) return 3;
  return description.includes(word) ? 4 : Infinity;
}

/**
 * @param {Kind} kind
 * @param {Field[]} fields
 */
export function foundFields(kind, fields) {
  const link = (/** @type {Field} */ field) =>
    element("a", { className: "found", href: linkToField(kind, field) }, ...headline(field, field.path));
  return longList(fields, link, BATCH, { first: recall().found, onMore: (found) => remember({ found }) });
}
