// A request as a command to paste. The token is never in it, only `$TOKEN`.

/** @import {Request} from "./request.js" */
/** @import {Server} from "./server.js" */

import { identityIn } from "./manifest.js";
import { takesOnlyJson } from "./operations.js";
import { quoted, standardInput } from "./shell.js";

/** The parameters that kubectl has a flag for, by verb. With any other, it is given the whole URL. */
const SELECTORS = { labelSelector: "--selector", fieldSelector: "--field-selector" };
const WRITING = { fieldManager: "--field-manager", fieldValidation: "--validate" };
/** @type {Record<string, Record<string, string>>} */
const FLAGS = {
  list: SELECTORS,
  watch: { ...SELECTORS, watch: "--watch" },
  deletecollection: SELECTORS,
  create: WRITING,
  update: WRITING,
  apply: { ...WRITING, force: "--force-conflicts" },
  patch: { fieldManager: "--field-manager" },
};
/** @type {Record<string, string>} */
const COMMANDS = { GET: "get", POST: "create", PUT: "replace", PATCH: "patch", DELETE: "delete" };
/** Unless it is told otherwise the server leaves their pods, and kubectl does not. */
const ORPHANING = ["jobs.v1.batch", "replicationcontrollers"];

/**
 * @param {Server} server
 * @param {Request} request
 */
export function asCurl(server, { operation, url, query, body, contentType }) {
  const lines = [
    `curl ${query.has("watch") ? "--no-buffer " : ""}-X ${operation.method} ${quoted(url)}`,
    server.hasToken && '-H "Authorization: Bearer $TOKEN"',
    contentType && `-H ${quoted(`Content-Type: ${contentType}`)}`,
    body && `--data-binary @- ${standardInput(body)}`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}

/**
 * Throws if kubectl cannot make the request.
 * @param {Server} server
 * @param {Request} request
 */
export function asKubectl(server, request) {
  const { operation, body } = request;
  const flags = flagsOf(request);
  const obstacle = obstacleToKubectl(server, request, flags !== undefined);
  if (obstacle) throw new Error(obstacle);
  const words = flags ? [...wordsOf(request), ...flags, `--server=${server.url}`] : rawWords(request);
  const payload = body && (takesOnlyJson(operation) ? `--patch ${quoted(body)}` : `-f - ${standardInput(body)}`);
  return ["kubectl", ...words.map(quoted), server.hasToken && '--token="$TOKEN"', payload].filter(Boolean).join(" ");
}

/**
 * @param {Server} server
 * @param {Request} request
 * @param {boolean} hasFlags
 */
function obstacleToKubectl(server, { kind, operation, name, body, contentType }, hasFlags) {
  if (server.hasToken && !server.url.startsWith("https:"))
    return "kubectl sends a token only over HTTPS. Copy it as curl.";
  if (!hasFlags && operation.patch) return "kubectl cannot send this patch as it is. Copy it as curl.";
  if (!hasFlags && contentType === "application/yaml")
    return "kubectl can send this only with a JSON body. Copy it as curl.";
  if (!hasFlags || !isNamedByBody(operation)) return;
  const declared = identityIn(body ?? "");
  if (declared.kind !== kind.name || (operation.hasName && declared.name !== name)) {
    return `kubectl goes by the body, which does not plainly name the ${kind.name} ${name}`
      .trim()
      .concat(". Copy it as curl.");
  }
}

/** @param {Request["operation"]} operation */
function isNamedByBody({ method, patch }) {
  return method === "POST" || method === "PUT" || patch === "apply";
}

/**
 * @param {Request} request
 * @returns {string[] | undefined} Nothing, if flags cannot say all of it.
 */
function flagsOf({ operation, query }) {
  const { subresource, patch, verb } = operation;
  if (subresource && !(["status", "scale"].includes(subresource.name) && verb !== "update")) return;
  const known = new Map(Object.entries(FLAGS[patch === "apply" ? patch : verb] ?? {}));
  const flags = [];
  for (const [name, value] of query) {
    if (name === "dryRun" && operation.method !== "GET") flags.push("--dry-run=server");
    else if (!known.has(name) || query.getAll(name).length > 1) return;
    else flags.push(`${known.get(name)}=${name === "fieldValidation" ? value.toLowerCase() : value}`);
  }
  // Without these, kubectl would hide the events' types, and refuse an unknown field that the page only warns of.
  if (verb === "watch") flags.push("--output-watch-events");
  if (known.has("fieldValidation") && !query.has("fieldValidation")) flags.push("--validate=warn");
  return flags;
}

/** @param {Request} request */
function wordsOf({ kind, operation, namespace, name, query }) {
  const { method, patch, subresource, verb } = operation;
  const resource = kind.group === "core" ? kind.plural : `${kind.plural}.${kind.version}.${kind.group}`;
  const hasSelector = Object.keys(SELECTORS).some((selector) => query.get(selector));
  const words = [
    ...(patch === "apply" ? ["apply", "--server-side"] : [COMMANDS[method]]),
    !isNamedByBody(operation) && (name ? `${resource}/${name}` : resource),
    verb === "deletecollection" && !hasSelector && "--all",
    kind.isNamespaced && (namespace ? `--namespace=${namespace}` : "--all-namespaces"),
    subresource && `--subresource=${subresource.name}`,
    method === "DELETE" && ORPHANING.includes(resource) && "--cascade=orphan",
    takesOnlyJson(operation) && `--type=${patch}`,
    method === "GET" && "--output=yaml",
  ];
  return words.filter((word) => typeof word === "string");
}

/**
 * Releases of kubectl differ in whether the server's path comes before a raw one, so the server gets none.
 * @param {Request} request
 */
function rawWords({ operation, url }) {
  const { origin, pathname, search } = new URL(url);
  return [COMMANDS[operation.method], `--raw=${pathname}${search}`, `--server=${origin}`];
}
