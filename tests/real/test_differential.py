"""The same requests, directly and through specgate, to a real server with APIServices that sends GOAWAY."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from aggregated import APISERVICES, Aggregated, resource
from harness import AGGREGATED, PROJECT, Kube, connect, eventually, fetch, kinds_in, specgate
from samples import CRDS, crd, with_field

CONFIGMAPS = "/api/v1/namespaces/default/configmaps"
PROBES = "/apis/probe.example.com/v1/namespaces/default/probes"
NO_CREATE = ["delete", "deletecollection", "get", "list", "watch"]
TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"
METRIC = resource("Value", ["get"]) | {"name": "pods/load", "singularName": "", "namespaced": True}
# Set by the server for each request, or by each hop for itself.
OWN_TO_AN_ANSWER = {"audit-id", "date", "content-length", "transfer-encoding", "connection"}
OWN_TO_AN_OBJECT = {"uid", "creationTimestamp", "resourceVersion", "time", "continue"}


@pytest.fixture(scope="module")
def world(tmp_path_factory, tls):
    with (
        Kube(tmp_path_factory.mktemp("goaway"), "--goaway-chance=0.02") as kube,
        Aggregated("rich.example.com", [resource("Gauge", NO_CREATE)], True, tls) as rich,
        Aggregated("bare.example.com", [resource("Dial", ["get", "list"]), METRIC], False, tls) as bare,
    ):
        fetch(kube.url + CRDS, "admin", "POST", crd("Probe", with_field("colour"))).json()
        kube.await_crds()
        kube.await_served(PROBES)
        for server, priority in [(rich, 2000), (bare, 100)]:
            server.register(kube, priority)
            eventually(lambda server=server: freshness(kube.url, server) == "Current")
        eventually(lambda: rich.root.encode() in fetch(f"{kube.url}/openapi/v3", "admin").body, 120, 0.5)
        with specgate("--kubeconfig", kube.kubeconfig) as gate:
            yield kube, gate, rich, bare


def freshness(url, server):
    groups = fetch(f"{url}/apis", "admin", Accept=AGGREGATED).json()["items"]
    return next(
        (group["versions"][0]["freshness"] for group in groups if group["metadata"]["name"] == server.group), None
    )


def without_own_values(value):
    if isinstance(value, dict):
        return {key: without_own_values(inner) for key, inner in value.items() if key not in OWN_TO_AN_OBJECT}
    return [without_own_values(inner) for inner in value] if isinstance(value, list) else value


def content(answer):
    media_type = answer.headers.get("content-type", "")
    if "json" in media_type or "yaml" in media_type or answer.body.startswith(b"{"):
        return without_own_values((yaml.safe_load if "yaml" in media_type else json.loads)(answer.body))
    return answer.body


def document_requests(kube):
    groups = fetch(f"{kube.url}/apis", "admin").json()["groups"]
    discovery = ["/version", "/api", "/api/v1", "/apis", "/apis/", "/apis/none.io", "/apis/apps/v9"]
    discovery += [f"/apis/{group['name']}" for group in groups]
    discovery += [f"/apis/{version['groupVersion']}" for group in groups for version in group["versions"]]
    for token in ("admin", "alice", "wrong", None):
        yield from ((token, "GET", path, None, {}) for path in discovery)
        yield from ((token, "GET", path, None, {"Accept": AGGREGATED}) for path in ("/api", "/apis"))
    yield from (("admin", "GET", path, None, {"Accept": "application/yaml"}) for path in ("/apis", "/apis/apps/v1"))
    for key in ("", "/api/v1", "/apis/apps/v1", "/apis/rich.example.com/v1", "/apis/bare.example.com/v1"):
        yield "alice", "GET", f"/openapi/v3{key}", None, {}
    yield "alice", "GET", "/openapi/v2", None, {}


def proxied_requests():
    probe = {"apiVersion": "probe.example.com/v1", "kind": "Probe", "metadata": {"name": "p"}, "unknown": 1}
    for token in ("admin", "alice", "wrong", None):
        for path in ("/api/v1/namespaces?limit=2", f"{CONFIGMAPS}/none", "/apis/rich.example.com/v1/gauges", "/none"):
            yield token, "GET", path, None, {}
        yield token, "GET", "/api/v1/namespaces?watch=1&resourceVersion=no", None, {}
        yield token, "GET", f"{CONFIGMAPS}?timeout=soon", None, {}
        yield token, "GET", PROBES, None, {"Accept": TABLE}
        yield token, "GET", "/apis/bare.example.com/v1/dials", None, {"Impersonate-User": "bob"}
        yield token, "POST", f"{PROBES}?dryRun=All&fieldManager=t", probe, {}
        yield token, "POST", CONFIGMAPS, {"metadata": {"name": "Not Valid"}}, {}
        yield (
            token,
            "PATCH",
            "/api/v1/namespaces/default?dryRun=All&fieldManager=t",
            {"metadata": {"labels": {"a": "b"}}},
            {},
        )
        yield token, "DELETE", f"{PROBES}/none", None, {}


def listed_difference(token, path, direct, through):
    """The words of docs/routes.md that explain why two answers for a document differ."""
    if (token, direct.status, through.status) == (None, 403, 401):
        return "no credentials"
    if direct.status != through.status:
        return None
    if direct.status >= 400:
        return "Every error is a `Status`"
    real, ours = content(direct), content(through)
    if path == "/api" and ours == real | {"serverAddressByClientCIDRs": []}:
        return "lists no server addresses"
    if path == "/openapi/v3" and real["paths"].keys() == ours["paths"].keys():
        return "hashes come from a document's inputs"
    if (
        path == "/openapi/v2"
        and real["paths"].keys() <= ours["paths"].keys()
        and kinds_in(real).keys() <= kinds_in(ours).keys()
    ):
        return "v2 is made from v3"
    return None


def test_nothing_differs_but_what_the_routes_page_lists(world):
    kube, gate, *_ = world
    page = " ".join((PROJECT / "docs/routes.md").read_text().split())

    def both(token, method, path, body, headers):
        return [fetch(url + path, token, method, body, **headers) for url in (kube.url, gate.url)]

    for request in document_requests(kube):
        direct, through = both(*request)
        if direct.status != through.status or content(direct) != content(through):
            reason = listed_difference(request[0], request[2], direct, through)
            assert reason and reason in page, (request, direct.body[-1500:], through.body[-1500:])
    for request in proxied_requests():
        answers = both(*request)
        headers = [{(name.lower(), value) for name, value in answer.headers.items()} for answer in answers]
        assert {name for name, _ in headers[0] ^ headers[1]} <= OWN_TO_AN_ANSWER, request
        direct, through = ((answer.status, content(answer)) for answer in answers)
        assert direct == through, request


def test_no_write_fails_or_runs_twice(world):
    kube, gate, *_ = world

    def create_many(client):
        connection = connect(gate.url)
        statuses = []
        for number in range(150):
            size = 900_000 if number % 50 == client else 10
            body = {"metadata": {"generateName": "write-", "labels": {"write": ""}}, "data": {"a": "x" * size}}
            statuses.append(fetch(gate.url + CONFIGMAPS, "admin", "POST", body, connection).status)
        return statuses

    with ThreadPoolExecutor(16) as clients:
        statuses = [status for statuses in clients.map(create_many, range(16)) for status in statuses]
    stored = fetch(f"{kube.url}{CONFIGMAPS}?labelSelector=write", "admin", Accept=TABLE).json()["rows"]
    print("repeats:", repeats := gate.metric("upstream_repeats_total"))
    assert (set(statuses), len(stored)) == ({201}, len(statuses)) and repeats > 0


def test_each_change_of_an_aggregated_server_is_followed(world, tls):
    kube, gate, rich, bare = world

    def follows(what, holds):
        started = time.monotonic()
        eventually(holds, 20)
        print(f"{what}: {time.monotonic() - started:.1f} s")

    for server in (rich, bare):
        url = gate.url + server.root
        server.resources = [*server.resources, resource("Novelty", ["get"])]
        follows("a new resource", lambda url=url: b"Novelty" in fetch(url, "admin").body)
        server.is_up = False
        follows("a death", lambda server=server: freshness(gate.url, server) == "Stale")
        assert fetch(url, "admin").status == fetch(kube.url + server.root, "admin").status == 503
        server.is_up = True
        kube.await_served(server.root)
        follows("a return", lambda server=server: freshness(gate.url, server) == "Current")
    assert b"Novelty" in fetch(f"{gate.url}/openapi/v3{rich.root}", "admin").body

    with Aggregated("late.example.com", [resource("Dial", NO_CREATE)], False, tls) as late:
        late.register(kube, 100)
        kube.await_served(late.root)
        follows("a new APIService", lambda: freshness(gate.url, late) == "Current")
        fetch(f"{kube.url}{APISERVICES}/v1.{late.group}", "admin", "DELETE").json()
        follows("its deletion", lambda: fetch(gate.url + late.root, "admin").status == 404)


def test_every_start_agrees_on_the_documents_that_two_servers_publish(world):
    kube, gate, rich, _ = world

    def contested(server):
        return [fetch(f"{server.url}/openapi/v3/{key}", "admin").json() for key in ("apis", "version")]

    assert {document["info"]["title"] for document in contested(gate)} == {"Kubernetes"}
    for is_up in (True, False) * 3:
        rich.is_up = is_up
        with specgate("--kubeconfig", kube.kubeconfig) as another:
            assert contested(another) == contested(gate)


def test_on_demand_at_a_plain_cluster_names_the_flag_to_use(world):
    kube, *_ = world
    with specgate("--upstream", kube.url, "--upstream-ca", kube.ca) as server:
        assert "--kubeconfig" in server.log.read_text()
        for token in ("admin", "alice"):
            assert b"--kubeconfig" in fetch(f"{server.url}/clusters/root/apis", token).body
