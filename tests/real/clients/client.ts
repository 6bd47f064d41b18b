// Drives clients that @hey-api/openapi-ts has generated, one for each patch type: client.ts URL TOKEN

import assert from "node:assert/strict";
import { client as applyClient } from "./apply/client.gen";
import { patchShapesExampleComV1NamespacedGadget as applyGadget } from "./apply/sdk.gen";
import { client as jsonClient } from "./json/client.gen";
import { patchShapesExampleComV1NamespacedGadget as jsonPatchGadget } from "./json/sdk.gen";
import { client } from "./merge/client.gen";
import * as sdk from "./merge/sdk.gen";
import type { ShapesExampleComGadgetV1, ShapesExampleComGadgetV1WatchEvent } from "./merge/types.gen";

const [baseUrl, auth] = process.argv.slice(2);
for (const each of [client, applyClient, jsonClient]) each.setConfig({ baseUrl, auth });
const metadata = { name: "typescript" };
const all = { path: { namespace: "default" }, throwOnError: true } as const;
const one = { path: { namespace: "default", ...metadata }, throwOnError: true } as const;
const label = { ...one, body: { metadata: { labels: { by: "typescript" } } } };
const isListed = (list: { items: { metadata?: { name?: string } }[] }) =>
  list.items.some((item) => item.metadata?.name === metadata.name);

const machine = {
  apiVersion: "infrastructure.cluster.x-k8s.io/v1beta2",
  kind: "AWSMachine",
  metadata,
  spec: { instanceType: "t3.small" },
};
await sdk.createInfrastructureClusterXk8sIoV1Beta2NamespacedAwsMachine({ ...all, body: machine });
await sdk.patchInfrastructureClusterXk8sIoV1Beta2NamespacedAwsMachine(label);
assert.equal(
  (await sdk.readInfrastructureClusterXk8sIoV1Beta2NamespacedAwsMachine(one)).data.metadata?.labels?.by,
  "typescript",
);
assert(isListed((await sdk.listInfrastructureClusterXk8sIoV1Beta2NamespacedAwsMachine(all)).data));
await sdk.deleteInfrastructureClusterXk8sIoV1Beta2NamespacedAwsMachine(one);

const manager = { apiVersion: "argoproj.io/v1alpha1", kind: "RolloutManager", metadata, spec: { version: "v1" } };
await sdk.createArgoprojIoV1Alpha1NamespacedRolloutManager({ ...all, body: manager });
await sdk.patchArgoprojIoV1Alpha1NamespacedRolloutManager(label);
assert.equal((await sdk.readArgoprojIoV1Alpha1NamespacedRolloutManager(one)).data.metadata?.labels?.by, "typescript");
assert(isListed((await sdk.listArgoprojIoV1Alpha1NamespacedRolloutManager(all)).data));
await sdk.deleteArgoprojIoV1Alpha1NamespacedRolloutManager(one);

const typeMeta = { apiVersion: "shapes.example.com/v1", kind: "Gadget", metadata };
const open = { known: "a", more: { b: 1 } };
const gadget: ShapesExampleComGadgetV1 = { ...typeMeta, spec: { colour: "on", maybe: null, port: "http", open } };
const created = (await sdk.createShapesExampleComV1NamespacedGadget({ ...all, body: gadget })).data;
await sdk.patchShapesExampleComV1NamespacedGadget(label);
const { data: body } = await sdk.readShapesExampleComV1NamespacedGadget(one);
assert.deepEqual((await sdk.replaceShapesExampleComV1NamespacedGadget({ ...one, body })).data.spec.open, open);
assert(isListed((await sdk.listShapesExampleComV1NamespacedGadget(all)).data));
await applyGadget({
  ...one,
  query: { fieldManager: "typescript", force: true },
  body: { ...typeMeta, spec: { replicas: 2 } },
});
await jsonPatchGadget({ ...one, body: [{ op: "replace", path: "/spec/replicas", value: 3 }] });
await sdk.deleteShapesExampleComV1NamespacedGadget(one);
const missing = await sdk.readShapesExampleComV1NamespacedGadget({ ...one, throwOnError: false });
assert.equal(missing.error?.reason, "NotFound");

const query = { watch: true, timeoutSeconds: 1, resourceVersion: created.metadata?.resourceVersion };
const { response } = await sdk.listShapesExampleComV1NamespacedGadget({ ...all, query, parseAs: "stream" });
const events: ShapesExampleComGadgetV1WatchEvent[] = (await response.text())
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));
const seen = events.map((event) => `${event.type} ${event.object.spec.replicas}`);
assert.deepEqual(seen, ["MODIFIED 1", "MODIFIED 2", "MODIFIED 3", "DELETED 3"]);
