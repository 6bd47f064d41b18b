"""`--public-url` in front of a real kcp with two shards. Clients trust only specgate's certificate."""

import contextlib
import json
import os
import signal
import ssl

import pytest
import yaml

from harness import BINARY, certificate, connect, eventually, fetch, free_port, run, specgate, write_kubeconfig
from informer import informer
from kcp import ADMIN, FRONT, OWNER, SECOND_SHARD, await_object, await_phase, sharded_with_tenants
from samples import GADGETS, gadget, sample

MODES = ["mirror", "on demand", "export"]
SLICE = "/clusters/root:provider/apis/apis.kcp.io/v1alpha1/apiexportendpointslices/shapes"
PROVIDER = "user-3-token"


@pytest.fixture(scope="module")
def kcp(tmp_path_factory):
    with sharded_with_tenants(tmp_path_factory.mktemp("kcp")) as running:
        await_object(FRONT + SLICE, lambda found: len(found["status"].get("endpoints", [])) == 2)
        yield running


@pytest.fixture(scope="module")
def servers(kcp, tls):
    listed = fetch(f"{FRONT}/clusters/root/apis/core.kcp.io/v1alpha1/shards", ADMIN).json()["items"]
    shards = [f"--shard={it['metadata']['name']}={it['spec']['virtualWorkspaceURL']}" for it in listed]
    provider = write_kubeconfig(kcp.folder, f"{FRONT}/clusters/root:provider", PROVIDER, kcp.ca)
    sources = [
        ["--kubeconfig", kcp.kubeconfig, "--upstream", FRONT],
        ["--upstream", FRONT, "--upstream-ca", kcp.ca, *shards],
        ["--kubeconfig", provider, "--apiexportendpointslice-ref=shapes", *shards],
    ]
    mapping = yaml.safe_load((kcp.folder / ".kcp-front-proxy/mapping.yaml").read_text())[0]
    common = ["--tls-cert", tls[0], "--tls-key", tls[1], "--client-ca", kcp.folder / ".kcp/client-ca.crt"]
    common += [f"--proxy-client-{part}={kcp.folder / mapping[f'proxy_client_{part}']}" for part in ("cert", "key")]
    with contextlib.ExitStack() as running:

        def start(flags):
            port = free_port()
            return running.enter_context(specgate(*flags, *common, f"--public-url=https://127.0.0.1:{port}", port=port))

        yield dict(zip(MODES, map(start, sources), strict=True))


def address(server, kcp, shard):
    return f"{server.url}/shards/{shard}/services/apiexport/{kcp.clusters['provider']}/shapes"


def await_reconciled(workspace, name):
    await_object(f"{FRONT}/clusters/{workspace}{GADGETS}/{name}", lambda found: "labels" in found["metadata"])


@pytest.mark.parametrize("mode", MODES)
def test_a_controller_reconciles_equal_names_on_both_shards_and_outlives_one(mode, servers, kcp, tls, tmp_path):
    server, name = servers[mode], mode.replace(" ", "-")
    config = write_kubeconfig(tmp_path, f"{server.url}/clusters/root:provider", PROVIDER, tls[0])
    with informer(config, True, "shapes") as controller:
        for workspace in ("root:alpha", "root:beta"):
            kcp.create(workspace, "namespaces/default/gadgets", gadget(name))
            await_reconciled(workspace, name)
        assert controller.endpoints() == [address(server, kcp, shard) for shard in ("root", SECOND_SHARD)]
        pid, _ = kcp.server_with(f"--shard-name={SECOND_SHARD}")
        os.kill(pid, signal.SIGSTOP)
        try:
            kcp.create("root:alpha", "namespaces/default/gadgets", gadget(f"{name}-later"))
            await_reconciled("root:alpha", f"{name}-later")
            eventually(lambda: server.metric("shard_up") == 1)
        finally:
            os.kill(pid, signal.SIGCONT)
    eventually(lambda: server.metric("shard_up") == 2)


