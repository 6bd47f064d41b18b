// What the API answers with: a Status, a list, an object, or the events of a watch.

/** @import {Json} from "./json.js" */

import {
  badge,
  checkable,
  code,
  codeBlock,
  counted,
  disclosure,
  element,
  faint,
  fill,
  longList,
  notice,
  prose,
  row,
} from "./dom.js";
import { isObject, parseJsonOrUndefined, toJson } from "./json.js";
import { toYaml } from "./yaml.js";

const BATCH = 1000;
const MOST_EVENTS = 500;

/**
 * @param {unknown} value
 * @returns {HTMLElement}
 */
export function valueView(value) {
  if (!isObject(value)) return codeBlock(toJson(value));
  if (value.kind === "Status" && value.apiVersion === "v1") return statusView(value);
  return Array.isArray(value.items) && !value.metadata?.name ? listView(value) : objectView(value);
}

/** @param {Json} object */
export function withoutManagedFields(object) {
  const { managedFields, ...metadata } = object.metadata ?? {};
  return managedFields ? { ...object, metadata } : object;
}

/** @param {Json} status */
function statusView(status) {
  const causes = Array.isArray(status.details?.causes) ? status.details.causes : [];
  const causeView = (/** @type {Json} */ cause) =>
    element("li", {}, cause?.field && cause.field !== "<nil>" && code(String(cause.field)), prose(cause?.message));
  // An invalid object's message is only its causes in one line.
  const isRepeated = causes.length > 0 && status.reason === "Invalid";
  return element(
    "div",
    {},
    !isRepeated && prose(status.message ?? status.status),
    element("ul", { className: "causes" }, ...causes.map(causeView)),
    disclosure(["The whole Status"], () => [objectView(status)]),
  );
}

/** @param {Json} list */
function listView({ items, metadata }) {
  const left = metadata?.remainingItemCount ? counted(metadata.remainingItemCount, "more object") : "more";
  const next = () => [codeBlock(new URLSearchParams({ continue: metadata.continue }).toString())];
  return element(
    "div",
    {},
    element(
      "p",
      {},
      counted(items.length, "object"),
      metadata?.resourceVersion && faint(` at version ${metadata.resourceVersion}`),
    ),
    metadata?.continue && notice("warning", `This is one page. The server has ${left}.`),
    metadata?.continue && disclosure(["What to add to the query for the next page"], next),
    longList(items, (item) => disclosure([nameOf(item)], () => [valueView(item)], items.length === 1), BATCH),
  );
}

/** @param {Json} object */
function objectView(object) {
  const text = codeBlock("");
  const asJson = element("input", { type: "checkbox" });
  const managed = element("input", { type: "checkbox" });
  const render = () => {
    const shown = managed.checked ? object : withoutManagedFields(object);
    fill(text, asJson.checked ? toJson(shown) : toYaml(shown));
  };
  render();
  const options = row(checkable("JSON", asJson), object.metadata?.managedFields && checkable("managedFields", managed));
  options.oninput = render;
  return element("div", { className: "object" }, options, text);
}

/** @param {Json | undefined} object */
function nameOf(object) {
  const { namespace, name } = object?.metadata ?? {};
  return element("span", { className: "name" }, [namespace, name].filter(Boolean).join("/") || "(no name)");
}

/** The latest events of a watch, the newest first. */
export class EventList {
  #count = 0;
  #summary = element("p", {}, "No event yet");
  #rows = element("ul", { className: "rows" });
  element = element("div", {}, this.#summary, this.#rows);

  /** @param {string[]} lines */
  add(lines) {
    this.#count += lines.length;
    this.#rows.prepend(...lines.slice(-MOST_EVENTS).map(eventView).reverse());
    while (this.#rows.children.length > MOST_EVENTS) this.#rows.lastElementChild?.remove();
    const shown = this.#count > MOST_EVENTS ? `, of which the last ${MOST_EVENTS} are shown` : "";
    fill(this.#summary, `${counted(this.#count, "event")}${shown}, the newest first`);
  }
}

/** @param {string} line */
function eventView(line) {
  const { type = "UNREADABLE", object = line } = parseJsonOrUndefined(line) ?? {};
  const isError = type === "ERROR";
  const summary = [badge(String(type), isError ? "bad" : ""), !isError && nameOf(object)];
  return element(
    "li",
    {},
    disclosure(summary, () => [valueView(object)], isError),
  );
}
