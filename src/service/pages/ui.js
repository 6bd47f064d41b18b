// The API explorer. Whatever comes from the server is put into the page as text, never as markup.

/**
 * @typedef {{group: string, version: string, apiVersion: string, kind: string, plural: string}} Kind
 * @typedef {{method: string, path: string, label: string, mediaType: string | undefined}} Operation
 * @typedef {Record<string, any>} Json
 */

const GVK = "x-kubernetes-group-version-kind";
const LONGEST_RESPONSE = 500_000;
const CONSTRAINTS = [
  "enum",
  "default",
  "pattern",
  "minimum",
  "maximum",
  "minLength",
  "maxLength",
  "minItems",
  "maxItems",
];
/** Taken from the page's own address, so that it holds any ingress prefix. */
const base = location.pathname.replace(/\/openapi\/ui$/, "");
const [, prefix = base, spelledWorkspace = "root"] = base.match(/^(.*)\/clusters\/([^/]+)$/) ?? [];
const workspace = decodeURIComponent(spelledWorkspace);

/** @type {{kinds: Kind[], shown?: Kind, operations: Operation[], request?: AbortController}} */
const state = { kinds: [], operations: [] };

/** @param {string} id */
const control = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/**
 * @param {string} tag
 * @param {Json} properties
 * @param {...(Node | string)} children
 */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
function send(path, options = {}) {
  const [token, headers] = [control("token").value.trim(), new Headers(options.headers)];
  if (token) headers.set("Authorization", `Bearer ${token}`);
  return fetch(base + path, { ...options, headers });
}

/** @param {string} path */
async function load(path, accept = "application/json") {
  const response = await send(path, { headers: { Accept: accept } });
  if (response.ok) return response;
  const status = await response.json().catch(() => ({ message: response.statusText }));
  throw new Error(`${response.status}: ${status.message}${response.status === 401 ? ". Enter a token above." : ""}`);
}

/** Runs `action` for an event, and shows its failure. @param {() => Promise<void>} action */
function reporting(action) {
  return (/** @type {Event | undefined} */ event) => {
    event?.preventDefault();
    control("notice").textContent = "";
    action().catch((error) => {
      if (error.name !== "AbortError") control("notice").textContent = error.message;
    });
  };
}

async function loadKinds() {
  const accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
  const lists = await Promise.all(["/apis", "/api"].map(async (path) => (await load(path, accept)).json()));
  state.kinds = [];
  for (const { metadata, versions } of lists.flatMap((list) => list.items)) {
    const group = metadata.name ?? "core";
    for (const { version, resources = [] } of versions) {
      const apiVersion = metadata.name ? `${group}/${version}` : version;
      for (const { resource, responseKind } of resources) {
        state.kinds.push({ group, version, apiVersion, kind: responseKind.kind, plural: resource });
      }
    }
  }
  // A workspace's own APIs are what its users come for.
  const isStock = (/** @type {Kind} */ { group }) => Number(/^core$|\.(k8s|kcp)\.io$/.test(group));
  state.kinds.sort((a, b) => isStock(a) - isStock(b) || a.kind.localeCompare(b.kind));
  const groups = [...new Set(state.kinds.map((kind) => kind.group))].sort();
  control("group").replaceChildren(new Option("All groups", ""), ...groups.map((group) => new Option(group)));
  control("download-group").disabled = false;
  await showKind();
}

/** @param {Kind} kind */
const anchor = (kind) => `#${kind.apiVersion}/${kind.kind}`;

function listKinds() {
  const [group, search] = [control("group").value, control("search").value.trim().toLowerCase()];
  const matching = state.kinds.filter(
    (kind) => (!group || kind.group === group) && kind.kind.toLowerCase().includes(search),
  );
  const link = (/** @type {Kind} */ kind) =>
    element(
      "a",
      { href: anchor(kind), ariaCurrent: String(kind === state.shown) },
      kind.kind,
      element("small", {}, kind.apiVersion),
    );
  control("kinds").replaceChildren(...matching.map((kind) => element("li", {}, link(kind))));
}

async function showKind() {
  const kind = state.kinds.find((candidate) => anchor(candidate) === location.hash) ?? state.kinds[0];
  state.shown = kind;
  state.request?.abort();
  listKinds();
  control("kind").hidden = true;
  if (!kind) return;
  const root = `/${kind.group === "core" ? "api" : "apis"}/${kind.apiVersion}`;
  const { paths, components } = await (await load(`/openapi/v3${root}`)).json();
  if (state.shown !== kind) return;
  const isIt = (/** @type {Json} */ gvk) => gvk.kind === kind.kind && gvk.version === kind.version;
  const schema = Object.values(components.schemas).find((candidate) => candidate[GVK]?.some(isIt)) ?? {};
  control("kind-name").textContent = kind.kind;
  control("api-version").textContent = kind.apiVersion;
  control("kind-description").textContent = schema.description ?? "";
  control("fields").replaceChildren(...fields(schema, components.schemas));
  state.operations = operations(paths, root, kind.plural);
  control("operation").replaceChildren(
    ...state.operations.map((operation, index) => new Option(operation.label, String(index))),
  );
  showOperation();
  control("kind").hidden = false;
}

/**
 * Follows references, lists and maps to the schema that has the fields, and names the type on the way.
 * @param {Json} schema
 * @param {Json} schemas
 * @returns {[string, Json]}
 */