@pytest.mark.parametrize("mode", MODES)
def test_a_shards_address_has_documents_and_kcps_rights_and_nothing_else(mode, servers, kcp, tls, tmp_path):
    server = servers[mode]
    root = f"{address(server, kcp, SECOND_SHARD)}/clusters/{kcp.clusters['beta']}"
    config = write_kubeconfig(tmp_path, root, PROVIDER, tls[0])
    run("goclient", "documents", config)
    assert "spec.colour" in run(
        BINARY, "validate", "--kubeconfig", config, "-", input=json.dumps(gadget("a", colour=1)), check=False
    )
    for path in ("/openapi/v2", GADGETS):
        assert [fetch(root + path, token).status for token in (PROVIDER, "user-2-token", "wrong")] == [200, 403, 401]
    for user, status in [("user-3", 200), ("user-4", 403)]:
        context = ssl.create_default_context(cafile=tls[0])
        signer = (kcp.folder / ".kcp/client-ca.crt", kcp.folder / ".kcp/client-ca.key")
        context.load_cert_chain(*certificate(tmp_path, user, f"/CN={user}", signer))
        assert fetch(root + GADGETS, via=connect(root, context)).status == status
    for path in ("/metrics", "/clusters/*/api/v1/secrets", "/services/cache/shards/*/clusters/*/apis"):
        assert fetch(f"{server.url}/shards/root{path}", ADMIN).status == 404


@pytest.mark.parametrize("mode", MODES[:2])
def test_reading_and_writing_back_a_slice_changes_nothing(mode, servers):
    stored, url = fetch(FRONT + SLICE, ADMIN).json(), servers[mode].url + SLICE
    read = fetch(url, ADMIN).json()
    assert read["status"] != stored["status"]
    assert yaml.safe_load(fetch(url, ADMIN, Accept="application/yaml").body)["status"] == read["status"]
    assert fetch(f"{url}/status", ADMIN, "PUT", read).json() == read
    assert fetch(FRONT + SLICE, ADMIN).json() == stored
    assert fetch(url, ADMIN, Accept="application/vnd.kubernetes.protobuf").status == 406


@pytest.mark.parametrize("mode", MODES[:2])
def test_an_initializer_and_a_terminator_follow_their_workspace_type(mode, servers, kcp):
    name, tenancy = mode.replace(" ", "-"), "tenancy.kcp.io/v1alpha1"
    url = kcp.create(
        "root", "workspacetypes", sample(tenancy, "WorkspaceType", name, initializer=True, terminator=True)
    )
    await_object(url, lambda found: len(found.get("status", {}).get("virtualWorkspaces", [])) == 4)
    token, public = f"{OWNER}-token", servers[mode].url
    published = fetch(url.replace(FRONT, public), token).json()["status"]["virtualWorkspaces"]
    at_second = {it["type"]: it["url"] for it in published if it["url"].startswith(f"{public}/shards/{SECOND_SHARD}/")}
    location = {"selector": {"matchLabels": {"name": SECOND_SHARD}}}
    workspace = sample(tenancy, "Workspace", name, type={"name": name, "path": "root"}, location=location)
    url = kcp.create("root", "workspaces", workspace, token)

    def release(step, field):
        clusters = "apis/core.kcp.io/v1alpha1/logicalclusters"
        (waiting,) = eventually(lambda: fetch(f"{at_second[step]}/clusters/*/{clusters}", token).json()["items"])
        own = f"{at_second[step]}/clusters/{waiting['metadata']['annotations']['kcp.io/cluster']}/{clusters}/cluster"
        others = [it for it in waiting["status"][field] if it != f"root:{name}"]
        return fetch(f"{own}/status", token, "PATCH", {"status": {field: others}}).status == 200

    # Until then, kcp may schedule the workspace again, which restores its initializers.
    await_phase(url, "Initializing")
    eventually(lambda: release("initializing", "initializers"))
    await_phase(url, "Ready")
    fetch(url, token, "DELETE").json()
    eventually(lambda: release("terminating", "terminators"))
    eventually(lambda: fetch(url, ADMIN).status == 404)
