// Drives openapi-fetch with the types that openapi-typescript has generated with short names: openapi-fetch.ts URL TOKEN

import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { components, paths } from "./api";

const [baseUrl, token] = process.argv.slice(2);
const client = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${token}` } });
const ALL = "/apis/shapes.example.com/v1/namespaces/{namespace}/gadgets";
const ONE = `${ALL}/{name}`;
const name = "short-openapi-fetch";
const all = { path: { namespace: "default" } };
const one = { path: { namespace: "default", name } };

const spec = { colour: "on", maybe: null, replicas: 1 } as const;
const created = await client.POST(ALL, {
  params: all,
  body: { apiVersion: "shapes.example.com/v1", kind: "Gadget", metadata: { name }, spec },
});
const headers = { "Content-Type": "application/merge-patch+json" };
await client.PATCH(ONE, { params: one, headers, body: { spec: { replicas: 2 } } });
assert.equal((await client.GET(ONE, { params: one })).data?.spec.replicas, 2);
assert((await client.GET(ALL, { params: all })).data?.items.some((item) => item.metadata?.name === name));
await client.DELETE(ONE, { params: one });
assert.equal((await client.GET(ONE, { params: one })).error?.reason, "NotFound");

const query = { watch: true, timeoutSeconds: 1, resourceVersion: created.data?.metadata?.resourceVersion };
const watch = await client.GET(ALL, { params: { ...all, query }, parseAs: "stream" });
const lines = (await new Response(watch.data).text()).trim().split("\n");
const events: components["schemas"]["GadgetWatchEvent"][] = lines.map((line) => JSON.parse(line));
assert.deepEqual(
  events.map((event) => `${event.type} ${event.object.spec.replicas}`),
  ["MODIFIED 2", "DELETED 2"],
);

const COUNT = "/apis/probe.example.com/v1/namespaces/{namespace}/counts/{name}";
const newer = { path: { namespace: "default", name: "newer" } };
const count = (await client.GET(COUNT, { params: newer })).data;
assert(count?.spec);
count.spec.total += 1;
await client.PUT(COUNT, { params: newer, body: count });
