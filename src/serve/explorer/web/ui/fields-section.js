// The fields of a kind: as a tree, as the results of a search, or as the changes from another version.

/** @import {Field} from "./fields.js" */
/** @import {Kind} from "./kinds.js" */
/** @import {Memory, Place} from "./place.js" */

import { changesView } from "./changes.js";
import { counted, element, fill, notice, row, textBox } from "./dom.js";
import { FieldSearch, foundFields } from "./field-search.js";
import { fieldTree } from "./field-tree.js";
import { keyOf, versionLabel } from "./kinds.js";
import { amendPlace, linkTo, readPlace, remember } from "./place.js";

export class FieldsSection {
  #kind;
  #root;
  #others;
  #loadRoot;
  /** @type {FieldSearch | undefined} */
  #search;
  /** @type {Set<string>} */
  #open = new Set();
  #searchBox = textBox({ type: "search", placeholder: "Find a field", ariaLabel: "Find a field" });
  #comparisons = row();
  #count = element("p", { className: "faint", role: "status" });
  #content = element("div", {});

  /**
   * @param {Kind} kind
   * @param {Field} root
   * @param {Kind[]} others Its other versions.
   * @param {(kind: Kind, signal: AbortSignal) => Promise<Field>} loadRoot
   */
  constructor(kind, root, others, loadRoot) {
    this.#kind = kind;
    this.#root = root;
    this.#others = others;
    this.#loadRoot = loadRoot;
    this.#searchBox.oninput = () => {
      amendPlace({ find: this.#searchBox.value.trim(), compare: "" });
      remember({ found: undefined });
      this.#showFields(readPlace());
    };
    this.#searchBox.onkeydown = (event) => {
      if (event.key !== "Enter" || !this.#searchBox.value) return;
      // Or the key would go on to close the field, which gets the focus.
      event.preventDefault();
      this.#content.querySelector("a")?.click();
    };
    // The first click of a double click on a result changes the page under the pointer.
    let hasLeftResults = false;
    const ignoreSecondClick = (/** @type {MouseEvent} */ event) => {
      if (event.detail <= 1)
        hasLeftResults = event.target instanceof Element && event.target.closest(".found") !== null;
      else if (hasLeftResults) event.preventDefault();
    };
    this.#content.addEventListener("click", ignoreSecondClick, { capture: true });
    this.#content.addEventListener("mousedown", (event) => event.detail > 1 && ignoreSecondClick(event));
    const heading = element("div", { className: "row spread" }, element("h2", {}, "Fields"), this.#comparisons);
    this.element = element("section", { className: "fields" }, heading, this.#searchBox, this.#count, this.#content);
  }

  /**
   * @param {Place} place
   * @param {Memory} memory
   * @param {AbortSignal} signal
   * @returns {Promise<HTMLElement | undefined>} The field that the place names.
   */
  async show(place, memory, signal) {
    if (memory.open) this.#open = new Set(memory.open);
    this.#searchBox.value = place.find;
    if (!place.compare) return this.#showFields(place);
    await this.#showChanges(place.compare, signal);
  }

  /** @param {Place} place */
  #showFields({ find, field }) {
    this.#offerComparisons("");
    if (!find) {
      const { tree, target } = fieldTree(this.#kind, this.#root, field, this.#open);
      fill(this.#count);
      fill(this.#content, tree);
      return target;
    }
    this.#search ??= new FieldSearch(this.#root);
    // It may be a field's `kubectl explain` command, or the path in one.
    const [path, prefix] = [find.replace(/^kubectl explain | --api-version=.*/g, ""), `${this.#kind.plural}.`];
    const below = path.startsWith(prefix) ? this.#search.find(path.slice(prefix.length)) : [];
    const found = below.length > 0 ? below : this.#search.find(find);
    fill(this.#count, `${counted(found.length, "field")} found`);
    fill(this.#content, foundFields(this.#kind, found));
  }

  /**
   * @param {string} version
   * @param {AbortSignal} signal
   */
  async #showChanges(version, signal) {
    this.#offerComparisons(version);
    fill(this.#count);
    const other = this.#others.find((kind) => kind.version === version);
    if (!other) return fill(this.#content, notice("bad", `${this.#kind.name} has no other version ${version}.`));
    const before = { kind: other, root: await this.#loadRoot(other, signal) };
    // The reader may have begun a search meanwhile.
    if (readPlace().compare === version)
      fill(this.#content, changesView(before, { kind: this.#kind, root: this.#root }));
  }

  /** @param {string} shown */
  #offerComparisons(shown) {
    const link = (/** @type {string} */ compare, /** @type {string} */ label) =>
      compare !== shown && element("a", { href: linkTo({ kind: keyOf(this.#kind), compare }) }, label);
    const others = this.#others.map((other) => link(other.version, `Changes from ${versionLabel(other)}`));
    fill(this.#comparisons, link("", "All fields"), ...others);
  }
}
