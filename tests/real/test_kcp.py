"""A real kcp with two shards and a front-proxy, from the binaries in KCP_BIN. The tests build on each other."""

import contextlib
import json
import os
import signal
import ssl
import subprocess
import time

import pytest
import yaml

from definitions import assert_check_agrees
from fleet import make_fleet
from harness import (
    BINARY,
    CORPUS,
    certificate,
    connect,
    eventually,
    fetch,
    free_port,
    kinds_in,
    kubectl,
    kubectl_command,
    process,
    resident_mib,
    run,
    specgate,
    write_kubeconfig,
)
from informer import informer
from installers import assert_helm_manages_a_gadget, assert_opentofu_manages_a_gadget, tofu
from kcp import FRONT, ROOT_SHARD, environment, sharded_with_tenants
from samples import CRDS, GADGETS, crd, gadget, sample, with_field

APIS = "apis/apis.kcp.io"
EXPORT = "/services/apiexport/root:provider/shapes"
SLICES = f"{FRONT}/clusters/root:provider/{APIS}/v1alpha1/apiexportendpointslices"
ALL_GADGETS = "/apis/shapes.example.com/v1/gadgets"
GADGET = ("shapes.example.com", "v1", "Gadget")


@pytest.fixture(scope="module")
def kcp(tmp_path_factory):
    with sharded_with_tenants(tmp_path_factory.mktemp("kcp")) as running:
        yield running


@pytest.fixture(scope="module")
def servers(kcp, tls):
    folder = kcp.folder
    provider = write_kubeconfig(folder, f"{FRONT}/clusters/root:provider", "user-3-token", kcp.ca)
    sources = {
        "on demand": ["--upstream", FRONT, "--upstream-ca", kcp.ca],
        "mirror": ["--kubeconfig", kcp.kubeconfig, "--upstream", FRONT],
        # The test installation's front-proxy has no mapping for /services/.
        "on demand, at a shard": ["--upstream", ROOT_SHARD, "--upstream-ca", kcp.ca],
        "export": ["--kubeconfig", provider, "--apiexportendpointslice-ref=shapes"],
    }
    with contextlib.ExitStack() as running:
        yield {
            name: running.enter_context(specgate(*flags, "--tls-cert", tls[0], "--tls-key", tls[1]))
            for name, flags in sources.items()
        }


@pytest.fixture(params=["on demand", "mirror", "export"])
def tenant(request, servers, kcp):
    """The URL of root:beta, which is on the second shard, and a token that may use it."""
    workspace, user = (kcp.clusters["beta"], "user-3") if request.param == "export" else ("root:beta", "user-2")
    return f"{servers[request.param].url}/clusters/{workspace}", f"{user}-token"


def test_kubectl_applies_and_explains_and_a_stranger_is_refused(tenant, tls, tmp_path):
    root, token = tenant
    config = write_kubeconfig(tmp_path, root, token, tls[0])
    for colour, outcome in [("red", "created"), ("on", "configured")]:
        assert outcome in kubectl(config, "apply", "-f", "-", input=json.dumps(gadget("real", colour=colour)))
    kubectl(config, "delete", "gadget", "real")
    for output in ("plaintext", "plaintext-openapiv2"):
        assert "colour" in kubectl(config, "explain", "gadgets.spec", "--output", output)
        assert "binaryData" in kubectl(config, "explain", "configmaps", "--output", output)
    if token == "user-2-token":
        assert "shortNames" in kubectl(config, "explain", "crd.spec.names")
    run("goclient", "documents", config)
    for path in ("/openapi/v2", "/openapi/v3", "/apis", GADGETS):
        assert [fetch(root + path, stranger).status for stranger in ("user-1-token", "wrong")] == [403, 401]


def test_opentofu_cannot_plan_a_bound_kind_against_kcp_itself(kcp, tmp_path):
    directly = write_kubeconfig(tmp_path, f"{FRONT}/clusters/root:beta", "user-2-token", kcp.ca)
    assert "resource not found in OpenAPI index" in " ".join(tofu(directly, tmp_path, "plan").split())


