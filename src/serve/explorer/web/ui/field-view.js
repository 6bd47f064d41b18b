// What is said of one field.

/** @import {Fact} from "./facts.js" */
/** @import {Field, Level} from "./fields.js" */
/** @import {Kind} from "./kinds.js" */

import { copyButton } from "./clipboard.js";
import { badge, code, element, prose, row } from "./dom.js";
import { factsOf } from "./facts.js";
import { keyOf } from "./kinds.js";
import { linkTo } from "./place.js";
import { quoted } from "./shell.js";

const LONGEST_GIST = 240;

/**
 * The line that stands for a field in a list.
 * @param {Field} field
 * @param {string} name
 */
export function headline(field, name) {
  return [
    element("span", { className: "name" }, name),
    element("span", { className: "type" }, field.type),
    field.isRequired && badge("required", "bad"),
    field.isDeprecated && badge("deprecated", "warning"),
    element("span", { className: "gist" }, field.description.slice(0, LONGEST_GIST)),
  ];
}

/**
 * @param {Kind} kind
 * @param {Field} field
 */
export function linkToField(kind, field) {
  return linkTo({ kind: keyOf(kind), field: field.path });
}

/**
 * @param {Kind} kind
 * @param {Field} field
 */
export function fieldDetails(kind, field) {
  const path = quoted(`${kind.plural}.${field.path}`);
  const command = code(`kubectl explain ${path} --api-version=${quoted(kind.apiVersion)}`);
  const link = element("a", { href: linkToField(kind, field), ariaLabel: `Link to ${field.path}` }, "Link");
  return element(
    "div",
    { className: "about" },
    breadcrumb(kind, field),
    prose(field.description),
    ...constraints(field),
    element("div", { className: "explain" }, row(command, copyButton(command), link)),
  );
}

/**
 * The parents of a deep field may be far out of sight.
 * @param {Kind} kind
 * @param {Field} field
 */
function breadcrumb(kind, field) {
  const parents = field.lineage.slice(0, -1);
  const links = parents.flatMap((parent) => [element("a", { href: linkToField(kind, parent) }, parent.name), " › "]);
  const properties = { className: "faint", role: "group", ariaLabel: "Path of the field" };
  return parents.length > 2 && element("p", properties, ...links, field.name);
}

/** @param {Field} field */
export function constraints(field) {
  return field.levels.flatMap((level, depth) => {
    const facts = factsOf(level);
    const description = level.schema.description === field.description ? undefined : level.schema.description;
    if (facts.length === 0 && !description) return [];
    const caption = depth > 0 && element("p", { className: "caption" }, captionOf(field.levels.slice(1, depth + 1)));
    return [caption, prose(description), element("dl", { className: "facts" }, ...facts.flatMap(factView))];
  });
}

/** @param {Level[]} levels From the outermost to the one that is meant. */
function captionOf(levels) {
  const roles = levels.map(({ role }) => role).reverse();
  return `Each ${roles.join(" of each ")}`;
}

/** @param {Fact} fact */
function factView({ label, values, note }) {
  const said = note && element("span", { className: "note" }, note);
  return [element("dt", {}, label), element("dd", {}, said, ...values.map(code))];
}
