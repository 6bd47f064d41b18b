"""The three kcp sources, against recordings of kcp 0.27 and 0.32."""

import json

import pytest

from harness import BINARY, eventually, fetch, kinds_in, kubectl, run, specgate, write_kubeconfig
from replay import Replay
from samples import GADGETS

GADGET, ORDER = ("shapes.example.com", "v1", "Gadget"), ("acme.cert-manager.io", "v1", "Order")


@pytest.fixture(params=["v0.27.1", "v0.32.3"])
def kcp(request):
    with Replay(request.param) as replay:
        yield replay


def mirror(kcp, folder, *flags):
    return specgate(
        "--kubeconfig", write_kubeconfig(folder, kcp.root_shard, "admin-token"), "--upstream", kcp.front, *flags
    )


def kinds(server, workspace, user=None):
    answer = fetch(f"{server.url}/clusters/{workspace}/openapi/v2", user and f"{user}-token")
    return kinds_in(answer.json()) if answer.status == 200 else {}


def has_added_field(published):
    return GADGET in published and "added" in published[GADGET]["properties"]["spec"]["properties"]


def test_on_demand_and_mirror_publish_the_same(kcp, tmp_path):
    with specgate("--upstream", kcp.front) as on_demand, mirror(kcp, tmp_path) as mirrored:
        for workspace, user in [("root:alpha", "user-1"), ("root:beta", "user-2"), ("root", "admin")]:
            roots = [f"{server.url}/clusters/{workspace}" for server in (on_demand, mirrored)]
            keys = fetch(f"{roots[0]}/openapi/v3", f"{user}-token").json()["paths"]
            for path in [
                "openapi/v2",
                "version",
                "apis",
                *(f"openapi/v3/{key}" for key in keys),
                *(key for key in keys if "api" in key),
            ]:
                one, other = (fetch(f"{root}/{path}", f"{user}-token").json() for root in roots)
                # kcp mixes a cluster's name into this, and a mirror computes it as Kubernetes does.
                [
                    resource.pop("storageVersionHash", None)
                    for resource in one.get("resources", []) + other.get("resources", [])
                ]
                assert one == other, (workspace, path)
            names = {kind for _, _, kind in kinds(on_demand, workspace, user)}
            assert {"Workspace", "APIBinding", "ConfigMap", "CustomResourceDefinition"} <= names
            assert ("Gadget" in names, "Order" in names, "Shard" in names) == (
                workspace != "root",
                workspace == "root:beta",
                workspace == "root",
            )
        for server in (on_demand, mirrored):
            assert fetch(f"{server.url}/clusters/root:beta/openapi/v2", "user-1-token").status == 403
            assert fetch(f"{server.url}/clusters/root:alpha/openapi/v2").status == 401
            assert fetch(f"{server.url}/clusters/root:alpha{GADGETS}", "user-1-token").json()["items"]


def test_on_demand_fetches_each_hash_once_and_follows_the_change(kcp):
    with specgate("--upstream", kcp.front) as server:
        assert not has_added_field(kinds(server, "root:alpha", "user-1")) and ORDER in kinds(
            server, "root:beta", "user-2"
        )
        kcp.changed.set()
        eventually(lambda: has_added_field(now := kinds(server, "root:beta", "user-2")) and ORDER not in now)
        hashes = [path.split("/openapi/v3/")[1] for path in kcp.asked if "?hash=" in path]
        assert len(hashes) == len(set(hashes)) > 20


def test_on_demand_rides_out_500s_empty_documents_and_redirects(kcp):
    with specgate("--upstream", kcp.front) as server:
        kcp.faults += [
            ("/openapi/v3", 500, {}, b"not yet"),
            ("/openapi/v3/api/v1", 301, {"location": "/openapi/v3/api/v1?hash=NEW"}, b""),
            ("/openapi/v3/apis/shapes.example.com/v1?", 200, {}, b""),
        ]
        assert "not yet" in fetch(f"{server.url}/clusters/root:alpha/openapi/v2", "user-1-token").headers["warning"]
        good = eventually(lambda: GADGET in (found := kinds(server, "root:alpha", "user-1")) and found)
        assert "spec" in good[GADGET]["properties"]
        assert not kcp.faults and not any(path.startswith("/openapi") for path in kcp.asked)
        kcp.faults += [("/openapi/v3", 500, {}, b"not yet")] * 50
        eventually(lambda: kinds(server, "root:alpha", "user-1") != good or len(kcp.faults) < 45)
        assert kinds(server, "root:alpha", "user-1") == good