@pytest.mark.parametrize("mode", ["on demand", "mirror"])
def test_opentofu_and_helm_manage_a_bound_kind(mode, servers, tls, tmp_path):
    config = write_kubeconfig(tmp_path, f"{servers[mode].url}/clusters/root:beta", "user-2-token", tls[0])
    assert_opentofu_manages_a_gadget(config, tmp_path)
    assert_helm_manages_a_gadget(config, tmp_path)


@pytest.mark.parametrize("mode", ["mirror", "export"])
def test_one_address_has_the_objects_of_both_shards(mode, servers, kcp, tls, tmp_path):
    address = f"{servers[mode].url}/services/apiexport/root:provider/shapes/clusters"
    config = write_kubeconfig(tmp_path, f"{address}/*", "user-3-token", tls[0])
    clusters = {f"{mode}-{name}": kcp.clusters[name] for name in ("alpha", "beta")}
    with process(*kubectl_command(config, "get", "gadgets", "-A", "-w"), stdout=subprocess.PIPE) as watch:
        watch.stdout.readline()
        for name, cluster in clusters.items():
            fetch(f"{address}/{cluster}{GADGETS}", "user-3-token", "POST", gadget(name)).json()
            assert any(name in line for line in watch.stdout)
    for flags in ([], ["--chunk-size=1"]):
        listed = [row.split()[1] for row in kubectl(config, "get", "gadgets", "-A", *flags).splitlines()]
        assert listed.count("first") == 2 and all(listed.count(name) == 1 for name in clusters)
    assert "colour" in kubectl(config, "explain", "gadgets.spec", "--output=plaintext-openapiv2")
    for streams_lists, (name, cluster) in zip([False, True], clusters.items(), strict=True):
        with informer(config, streams_lists) as running:
            assert {f"{it}|default/first" for it in clusters.values()} <= running.objects().keys()
            key = f"{cluster}|default/{name}"
            running.update(key)
            eventually(lambda key=key, running=running: ["updated", key] in [it[:2] for it in running.lines])
            assert running.requests("list", "stream") == 1
        assert fetch(f"{address}/{cluster}{GADGETS}/{name}", "user-3-token").json()["metadata"]["labels"]["reconciled"]


@pytest.mark.parametrize("mode", ["on demand, at a shard", "mirror", "export"])
def test_an_exports_address_has_what_its_endpoint_has_and_hides_from_a_tenant(mode, servers, kcp, tls, tmp_path):
    path = f"/services/apiexport/{kcp.clusters['provider']}/shapes/clusters/*"

    def resources(server, ca):
        config = write_kubeconfig(tmp_path, server + path, "user-3-token", ca)
        return [sorted(kubectl(config, *asked).split()) for asked in (["api-resources", "-o=name"], ["api-versions"])]

    url = servers[mode].url
    assert resources(url, tls[0]) == resources(ROOT_SHARD, kcp.ca)
    assert {GADGET, ("", "v1", "ConfigMap")} <= kinds_in(fetch(f"{url}{path}/openapi/v2", "user-3-token").json()).keys()
    config = write_kubeconfig(tmp_path, url + path, "user-3-token", tls[0])
    for field, member in [("gadgets.spec", "colour"), ("configmaps", "binaryData")]:
        assert member in kubectl(config, "explain", field, "--output=plaintext-openapiv2")
    for token, code in [("user-1-token", 403), ("wrong", 401)]:
        for rest in ("/openapi/v2", "/apis", "/apis/shapes.example.com/v1/gadgets"):
            real, none = (fetch(url + path.replace("shapes", name) + rest, token) for name in ("shapes", "none"))
            assert (real.status, real.body) == (code, none.body)


def test_check_agrees_with_kcp_on_mutated_schemas(kcp, tmp_path):
    exports = make_fleet(tmp_path / "fleet", CORPUS / "crds", CORPUS / "edge", workspaces=0).exports
    schemas = [schema for name in sorted(exports) for schema in exports[name]]
    for version in (version for schema in schemas for version in schema["spec"]["versions"]):
        version.pop("selectableFields", None)
    (mutations := tmp_path / "mutations").mkdir()
    url = f"{FRONT}/clusters/root:provider/{APIS}/v1alpha1/apiresourceschemas"
    assert_check_agrees(url, "user-3-token", schemas, mutations, "1.36")


