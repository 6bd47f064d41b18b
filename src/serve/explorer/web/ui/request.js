// From what the user entered to the request that is sent, shown, confirmed and copied.

/** @import {Kind} from "./kinds.js" */
/** @import {Operation} from "./operations.js" */

import { parseJsonOrUndefined } from "./json.js";
import { hasBody, takesAllNamespaces, takesOnlyJson } from "./operations.js";

const FIELD_MANAGER = "specgate-explorer";
const PATCH_TYPES = {
  apply: "application/apply-patch+yaml",
  merge: "application/merge-patch+json",
  json: "application/json-patch+json",
};

/** @typedef {{namespace: string, name: string, query: string, body: string, isDryRun: boolean}} Input */

/**
 * @typedef {object} Target
 * @property {Kind} kind
 * @property {Operation} operation
 * @property {string} namespace
 * @property {string} name
 * @property {URLSearchParams} query As it is sent.
 * @property {string} resource The URL without the query.
 * @property {string} url
 */

/** @typedef {Target & {body?: string, contentType?: string}} Request */

/**
 * Throws what is wrong with the input.
 * @param {string} server The workspace's URL.
 * @param {Kind} kind
 * @param {Operation} operation
 * @param {Input} input
 * @returns {Target}
 */
export function targetOf(server, kind, operation, input) {
  const hasNamespace = kind.isNamespaced && (input.namespace !== "" || !takesAllNamespaces(operation));
  const namespace = hasNamespace ? segment("namespace", input.namespace) : "";
  const name = operation.hasName ? segment("name", input.name) : "";
  const steps = [namespace && "namespaces", namespace, kind.plural, name, operation.subresource?.name ?? ""];
  const path = steps.filter(Boolean).map(encodeURIComponent).join("/");
  const resource = `${server}/${kind.group === "core" ? "api" : "apis"}/${kind.apiVersion}/${path}`;
  const query = queryOf(operation, input);
  return { kind, operation, namespace, name, query, resource, url: query.size > 0 ? `${resource}?${query}` : resource };
}

/**
 * @param {Target} target
 * @param {string} body
 * @returns {Request}
 */
export function withBody(target, body) {
  if (!hasBody(target.operation)) return target;
  if (!body.trim()) throw new Error("The body is empty.");
  const isJson = parseJsonOrUndefined(body) !== undefined;
  const { patch } = target.operation;
  if (takesOnlyJson(target.operation) && !isJson) {
    throw new Error("The server takes this kind of patch only as JSON, and the body is not. Apply takes YAML.");
  }
  // The server would take the first and drop the rest, in silence.
  if (!isJson && documentsIn(body) > 1) throw new Error("The body has several YAML documents. Send one at a time.");
  const ofObject = isJson ? "application/json" : "application/yaml";
  return { ...target, body, contentType: patch ? PATCH_TYPES[patch] : ofObject };
}

/**
 * The method and the URL, as a reader wants them.
 * @param {Target} target
 */
export function requestLine({ operation, resource, query }) {
  const parameters = Array.from(query, ([name, value]) => `${name}=${value}`).join("&");
  return `${operation.method} ${new URL(resource).pathname}${parameters && `?${parameters}`}`;
}

/**
 * A browser resolves `.` and `..` before it sends, and proxies decode `%2F`. Either would aim at something else.
 * @param {string} what
 * @param {string} text
 */
function segment(what, text) {
  if (text === "") throw new Error(`Enter a ${what}.`);
  if (text === "." || text === ".." || /[/%]/.test(text)) {
    throw new Error(`“${text}” cannot be a ${what}: none is “.” or “..”, or has “/” or “%” in it.`);
  }
  return text;
}

/**
 * @param {Operation} operation
 * @param {Input} input
 */
function queryOf(operation, input) {
  const query = new URLSearchParams(input.query);
  if (operation.verb === "watch") query.set("watch", "true");
  if (operation.patch === "apply" && !query.has("fieldManager")) query.set("fieldManager", FIELD_MANAGER);
  if (input.isDryRun && operation.method !== "GET") query.set("dryRun", "All");
  return query;
}

/** @param {string} yaml */
function documentsIn(yaml) {
  const hasContent = (/** @type {string} */ text) => text.split("\n").some((line) => /^\s*[^\s#]/.test(line));
  return yaml.split(/^---(?=\s|$)/m).filter(hasContent).length;
}
