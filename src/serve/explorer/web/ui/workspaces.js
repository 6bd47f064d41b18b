// Workspaces in URLs, and the list of them that a server without authentication gives.

import { element, faint } from "./dom.js";

const MOST_OFFERED = 60;

/**
 * @param {string} path Of an explorer. All that comes before the workspace is the prefix, an ingress's included.
 */
export function locate(path = location.pathname) {
  const [, prefix = "", spelling = "root"] = path.match(/^(.*?)(?:\/clusters\/([^/]+))*\/[^/]+\/[^/]+$/) ?? [];
  return { prefix, workspace: decodeURIComponent(spelling) };
}

/**
 * @param {string} prefix
 * @param {string} workspace
 */
export function explorerOf(prefix, workspace) {
  return `${location.origin}${prefix}/clusters/${workspace}/openapi/ui`;
}

/** @param {string} name */
export function isWorkspaceName(name) {
  return name === "*" || name.split(":").every((segment) => /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(segment));
}

/**
 * The first page of them, or none where the server does not tell.
 * @param {string} prefix
 * @returns {Promise<string[]>}
 */
export async function listWorkspaces(prefix) {
  try {
    const response = await fetch(`${location.origin}${prefix}/clusters/`, { redirect: "error" });
    const { paths } = await response.json();
    return paths.map((/** @type {string} */ path) => path.replace("/clusters/", "")).filter(isWorkspaceName);
  } catch {
    return [];
  }
}

/**
 * @param {string} prefix
 * @param {string[]} workspaces
 */
export function workspaceLinks(prefix, workspaces) {
  const link = (/** @type {string} */ name) =>
    element("li", {}, element("a", { href: explorerOf(prefix, name) }, name));
  return element(
    "section",
    { hidden: workspaces.length === 0 },
    element("h2", {}, "Workspaces"),
    element("ul", { className: "tiles" }, ...workspaces.slice(0, MOST_OFFERED).map(link)),
    workspaces.length > MOST_OFFERED && faint(`These are the first ${MOST_OFFERED}. The explorer takes any by name.`),
  );
}