def test_the_commands_read_a_workspaces_apis_from_kcp_and_through_specgate(tenant, kcp, tls, tmp_path):
    directly = write_kubeconfig(tmp_path, f"{FRONT}/clusters/root:beta", "user-2-token", kcp.ca)
    objects = "\n".join(json.dumps(gadget("a", colour=colour)) for colour in ("red", "mauve"))
    for config in (directly, write_kubeconfig(tmp_path, *tenant, tls[0])):
        verdict = run(BINARY, "validate", f"--kubeconfig={config}", "-", input=objects, check=False)
        assert '-:2: Gadget "a": spec.colour' in verdict and "1 valid, 1 invalid" in verdict
        assert GADGET in kinds_in(json.loads(run(BINARY, "export", f"--kubeconfig={config}")))
        changes = run(BINARY, "diff", f"--kubeconfig={config}", "--kind=Gadget", CORPUS / "edge", "kube:", check=False)
        assert changes.startswith("0 changes")


def test_an_informer_runs_from_before_the_first_consumer_and_gets_each_shards_objects(servers, kcp, tls, tmp_path):
    folder = kcp.folder
    workspaces = f"{FRONT}/clusters/root/apis/tenancy.kcp.io/v1alpha1/workspaces"
    exports = f"{FRONT}/clusters/root:provider/{APIS}/v1alpha2/apiexports"
    resources = fetch(f"{exports}/shapes", "user-3-token").json()["spec"]["resources"]
    fetch(
        exports, "user-3-token", "POST", sample("apis.kcp.io/v1alpha2", "APIExport", "later", resources=resources)
    ).json()
    provider = write_kubeconfig(folder, f"{FRONT}/clusters/root:provider", "user-3-token", kcp.ca)
    with contextlib.ExitStack() as running:
        flags = ["--kubeconfig", provider, "--apiexport-ref=later", "--tls-self-signed", tmp_path / "try"]
        one_export = running.enter_context(specgate(*flags))
        assert "colour" in kubectl(tmp_path / "try", "--token=user-3-token", "explain", "gadgets.spec")
        addresses = [
            (f"{servers['mirror'].url}/services/apiexport/root:provider/later/clusters/*", tls[0]),
            (f"{one_export.url}/clusters/*", tmp_path / "try.crt"),
        ]
        configs = [write_kubeconfig(tmp_path, url, "user-3-token", ca) for url, ca in addresses]
        informers = [
            running.enter_context(informer(config, streams)) for config in configs for streams in (False, True)
        ]
        expected = set()
        for shard in ("root", "shard-1"):
            name = f"on-{shard}"
            location = {"selector": {"matchLabels": {"name": shard}}}
            workspace = sample("tenancy.kcp.io/v1alpha1", "Workspace", name, location=location)
            fetch(workspaces, "user-5-token", "POST", workspace).json()
            running.callback(fetch, f"{workspaces}/{name}", "user-5-token", "DELETE")
            reference = {"export": {"path": "root:provider", "name": "later"}}
            binding = sample("apis.kcp.io/v1alpha2", "APIBinding", "later", reference=reference)
            for path, body in [(f"/{APIS}/v1alpha2/apibindings", binding), (GADGETS, gadget(name))]:
                url = f"{FRONT}/clusters/root:{name}{path}"
                eventually(lambda url=url, body=body: fetch(url, "user-5-token", "POST", body).status == 201, pause=0.5)
            cluster = fetch(f"{workspaces}/{name}", "user-5-token").json()["spec"]["cluster"]
            expected.add(f"{cluster}|default/{name}")
            eventually(lambda: all(it.objects().keys() >= expected for it in informers), 120)
    eventually(lambda: servers["mirror"].metric("workspaces") == 5, 120)


