// The kinds at the side of the page, and their search.

/** @import {Kind} from "./kinds.js" */

import { breakable, button, counted, element, fill, textBox } from "./dom.js";
import { apiVersionLabel, byGroup, keyOf, searchKinds, versionsOf } from "./kinds.js";
import { linkTo } from "./place.js";

export class KindList {
  /** @type {Kind[]} */
  #kinds = [];
  /** @type {string[]} The links to the versions of the kind that is shown. */
  #current = [];
  #nav;
  #searchBox = textBox({ type: "search", placeholder: "Find a kind", ariaLabel: "Find a kind" });
  #count = element("p", { className: "faint", role: "status" });
  #list = element("div", { className: "kinds" });
  /** Only narrow screens show it. */
  #opener = button("Kinds", () => this.#setOpen(this.#opener.ariaExpanded !== "true"));

  /** @param {HTMLElement} nav */
  constructor(nav) {
    this.#nav = fill(nav, element("div", { className: "row" }, this.#searchBox, this.#opener), this.#count, this.#list);
    this.#searchBox.oninput = () => {
      this.#setOpen(true);
      this.#render();
    };
    this.#searchBox.onkeydown = (event) => {
      const first = this.#list.querySelector("a");
      if (event.key === "Enter") first?.click();
      if (event.key === "ArrowDown") first?.focus();
    };
  }

  /** @param {Kind[]} kinds */
  offer(kinds) {
    this.#kinds = kinds;
    this.#nav.hidden = kinds.length === 0;
    this.#render();
  }

  /** @param {Kind | undefined} kind */
  choose(kind) {
    const versions = kind ? versionsOf(this.#kinds, kind) : [];
    this.#current = versions.map((version) => linkTo({ kind: keyOf(version) }));
    this.#setOpen(false);
    this.#markCurrent();
    this.#list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }

  /** @param {boolean} isOpen */
  #setOpen(isOpen) {
    this.#opener.ariaExpanded = String(isOpen);
  }

  #render() {
    const text = this.#searchBox.value.trim();
    if (text) {
      const found = searchKinds(this.#kinds, text);
      fill(this.#count, counted(found.length, "kind"));
      fill(this.#list, links(found, true));
    } else {
      const groups = byGroup(this.#kinds).map(([group, kinds]) => [element("h2", {}, group), links(kinds, false)]);
      fill(this.#count);
      fill(this.#list, ...groups.flat());
    }
    this.#markCurrent();
  }

  #markCurrent() {
    for (const link of this.#list.querySelectorAll("a")) {
      link.ariaCurrent = this.#current.includes(link.hash) ? "page" : null;
    }
  }
}

/**
 * @param {Kind[]} kinds
 * @param {boolean} namesGroup
 */
function links(kinds, namesGroup) {
  const link = (/** @type {Kind} */ kind) =>
    element(
      "a",
      { href: linkTo({ kind: keyOf(kind) }) },
      ...breakable(kind.name),
      (namesGroup || kind.deprecation !== null) && element("small", {}, apiVersionLabel(kind)),
    );
  return element("ul", {}, ...kinds.map((kind) => element("li", {}, link(kind))));
}
