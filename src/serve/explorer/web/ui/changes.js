// What differs between two versions of a kind.

/** @import {Field} from "./fields.js" */
/** @import {Kind} from "./kinds.js" */

import { badge, counted, disclosure, element, longList, prose } from "./dom.js";
import { factLines } from "./facts.js";
import { headline, linkToField } from "./field-view.js";

const BATCH = 200;

/**
 * @typedef {object} Change
 * @property {"added" | "removed" | "changed" | "reworded"} sort
 * @property {Field} field
 * @property {string[]} lost
 * @property {string[]} gained
 */

/**
 * The fields inside an added or removed one are not told again.
 * @param {Field} before
 * @param {Field} after
 * @returns {Change[]}
 */
function changesBetween(before, after) {
  const byName = (/** @type {Field} */ field) => new Map(field.children.map((child) => [child.name, child]));
  const [earlier, later] = [byName(before), byName(after)];
  const names = after.isRepetition ? [] : [...new Set([...earlier.keys(), ...later.keys()])].sort();
  const inside = names.flatMap((name) => {
    const [was, is] = [earlier.get(name), later.get(name)];
    if (was && is) return changesBetween(was, is);
    return /** @type {Change} */ ({ sort: is ? "added" : "removed", field: is ?? was, lost: [], gained: [] });
  });
  return [...changeOfField(before, after), ...inside];
}

/**
 * @param {Field} before
 * @param {Field} after
 * @returns {Change[]}
 */
function changeOfField(before, after) {
  const change = (/** @type {Change["sort"]} */ sort, /** @type {(field: Field) => string[]} */ read) => {
    const [was, is] = [read(before), read(after)];
    const lost = was.filter((line) => !is.includes(line));
    const gained = is.filter((line) => !was.includes(line));
    return lost.length + gained.length > 0 ? [{ sort, field: after, lost, gained }] : [];
  };
  return [...change("changed", linesOf), ...change("reworded", descriptionsOf)];
}

/** @param {Field} field */
function descriptionsOf(field) {
  return field.levels.map(({ schema }) => schema.description).filter(Boolean);
}

/** @param {Field} field */
function linesOf(field) {
  return field.parent
    ? [`Type: ${field.type}`, field.isRequired ? "Required" : "Optional", ...factLines(field)]
    : factLines(field);
}

/** @typedef {{kind: Kind, root: Field}} Version */

/**
 * @param {Version} before
 * @param {Version} after
 */
export function changesView(before, after) {
  const { reworded = [], ...rest } = Object.groupBy(changesBetween(before.root, after.root), ({ sort }) => sort);
  const changes = [rest.removed, rest.added, rest.changed].flatMap((some) => some ?? []);
  const view = (/** @type {Change} */ change) =>
    changeView(change.sort === "removed" ? before.kind : after.kind, change);
  const summary = `From ${before.kind.version} to ${after.kind.version}: ${counted(changes.length, "change")}`;
  return element(
    "div",
    { id: "changes" },
    element("h3", {}, summary),
    longList(changes, view, BATCH),
    reworded.length > 0 &&
      disclosure([counted(reworded.length, "reworded description")], () => [longList(reworded, view, BATCH)]),
  );
}

/**
 * @param {Kind} kind The version that has the field.
 * @param {Change} change
 */
function changeView(kind, { sort, field, lost, gained }) {
  const tone = /** @type {const} */ ({ added: "good", removed: "bad", changed: "warning", reworded: "" })[sort];
  const title = field.parent ? headline(field, field.path) : [element("span", { className: "name" }, kind.name)];
  return element(
    "div",
    {},
    element("a", { className: "found", href: linkToField(kind, field) }, badge(sort, tone), ...title),
    ...lost.map((line) => line && element("del", {}, prose(line))),
    ...gained.map((line) => line && element("ins", {}, prose(line))),
  );
}