function unwrap(schema, schemas) {
  const name = (schema.$ref ?? schema.allOf?.[0]?.$ref)?.split("/").pop();
  if (name) return [name.split(".").pop(), schemas[name]];
  const inner = schema.items ?? schema.additionalProperties;
  if (typeof inner === "object") {
    const [type, holder] = unwrap(inner, schemas);
    return [`${schema.items ? "list" : "map"} of ${type}`, holder];
  }
  const type = schema["x-kubernetes-int-or-string"] ? "integer or string" : (schema.type ?? "any");
  return [schema.format ? `${type} (${schema.format})` : type, schema];
}

/**
 * A field's contents are made when it is first opened, which keeps the largest schemas quick.
 * @param {Json} schema
 * @param {Json} schemas
 * @returns {HTMLElement[]}
 */
function fields(schema, schemas) {
  return Object.entries(schema.properties ?? {}).map(([name, property]) => {
    const [type, holder] = unwrap(property, schemas);
    const required = schema.required?.includes(name)
      ? [" ", element("span", { className: "required" }, "required")]
      : [];
    const summary = element(
      "summary",
      {},
      element("span", { className: "name" }, name),
      " ",
      element("span", { className: "type" }, type),
      ...required,
    );
    const field = element("details", {}, summary);
    const fill = () => {
      const all = { ...holder, ...property };
      const constraints = CONSTRAINTS.filter((key) => key in all).map((key) => `${key}: ${JSON.stringify(all[key])}`);
      const rules = (all["x-kubernetes-validations"] ?? []).map((/** @type {Json} */ { rule }) => `rule: ${rule}`);
      const text = [all.description, ...constraints, ...rules].filter(Boolean).join("\n");
      field.append(element("div", {}, element("p", { className: "description" }, text), ...fields(holder, schemas)));
    };
    field.addEventListener("toggle", fill, { once: true });
    return field;
  });
}

/**
 * @param {Json} paths
 * @param {string} root
 * @param {string} plural
 * @returns {Operation[]}
 */
function operations(paths, root, plural) {
  const belongs = (/** @type {string} */ path) =>
    path.slice(root.length).replace("/namespaces/{namespace}/", "/").split("/")[1] === plural;
  const own = Object.keys(paths)
    .filter(belongs)
    .sort((a, b) => a.length - b.length);
  return own.flatMap((path) =>
    ["get", "post", "put", "patch", "delete"]
      .filter((method) => paths[path][method])
      .map((method) => ({
        method: method.toUpperCase(),
        path,
        label: `${method.toUpperCase()} ${path.slice(root.length)}`,
        mediaType: { post: "application/json", put: "application/json", patch: "application/merge-patch+json" }[method],
      })),
  );
}

function showOperation() {
  const operation = state.operations[Number(control("operation").value)];
  const input = (/** @type {string} */ name) => {
    const value = control(`parameter-${name}`)?.value ?? (name === "namespace" ? "default" : "");
    return element("label", {}, name, element("input", { id: `parameter-${name}`, required: true, value }));
  };
  control("parameters").replaceChildren(
    ...[...(operation?.path ?? "").matchAll(/\{(\w+)\}/g)].map((match) => input(match[1])),
  );
  const whole = { apiVersion: state.shown?.apiVersion, kind: state.shown?.kind, metadata: { name: "example" } };
  control("body").hidden = !operation?.mediaType;
  control("body").value = JSON.stringify(operation?.method === "PATCH" ? { metadata: { labels: {} } } : whole, null, 2);
  control("response-status").textContent = "";
  control("response").textContent = "";
}

async function sendRequest() {
  const { method, path, mediaType } = state.operations[Number(control("operation").value)];
  const filled = path.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(control(`parameter-${name}`).value));
  const query = new URLSearchParams(control("query").value).toString();
  if (method === "DELETE" && !confirm(`Delete ${filled}?`)) return;
  state.request?.abort();
  state.request = new AbortController();
  const response = await send(query ? `${filled}?${query}` : filled, {
    method,
    signal: state.request.signal,
    headers: { Accept: "application/json", ...(mediaType && { "Content-Type": mediaType }) },
    body: mediaType && control("body").value,
  });
  control("response-status").textContent = `${response.status} ${response.statusText}`;
  // Shown as it comes, so that a watch works too.
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
    text = (text + part.value).slice(-LONGEST_RESPONSE);
    control("response").textContent = text;
  }
  control("response").textContent = await new Response(text).json().then(
    (value) => JSON.stringify(value, null, 2),
    () => text,
  );
}

/**
 * A plain link could not carry the token.
 * @param {string} path
 * @param {string} name
 */
async function download(path, name) {
  const href = URL.createObjectURL(await (await load(path)).blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function connect() {
  const wanted = control("workspace").value.trim();
  if (wanted === workspace) return loadKinds();
  location.assign(
    `${location.origin}${prefix}/clusters/${encodeURIComponent(wanted).replaceAll("%3A", ":")}/openapi/ui`,
  );
}

control("workspace").value = workspace;
document.title = `${workspace} - API explorer`;
control("connect").onsubmit = reporting(connect);
control("request").onsubmit = reporting(sendRequest);
control("group").onchange = listKinds;
control("search").oninput = listKinds;
control("operation").onchange = showOperation;
control("download-group").onclick = reporting(() => {
  const group = control("group").value;
  return download(group ? `/openapi/bundle?group=${group}` : "/openapi/bundle", `${group || "workspace"}.json`);
});
control("download-kind").onclick = reporting(() =>
  download(`/openapi/bundle?group=${state.shown?.group}&kind=${state.shown?.kind}`, `${state.shown?.kind}.json`),
);
control("download-schema").onclick = reporting(() => {
  const file = `${state.shown?.kind.toLowerCase()}_${state.shown?.version}.json`;
  return download(`/openapi/jsonschema/${state.shown?.group}/${file}`, file);
});
window.onhashchange = reporting(showKind);
reporting(loadKinds)(undefined);
