// Buttons that save a document. A plain link could not carry the token.

/** @import {Kind} from "./kinds.js" */
/** @import {Server} from "./server.js" */

import { button, element, failureNotice, faint, fill, row } from "./dom.js";
import { fileOf } from "./kinds.js";
import { isSite } from "./server.js";

/** @typedef {{label: string, path: string, file: string}} Download */

/**
 * @param {Server} server
 * @param {Kind[]} kinds
 */
export function downloadsOfAll(server, kinds) {
  const [bundle, crds] = isSite ? ["ui/bundle.json", "ui/crds.yaml"] : ["bundle?names=short", "crds"];
  return buttons(server, [
    { label: "OpenAPI bundle", path: bundle, file: "bundle.json" },
    ...(kinds.some((kind) => kind.isCustom) ? [{ label: "CRDs", path: crds, file: "crds.yaml" }] : []),
  ]);
}

/**
 * @param {Server} server
 * @param {string} group
 */
export function downloadsOfGroup(server, group) {
  const path = `bundle?${new URLSearchParams({ names: "short", group })}`;
  return !isSite && buttons(server, [{ label: "Bundle", path, file: `${group}.json` }]);
}

/**
 * @param {Server} server
 * @param {Kind} kind
 */
export function downloadsOfKind(server, kind) {
  const filter = new URLSearchParams({ group: kind.group, kind: kind.name });
  const schema = { label: "JSON Schema", path: `jsonschema/${fileOf(kind)}`, file: fileOf(kind).split("/")[1] };
  const bundle = { label: "OpenAPI bundle", path: `bundle?names=short&${filter}`, file: `${kind.name}.json` };
  const crd = { label: "CRD", path: `crds?${filter}`, file: `${kind.plural}.${kind.group}.yaml` };
  return buttons(server, isSite ? [schema] : [schema, bundle, ...(kind.isOwn ? [crd] : [])]);
}

/**
 * @param {Server} server
 * @param {Download[]} downloads
 */
function buttons(server, downloads) {
  const outcome = element("div", {});
  const save = async (/** @type {Download} */ { path, file }) => {
    fill(outcome);
    try {
      const response = await server.get(path);
      const href = URL.createObjectURL(await response.blob());
      element("a", { href, download: file }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      fill(outcome, failureNotice(error));
    }
  };
  const savers = downloads.map((download) => button(download.label, () => save(download), "small"));
  return element("div", {}, row(faint("Download"), ...savers), outcome);
}