def test_a_newly_bound_kind_follows_kcps_discovery_within_a_second(tenant, kcp):
    (root, token), group = tenant, f"new{free_port()}.example.com"
    fetch(f"{root}/openapi/v2", token).json()
    spec = crd("Novelty", None, group)["spec"]
    spec["versions"][0]["schema"] = with_field("a")
    spec["names"] |= {"singular": "novelty", "listKind": "NoveltyList"}
    provider, name = f"{FRONT}/clusters/root:provider/{APIS}", f"v1.noveltys.{group}"
    fetch(
        f"{provider}/v1alpha1/apiresourceschemas",
        "user-3-token",
        "POST",
        sample("apis.kcp.io/v1alpha1", "APIResourceSchema", name, **spec),
    ).json()
    resources = fetch(f"{provider}/v1alpha2/apiexports/shapes", "user-3-token").json()["spec"]["resources"]
    resources.append({"name": "noveltys", "group": group, "schema": name, "storage": {"crd": {}}})
    fetch(f"{provider}/v1alpha2/apiexports/shapes", "user-3-token", "PATCH", {"spec": {"resources": resources}}).json()
    eventually(lambda: group.encode() in fetch(f"{FRONT}/clusters/root:beta/apis", "user-2-token").body)
    discovered = time.monotonic()
    eventually(
        lambda: all(
            b"NoveltyList" in (body := fetch(f"{root}/openapi/{path}", token).body) and group.encode() in body
            for path in (f"v3/apis/{group}/v1", "v2")
        )
    )
    print(f"after {(delay := time.monotonic() - discovered) * 1000:.0f} ms")
    assert delay < 1


@pytest.mark.parametrize("mode", ["on demand", "mirror"])
def test_workspaces_are_created_entered_and_deleted(mode, servers, tls, tmp_path):
    server, name = servers[mode], mode.replace(" ", "-")
    config, before = (
        write_kubeconfig(tmp_path, f"{server.url}/clusters/root", "user-5-token", tls[0]),
        server.metric("workspaces"),
    )
    variables = {**environment(), "KUBECONFIG": str(config), "HOME": str(tmp_path)}
    assert f"root:{name}" in run("kubectl", "ws", "create", name, "--enter", env=variables)
    assert f"{server.url}/clusters/root:{name}" in config.read_text() and "workspacetypes" in kubectl(
        config, "api-resources"
    )
    assert server.metric("workspaces") == before + (mode == "mirror")
    fetch(f"{server.url}/clusters/root/apis/tenancy.kcp.io/v1alpha1/workspaces/{name}", "user-5-token", "DELETE").json()
    eventually(lambda: fetch(f"{server.url}/clusters/root:{name}/openapi/v2", "user-5-token").status == 403)
    eventually(lambda: servers["mirror"].metric("workspaces") == 5)
    print(f"{resident_mib(server.child.pid):.0f} MiB")


def test_a_home_workspace_is_found_by_its_user_path(servers):
    mirror = servers["mirror"]
    home = eventually(
        lambda: (
            (
                answer := fetch(f"{mirror.url}/clusters/root/apis/tenancy.kcp.io/v1alpha1/workspaces/~", "user-4-token")
            ).status
            == 200
            and answer
        ),
        pause=0.5,
    )
    assert (
        eventually(lambda: fetch(f"{mirror.admin}/workspaces/user:user-4").json())["workspace"]["cluster"]
        == home.json()["spec"]["cluster"]
    )


def test_a_stuck_crd_is_named_and_can_be_deleted_through_a_gateway_that_never_read_the_workspace(kcp, servers, tls):
    folder = kcp.folder
    alpha = "/clusters/root:alpha"
    for kind in ("First", "Stuck"):
        definition = crd(kind, with_field("a"))
        definition["spec"]["names"]["shortNames"] = ["same"]
        fetch(FRONT + alpha + CRDS, "user-1-token", "POST", definition).json()
        eventually(lambda: b"firsts" in fetch(f"{FRONT}{alpha}/apis/probe.example.com/v1", "user-1-token").body)
    eventually(lambda: fetch(f"{FRONT}{alpha}/openapi/v3", "user-1-token").status == 500)
    flags = ["--upstream", FRONT, "--upstream-ca", kcp.ca, "--tls-cert", tls[0], "--tls-key", tls[1]]
    with specgate(*flags) as fresh:
        for server in (fresh, servers["mirror"]):
            status = f"{server.admin}/workspaces/root:alpha"
            eventually(lambda status=status: b"ShortNamesConflict" in fetch(status, "user-1-token").body)
        v2 = fetch(f"{fresh.url}{alpha}/openapi/v2", "user-1-token")
        assert (v2.status, v2.headers["cache-control"]) == (200, "no-store")
        config = write_kubeconfig(folder, fresh.url + alpha, "user-1-token", tls[0])
        assert "Warning: the workspace's OpenAPI" in kubectl(config, "delete", "crd", "stucks.probe.example.com")
        eventually(lambda: b"FirstList" in fetch(f"{fresh.url}{alpha}/openapi/v2", "user-1-token").body)


