// The first page of a workspace or a site, and the page for a link to a kind that it lacks.

/** @import {Kind} from "./kinds.js" */
/** @import {Server} from "./server.js" */

import { counted, element, notice } from "./dom.js";
import { downloadsOfAll, downloadsOfGroup } from "./downloads.js";
import { apiVersionLabel, byGroup, keyOf, preferredOf, versionLabel, versionsOf } from "./kinds.js";
import { linkTo } from "./place.js";
import { isSite } from "./server.js";

/**
 * @param {string} title
 * @param {Server} server
 * @param {Kind[]} kinds
 * @param {HTMLElement} elsewhere Links to other workspaces.
 */
export function overview(title, server, kinds, elsewhere) {
  const groups = byGroup(kinds);
  const sections = (/** @type {boolean} */ isOwn) =>
    groups.filter(([, [first]]) => first.isOwn === isOwn).map(([group, members]) => section(group, members));
  const section = (/** @type {string} */ group, /** @type {Kind[]} */ members) =>
    element(
      "section",
      { className: "group" },
      element("div", { className: "row spread" }, element("h3", {}, group), downloadsOfGroup(server, group)),
      tiles(members, (kind) => Array.from(versionsOf(kinds, kind), versionLabel).join(", ")),
    );
  const [own, stock] = [sections(true), sections(false)];
  return element(
    "article",
    { className: "narrow" },
    element("h1", { tabIndex: -1 }, title),
    element("p", {}, `${counted(preferredOf(kinds).length, "kind")} in ${counted(groups.length, "API group")}.`),
    downloadsOfAll(server, kinds),
    own.length > 0 && element("h2", {}, isSite ? "APIs" : "APIs of this workspace"),
    own.length === 0 && !isSite && notice("", "This workspace has only the built-in APIs."),
    ...own,
    elsewhere,
    stock.length > 0 && element("h2", {}, "Built-in APIs"),
    ...stock,
  );
}

/**
 * @param {string} key
 * @param {Kind[]} kinds
 */
export function missingKindPage(key, kinds) {
  const name = key.split("/").at(-1)?.toLowerCase();
  const namesakes = kinds.filter((kind) => kind.name.toLowerCase() === name);
  return element(
    "article",
    { className: "narrow" },
    element("h1", { tabIndex: -1 }, "No such kind"),
    notice("bad", `There is no ${key} here.`),
    namesakes.length > 0 && element("h2", {}, "Kinds of that name"),
    tiles(namesakes, apiVersionLabel),
    element("p", {}, element("a", { href: linkTo({}) }, "See all kinds")),
  );
}

/**
 * @param {Kind[]} kinds
 * @param {(kind: Kind) => string} caption
 */
function tiles(kinds, caption) {
  const tile = (/** @type {Kind} */ kind) =>
    element("a", { href: linkTo({ kind: keyOf(kind) }) }, kind.name, element("small", {}, caption(kind)));
  return element("ul", { className: "tiles" }, ...kinds.map((kind) => element("li", {}, tile(kind))));
}
