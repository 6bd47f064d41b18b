// The page of one version of a kind.

/** @import {Json} from "./json.js" */
/** @import {Kind} from "./kinds.js" */
/** @import {Memory, Place} from "./place.js" */
/** @import {Server} from "./server.js" */

import { copyButton } from "./clipboard.js";
import { code, codeBlock, element, faint, notice, prose, row } from "./dom.js";
import { downloadsOfKind } from "./downloads.js";
import { constraints } from "./field-view.js";
import { Field } from "./fields.js";
import { FieldsSection } from "./fields-section.js";
import { fileOf, keyOf, versionLabel } from "./kinds.js";
import { linkTo, readPlace } from "./place.js";
import { RequestPanel } from "./request-panel.js";
import { isSite } from "./server.js";
import { toYaml } from "./yaml.js";

/** @typedef {{root: Field, example: Json}} Reference */

export class KindPage {
  #fields;
  #requests;

  /**
   * @param {Server} server
   * @param {Kind} kind
   * @param {Kind[]} versions
   * @param {AbortSignal} signal
   */
  static async load(server, kind, versions, signal) {
    return new KindPage(server, kind, versions, await loadReference(server, kind, signal));
  }

  /**
   * @param {Server} server
   * @param {Kind} kind
   * @param {Kind[]} versions
   * @param {Reference} reference
   */
  constructor(server, kind, versions, { root, example }) {
    this.kind = kind;
    const others = versions.filter((version) => version !== kind);
    this.#fields = new FieldsSection(kind, root, others, async (other, signal) => {
      const reference = await loadReference(server, other, signal);
      return reference.root;
    });
    this.#requests = isSite || kind.verbs.length === 0 ? undefined : new RequestPanel(server, kind, example);
    const introduction = element(
      "div",
      { className: "introduction" },
      row(element("h1", { tabIndex: -1 }, kind.name), code(kind.apiVersion), versionLinks(kind, versions)),
      kind.deprecation !== null && notice("warning", `This version is deprecated. ${kind.deprecation}`),
      prose(root.description),
      names(kind),
      ...constraints(root),
      downloadsOfKind(server, kind),
    );
    const reference = element("div", {}, introduction, this.#fields.element);
    this.element = element(
      "article",
      { className: "kind" },
      reference,
      this.#requests?.element ?? exampleView(example),
    );
  }

  /**
   * @param {Place} place
   * @param {Memory} memory
   * @param {AbortSignal} signal
   */
  show(place, memory, signal) {
    this.#requests?.show(place.operation);
    return this.#fields.show(place, memory, signal);
  }

  close() {
    this.#requests?.close();
  }
}

/**
 * @param {Server} server
 * @param {Kind} kind
 * @param {AbortSignal} signal
 * @returns {Promise<Reference>}
 */
async function loadReference(server, kind, signal) {
  const { schema, definitions, example } = await server.getJson(`ui/kinds/${fileOf(kind)}`, signal);
  return { root: new Field(schema, definitions), example };
}

/**
 * @param {Kind} shown
 * @param {Kind[]} versions
 */
function versionLinks(shown, versions) {
  const link = (/** @type {Kind} */ kind) => {
    const anchor = element("a", { href: linkTo({ kind: keyOf(kind) }) }, versionLabel(kind));
    anchor.ariaCurrent = kind === shown ? "page" : null;
    anchor.onclick = () => {
      anchor.href = linkTo({ kind: keyOf(kind), field: readPlace().field });
    };
    return anchor;
  };
  const properties = { className: "versions", role: "group", ariaLabel: "Versions" };
  return versions.length > 1 && element("div", properties, ...versions.map(link));
}

/** @param {Kind} kind */
function names(kind) {
  const entry = (/** @type {string} */ label, /** @type {string[]} */ values) =>
    values.length > 0 && element("li", {}, faint(label), ` ${values.join(", ")}`);
  const subresources = kind.subresources.map(({ name }) => name);
  return element(
    "ul",
    { className: "names" },
    entry("Scope", [kind.isNamespaced ? "Namespaced" : "Cluster"]),
    entry("Plural", [kind.plural]),
    entry("Short names", kind.shortNames),
    entry("Categories", kind.categories),
    entry("Subresources", subresources),
  );
}

/** @param {Json} example */
function exampleView(example) {
  const text = codeBlock(toYaml(example));
  const heading = element("div", { className: "row spread" }, element("h2", {}, "Example"), copyButton(text));
  return element("section", { className: "panel" }, heading, text);
}