def test_front_proxy_maps_only_openapi_to_specgate(kcp, tls, tmp_path):
    folder = kcp.folder
    state = folder / ".kcp"
    mappings = yaml.safe_load((folder / ".kcp-front-proxy/mapping.yaml").read_text())
    proxy_cert, proxy_key = (folder / mappings[0][key] for key in ("proxy_client_cert", "proxy_client_key"))
    own_port, port = free_port(), free_port()
    mappings.append(
        mappings[0]
        | {
            "path": "/clusters/{cluster}/openapi",
            "backend": f"https://127.0.0.1:{own_port}",
            "backend_server_ca": str(tls[0]),
        }
    )
    (tmp_path / "mapping.yaml").write_text(yaml.safe_dump(mappings))
    front = f"https://127.0.0.1:{port}"
    second_proxy = [
        *kcp.server_with("--mapping-file")[1],
        f"--mapping-file={tmp_path / 'mapping.yaml'}",
        f"--secure-port={port}",
    ]
    flags = [
        "--kubeconfig",
        kcp.kubeconfig,
        "--upstream",
        front,
        "--tls-cert",
        tls[0],
        "--tls-key",
        tls[1],
    ]
    flags += [
        "--requestheader-client-ca",
        state / "requestheader-ca.crt",
        "--proxy-client-cert",
        proxy_cert,
        "--proxy-client-key",
        proxy_key,
    ]

    def as_certificate_user(name):
        context = ssl.create_default_context(cafile=kcp.ca)
        context.load_cert_chain(
            *certificate(tmp_path, name, f"/CN={name}", (state / "client-ca.crt", state / "client-ca.key"))
        )
        return fetch(v2, via=connect(front, context))

    with (
        process(*second_proxy, cwd=folder, env=environment(), stderr=subprocess.DEVNULL),
        specgate(*flags, port=own_port),
    ):
        v2 = f"{front}/clusters/root:alpha/openapi/v2"
        by_token = eventually(lambda: (answer := fetch(v2, "user-1-token")).status == 200 and answer)
        assert GADGET in kinds_in(by_token.json()) and as_certificate_user("user-1").body == by_token.body
        assert [fetch(v2, "user-2-token").status, as_certificate_user("user-2").status, fetch(v2).status] == [
            403,
            403,
            401,
        ]
        assert "colour" in kubectl(
            write_kubeconfig(tmp_path, v2.removesuffix("/openapi/v2"), "user-1-token", kcp.ca),
            "explain",
            "gadgets.spec",
        )
    assert GADGET not in kinds_in(fetch(f"{FRONT}/clusters/root:alpha/openapi/v2", "user-1-token").json())


def refusal_of_all(server):
    """The message of a 503, or None for a list. That must have the Gadget `first` of both consumers."""
    answer = fetch(f"{server.url}{EXPORT}/clusters/*{ALL_GADGETS}?fieldSelector=metadata.name=first", "user-3-token")
    if answer.status == 503:
        return json.loads(answer.body)["message"]
    assert len(answer.json()["items"]) == 2
    return None


def until_complete(server):
    while_refused = time.monotonic() + 60
    while refusal := refusal_of_all(server):
        assert time.monotonic() < while_refused, refusal


def until_refused(server, cause):
    while_listed = time.monotonic() + 60
    while cause not in (refusal := refusal_of_all(server) or ""):
        assert time.monotonic() < while_listed, refusal