def test_a_mirror_follows_the_change(kcp, tmp_path):
    with mirror(kcp, tmp_path, "--auth=none", "--route=endpoint-slice") as server:
        alpha, beta = kcp.clusters["alpha"], kcp.clusters["beta"]
        assert kinds(server, f"{alpha}:nested") == kinds(server, kcp.clusters["nested"]) != {}
        assert ORDER in kinds(server, beta) and not kinds(server, "root:gamma")
        assert "shortNames" in kubectl(
            write_kubeconfig(tmp_path, f"{server.url}/clusters/root:beta"), "explain", "crd.spec.names"
        )
        run("goclient", "documents", write_kubeconfig(tmp_path, f"{server.url}/clusters/root:beta"))
        for workspace, cluster in [("root:alpha", alpha), ("root:beta", beta)]:
            assert fetch(f"{server.url}/clusters/{workspace}{GADGETS}", "user-3-token").json()["items"]
            assert kcp.asked[-1].endswith(f"/shapes/clusters/{cluster}{GADGETS}")
        kcp.changed.set()
        eventually(lambda: all(has_added_field(kinds(server, f"root:{name}")) for name in ("alpha", "beta", "gamma")))
        eventually(lambda: ORDER not in kinds(server, beta) and not kinds(server, kcp.clusters["nested"]))


def test_a_mirror_without_wildcard_rights_stops_and_points_to_on_demand(kcp, tmp_path):
    kcp.faults += [("/shards", 200, {}, b'{"kind": "ShardList"}')]
    config = write_kubeconfig(tmp_path, kcp.root_shard, "user-1-token")
    message = run(BINARY, "serve", "--listen=127.0.0.1:0", "--kubeconfig", config, check=False)
    assert "system:masters" in message and "--upstream URL" in message and "403" in message


@pytest.mark.parametrize("by_slice", [True, False])
def test_one_export(kcp, by_slice, tmp_path):
    is_old = len(kcp.urls) == 1
    flag = (
        f"--apiexportendpointslice-ref={'by-admin' if is_old else 'shapes'}" if by_slice else "--apiexport-ref=shapes"
    )
    config = write_kubeconfig(tmp_path, f"{kcp.front}/clusters/root:provider", "user-3-token")
    with (
        specgate("--kubeconfig", config, flag) as server,
        specgate("--kubeconfig", config, flag, "--auth=none") as unguarded,
    ):
        for cluster in (kcp.clusters["alpha"], kcp.clusters["beta"], "*"):
            names = {kind for _, _, kind in kinds(server, cluster, "user-3")}
            assert {"Gadget", "Blob", "ConfigMap", "APIBinding"} <= names and not {"Secret", "Workspace"} & names
        for name in ("alpha", "beta"):
            root = f"{server.url}/clusters/{kcp.clusters[name]}"
            assert kinds_in(fetch(f"{root}/openapi/v3/api/v1", "user-3-token").json())["", "v1", "ConfigMap"]
            assert fetch(root + GADGETS, "user-3-token").json()["items"]
            assert fetch(f"{root}/api/v1/secrets", "user-3-token").status == 404
        assert fetch(f"{server.url}/clusters/{kcp.clusters['alpha']}/openapi/v2", "user-1-token").status == 403
        everywhere = fetch(f"{server.url}/clusters/*/apis/shapes.example.com/v1/gadgets", "user-3-token")
        homes = {item["metadata"]["annotations"]["kcp.io/cluster"] for item in everywhere.json()["items"]}
        assert homes == {kcp.clusters["alpha"], kcp.clusters["beta"]}
        run("goclient", "documents", write_kubeconfig(tmp_path, f"{unguarded.url}/clusters/*"))

        assert not kinds(unguarded, kcp.clusters["gamma"])
        kcp.changed.set()
        eventually(lambda: GADGET in kinds(unguarded, kcp.clusters["gamma"]))


def test_a_slice_in_another_workspace_is_followed_as_its_endpoints_come_and_go(tmp_path):
    with Replay("v0.32.3") as kcp:
        slices = "apis/apis.kcp.io/v1alpha1/apiexportendpointslices"
        whole = fetch(f"{kcp.front}/clusters/root:provider/{slices}/shapes", "user-3-token").json()
        first = whole | {"status": {"endpoints": whole["status"]["endpoints"][:1]}}
        for ending, body in [("/shapes", first), ("?", {"metadata": {"resourceVersion": "1"}, "items": [first]})]:
            kcp.faults.append((f"/clusters/root:elsewhere/{slices}{ending}", 200, {}, json.dumps(body).encode()))
        config = write_kubeconfig(tmp_path, f"{kcp.front}/clusters/root:elsewhere", "user-3-token")
        with specgate("--kubeconfig", config, "--apiexportendpointslice-ref=shapes", "--auth=none") as server:
            alpha, beta = kcp.clusters["alpha"], kcp.clusters["beta"]
            assert GADGET in kinds(server, alpha) and not kinds(server, beta)
            kcp.slice_events.put({"type": "MODIFIED", "object": whole})
            eventually(lambda: GADGET in kinds(server, beta))
            kcp.slice_events.put({"type": "MODIFIED", "object": first})
            eventually(lambda: not kinds(server, beta))
            assert GADGET in kinds(server, alpha)
