// Drives a client that @hey-api/openapi-ts has generated with short names: hey-api.ts URL TOKEN

import assert from "node:assert/strict";
import { client } from "./api/client.gen";
import { createGadget, deleteGadget, getCount, getGadget, listGadgets, patchGadget, replaceCount } from "./api/sdk.gen";
import type { Gadget } from "./api/types.gen";

const [baseUrl, auth] = process.argv.slice(2);
client.setConfig({ baseUrl, auth });
const name = "short-hey-api";
const all = { path: { namespace: "default" }, throwOnError: true } as const;
const one = { path: { namespace: "default", name }, throwOnError: true } as const;

const spec = { colour: "on", maybe: null, port: "http" } as const;
const body: Gadget = { apiVersion: "shapes.example.com/v1", kind: "Gadget", metadata: { name }, spec };
// @ts-expect-error: the kind is constant
assert({ ...body, kind: "Gizmo" } satisfies Gadget);

await createGadget({ ...all, body });
await patchGadget({ ...one, body: { metadata: { labels: { by: name } } } });
assert.equal((await getGadget(one)).data.metadata?.labels?.by, name);
assert((await listGadgets(all)).data.items.some((item) => item.metadata?.name === name));
await deleteGadget(one);
assert.equal((await getGadget({ ...one, throwOnError: false })).error?.reason, "NotFound");

const newer = { path: { namespace: "default", name: "newer" }, throwOnError: true } as const;
const count = (await getCount(newer)).data;
assert(count.spec);
count.spec.total += 1;
await replaceCount({ ...newer, body: count });