def patch(url, body):
    fetch(url, "admin-token", "PATCH", body, Content_Type="application/merge-patch+json").json()


def test_a_slice_that_is_deleted_or_loses_its_partition_never_shortens_a_list(kcp, servers):
    mirror, export = servers["mirror"], servers["export"]
    exported = f"{FRONT}/clusters/root:provider/{APIS}/v1alpha2/apiexports/shapes"
    skip = "apiexports.apis.kcp.io/skip-endpointslice"
    patch(exported, {"metadata": {"annotations": {skip: "true"}}})
    fetch(f"{SLICES}/shapes", "admin-token", "DELETE").json()
    until_refused(export, "there is no APIExportEndpointSlice")
    assert refusal_of_all(mirror) is None
    patch(exported, {"metadata": {"annotations": {skip: None}}})
    until_complete(export)

    partitions = f"{FRONT}/clusters/root:provider/apis/topology.kcp.io/v1alpha1/partitions"
    fetch(partitions, "admin-token", "POST", sample("topology.kcp.io/v1alpha1", "Partition", "all", selector={})).json()
    patch(f"{SLICES}/shapes", {"spec": {"partition": "all"}})
    provider = write_kubeconfig(kcp.folder, f"{FRONT}/clusters/root:provider", "user-3-token", kcp.ca)
    with specgate("--kubeconfig", provider, "--apiexport-ref=shapes") as by_export:
        until_refused(by_export, "only the Partition")
    until_complete(export)
    fetch(f"{partitions}/all", "admin-token", "DELETE").json()
    until_refused(export, "PartitionValid")
    assert refusal_of_all(mirror) is None
    patch(f"{SLICES}/shapes", {"spec": {"partition": None}})
    until_complete(export)


def test_a_slice_that_specgate_may_not_read_is_named(kcp):
    rbac = f"{FRONT}/clusters/root:provider/apis/rbac.authorization.k8s.io/v1"
    resources = ["apiexports", "apiexports/content", "apiresourceschemas"]
    rules = [
        {"apiGroups": ["apis.kcp.io"], "resources": resources, "verbs": ["get", "list", "watch"]},
        {"nonResourceURLs": ["/"], "verbs": ["access"]},
    ]
    metadata = {"metadata": {"name": "no-slices"}}
    fetch(f"{rbac}/clusterroles", "admin-token", "POST", metadata | {"rules": rules}).json()
    granted = {
        "roleRef": {"kind": "ClusterRole", "name": "no-slices"},
        "subjects": [{"kind": "User", "name": "user-4"}],
    }
    fetch(f"{rbac}/clusterrolebindings", "admin-token", "POST", metadata | granted).json()
    eventually(
        lambda: fetch(f"{FRONT}/clusters/root:provider/{APIS}/v1alpha1/apiexports", "user-4-token").status == 200
    )
    config = write_kubeconfig(kcp.folder, f"{FRONT}/clusters/root:provider", "user-4-token", kcp.ca)
    with specgate("--kubeconfig", config, "--apiexport-ref=shapes") as server:
        assert "cannot read the APIExportEndpointSlice: 403" in refusal_of_all(server)


def test_a_shard_with_a_new_virtual_workspace_url_stays_in_the_list(servers):
    shard = f"{FRONT}/clusters/root/apis/core.kcp.io/v1alpha1/shards/shard-1"
    old = fetch(shard, "admin-token").json()["spec"]["virtualWorkspaceURL"]
    for url in (old.replace("127.0.0.1", "localhost"), old):
        patch(shard, {"spec": {"virtualWorkspaceURL": url}})
        eventually(lambda url=url: url.encode() in fetch(f"{servers['mirror'].admin}/exports").body)
        assert refusal_of_all(servers["mirror"]) is None
        until_complete(servers["export"])


