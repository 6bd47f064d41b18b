// What can be asked of a kind, by the verbs that discovery gives it.

/** @import {Json} from "./json.js" */
/** @import {Kind, Subresource} from "./kinds.js" */

import { toJson } from "./json.js";
import { toYaml } from "./yaml.js";

/**
 * @typedef {object} Operation
 * @property {string} id Its name in a link.
 * @property {string} label
 * @property {string} verb
 * @property {string} method
 * @property {boolean} hasName
 * @property {"apply" | "merge" | "json"} [patch]
 * @property {Subresource} [subresource]
 */

/** @type {Operation[]} */
const OPERATIONS = [
  { id: "list", label: "List", verb: "list", method: "GET", hasName: false },
  { id: "get", label: "Get", verb: "get", method: "GET", hasName: true },
  { id: "watch", label: "Watch", verb: "watch", method: "GET", hasName: false },
  { id: "create", label: "Create", verb: "create", method: "POST", hasName: false },
  { id: "apply", label: "Apply", verb: "patch", method: "PATCH", hasName: true, patch: "apply" },
  { id: "replace", label: "Replace", verb: "update", method: "PUT", hasName: true },
  { id: "merge-patch", label: "Merge patch", verb: "patch", method: "PATCH", hasName: true, patch: "merge" },
  { id: "json-patch", label: "JSON patch", verb: "patch", method: "PATCH", hasName: true, patch: "json" },
  { id: "delete", label: "Delete one", verb: "delete", method: "DELETE", hasName: true },
  { id: "delete-all", label: "Delete all", verb: "deletecollection", method: "DELETE", hasName: false },
];
const OF_SUBRESOURCES = ["get", "create", "replace", "merge-patch"];
/** These need an upgraded connection, or lead to some other server. */
const CONNECTIONS = ["attach", "exec", "portforward", "proxy"];

/** @param {Kind} kind */
export function operationsOf(kind) {
  const subresources = kind.subresources.filter(({ name }) => !CONNECTIONS.includes(name));
  return [...OPERATIONS.filter(({ verb }) => kind.verbs.includes(verb)), ...subresources.flatMap(operationsBelow)];
}

/**
 * @param {Subresource} subresource
 * @returns {Operation[]}
 */
function operationsBelow(subresource) {
  const offered = OPERATIONS.filter(({ id, verb }) => OF_SUBRESOURCES.includes(id) && subresource.verbs.includes(verb));
  return offered.map((operation) => ({
    ...operation,
    id: `${operation.id}/${subresource.name}`,
    label: `${operation.label} ${subresource.name}`,
    hasName: true,
    subresource,
  }));
}

/** @param {Operation} operation */
export function hasBody({ method }) {
  return method !== "GET" && method !== "DELETE";
}

/** @param {Operation} operation */
export function takesOnlyJson({ patch }) {
  return patch === "merge" || patch === "json";
}

/** @param {Operation} operation */
export function deletes({ method, subresource }) {
  return method === "DELETE" || subresource?.name === "eviction";
}

/** @param {Operation} operation */
export function takesAllNamespaces({ verb }) {
  return verb === "list" || verb === "watch";
}

/**
 * A replacement starts from the stored object instead.
 * @param {Operation} operation
 * @param {Json} example
 * @param {string} name
 */
export function firstBody({ verb, patch, subresource }, example, name) {
  if (verb === "update") return "";
  if (patch === "json") return toJson([{ op: "test", path: "/kind", value: example.kind }]);
  if (patch === "merge") return toJson(firstMergePatch(subresource?.name));
  if (patch === "apply") return toYaml({ ...example, metadata: { ...example.metadata, ...(name && { name }) } });
  if (!subresource) return toYaml(example);
  const target = subresource.kind === "Binding" && { target: { name: "example" } };
  return toYaml({ apiVersion: subresource.apiVersion, kind: subresource.kind, metadata: { name }, ...target });
}

/** @param {string | undefined} subresource */
function firstMergePatch(subresource) {
  if (!subresource) return { metadata: { labels: { example: "true" } } };
  if (subresource === "scale") return { spec: { replicas: 1 } };
  return subresource === "status" ? { status: {} } : { spec: {} };
}