def test_a_deleted_shard_is_noticed_without_a_slice(kcp, servers):
    shards = f"{FRONT}/clusters/root/apis/core.kcp.io/v1alpha1/shards"
    shard = fetch(f"{shards}/shard-1", "admin-token").json()
    fetch(f"{shards}/shard-1", "admin-token", "DELETE").json()
    with specgate("--kubeconfig", kcp.kubeconfig, "--upstream", FRONT) as started_meanwhile:
        for server in (servers["mirror"], started_meanwhile):
            until_refused(server, "a Workspace is scheduled on a shard that has no Shard object")
        shard["metadata"] = {key: shard["metadata"][key] for key in ("name", "labels")}
        fetch(shards, "admin-token", "POST", shard).json()
        for server in (servers["mirror"], started_meanwhile):
            until_complete(server)


def test_a_consumer_with_a_naming_conflict_does_not_take_the_list_away(kcp, servers):
    exports = f"{FRONT}/clusters/root:provider/{APIS}/v1alpha2/apiexports"
    schemas = f"{FRONT}/clusters/root:provider/{APIS}/v1alpha1/apiresourceschemas"
    spec = fetch(f"{schemas}/v1.gadgets.shapes.example.com", "user-3-token").json()["spec"]
    schema = sample("apis.kcp.io/v1alpha1", "APIResourceSchema", "v2.gadgets.shapes.example.com", **spec)
    fetch(schemas, "user-3-token", "POST", schema).json()
    resource = {"name": "gadgets", "group": spec["group"], "schema": schema["metadata"]["name"], "storage": {"crd": {}}}
    export = sample("apis.kcp.io/v1alpha2", "APIExport", "rival", resources=[resource])
    fetch(exports, "user-3-token", "POST", export).json()
    reference = {"export": {"path": "root:provider", "name": "rival"}}
    binding = sample("apis.kcp.io/v1alpha2", "APIBinding", "rival", reference=reference)
    bindings = f"{FRONT}/clusters/root:beta/{APIS}/v1alpha2/apibindings"
    eventually(lambda: fetch(bindings, "admin-token", "POST", binding).status == 201, pause=0.5)
    eventually(lambda: b"NamingConflicts" in fetch(f"{bindings}/rival", "admin-token").body)
    provider = write_kubeconfig(kcp.folder, f"{FRONT}/clusters/root:provider", "user-3-token", kcp.ca)
    with specgate("--kubeconfig", provider, "--apiexport-ref=rival") as one_export:
        for server in (servers["mirror"], one_export):
            url = f"{server.url}/services/apiexport/root:provider/rival/clusters/*"
            eventually(lambda url=url: fetch(f"{url}/{APIS}/v1alpha1/apibindings", "user-3-token").json()["items"])
            assert fetch(url + ALL_GADGETS, "user-3-token").json()["items"] == []


def test_on_demand_does_not_pass_one_shards_objects_off_as_all(kcp, servers):
    address = f"{servers['on demand, at a shard'].url}/services/apiexport/{kcp.clusters['provider']}/shapes"
    refusal = fetch(f"{address}/clusters/*{ALL_GADGETS}", "user-3-token")
    assert refusal.status == 503 and b"several shards" in refusal.body


def test_one_shard_down_leaves_the_others_workspaces_served(kcp, servers):
    names = kcp.clusters
    # Stopped and not killed: the test server would take the whole installation down with it.
    shard, _ = kcp.server_with("--shard-name=shard-1")
    os.kill(shard, signal.SIGSTOP)
    with specgate("--kubeconfig", kcp.kubeconfig, "--upstream", FRONT) as started_meanwhile:
        for server in (servers["on demand"], servers["mirror"], started_meanwhile):
            assert GADGET in kinds_in(fetch(f"{server.url}/clusters/root:alpha/openapi/v2", "user-1-token").json())
            assert fetch(f"{server.url}/clusters/root:alpha{GADGETS}", "user-1-token").status == 200
        assert fetch(f"{servers['export'].url}/clusters/{names['alpha']}{GADGETS}", "user-3-token").status == 200
        for name in ("*", names["beta"]):
            refusal = fetch(f"{started_meanwhile.url}{EXPORT}/clusters/{name}{ALL_GADGETS}", "user-3-token")
            assert refusal.status == 503 and b"shard-1" in refusal.body
        os.kill(shard, signal.SIGCONT)
        eventually(lambda: fetch(f"{started_meanwhile.admin}/workspaces/root:beta").status == 200)
        until_complete(started_meanwhile)
