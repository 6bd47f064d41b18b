"""A plain cluster as the workspace `root`."""

import json
import statistics
import time

from conftest import ALL_CRDS
from harness import (
    AGGREGATED,
    GVK,
    Kube,
    connect,
    eventually,
    fetch,
    free_port,
    kubectl,
    process,
    specgate,
    write_kubeconfig,
)
from parity import Server, assert_same_built_ins, assert_same_custom_apis
from samples import CRDS, crd, with_field


def comparable(schemas):
    """Leaves out the four descriptions that specgate words itself in each custom kind."""

    def strip(schema, is_resource):
        for name, field in schema.get("properties", {}).items():
            strip(field, field.get("x-kubernetes-embedded-resource"))
            if is_resource and name in ("metadata", "items", "kind", "apiVersion"):
                field.pop("description", None)

    for name, schema in schemas.items():
        strip(schema, not name.startswith(("io.k8s.api.", "io.k8s.apimachinery.")))
    return schemas


def test_v2_and_every_v3_document_are_the_clusters_own(kube, mirrored, tmp_path):
    def both(path, **headers):
        return [fetch(root + path, "admin", **headers).json() for root in (mirrored.url, kube.url)]

    ours, real = both("/openapi/v2")
    assert comparable(ours.pop("definitions")) == comparable(real.pop("definitions"))
    assert ours == real
    ours, real = both("/openapi/v3")
    assert ours["paths"].keys() == real["paths"].keys()
    for key in real["paths"]:
        documents = both(f"/openapi/v3/{key}")
        if documents[1]["info"]["title"] == "Kubernetes CRD Swagger":
            for document in documents:
                # Beside CRDs, the real server lists fewer of the groups that DeleteOptions belongs to.
                del comparable(document["components"]["schemas"])["io.k8s.apimachinery.pkg.apis.meta.v1.DeleteOptions"][
                    GVK
                ]
        assert documents[0] == documents[1], key
    for path, headers in [
        ("/version", {}),
        ("/apis", {}),
        ("/api/v1", {}),
        ("/apis", {"Accept": AGGREGATED}),
        ("/api", {"Accept": AGGREGATED}),
    ]:
        ours, real = both(path, **headers)
        assert ours == real, path
    servers = Server(kube.url, "admin"), Server(mirrored.url, "admin")
    assert_same_custom_apis(*servers, *ALL_CRDS)
    assert_same_built_ins(*servers)
    with specgate("--kubeconfig", kube.kubeconfig, "--auth=none") as server:
        explain = ("explain", "service.spec.ports.appProtocol")
        assert kubectl(write_kubeconfig(tmp_path, server.url), *explain) == kubectl(kube.kubeconfig, *explain)


def test_a_crd_shows_within_200_ms_of_its_watch_event(kube, mirrored):
    watch, delays = connect(kube.url), []
    watch.request(
        "GET",
        f"{CRDS}?watch=1&resourceVersion=0&fieldSelector=metadata.name=quicks.quick.example.com",
        headers={"Authorization": "Bearer admin"},
    )
    events = map(json.loads, watch.getresponse())
    first, second = (crd("Quick", with_field(field), "quick.example.com") for field in ("firstField", "secondField"))
    for method, body, is_it, shows in [
        ("POST", first, lambda event: "Established" in str(event), lambda text: b"firstField" in text),
        ("PATCH", second, lambda event: "secondField" in str(event), lambda text: b"secondField" in text),
        ("DELETE", None, lambda event: event["type"] == "DELETED", lambda text: b"Quick" not in text),
    ] * 3:
        fetch(kube.url + CRDS + ("" if method == "POST" else "/quicks.quick.example.com"), "admin", method, body).json()
        next(filter(is_it, events))
        seen = time.monotonic()
        eventually(
            lambda shows=shows: shows(fetch(f"{mirrored.url}/openapi/v3/apis/quick.example.com/v1", "admin").body),
            pause=0.002,
        )
        delays.append(time.monotonic() - seen)
    print("milliseconds:", [round(delay * 1000) for delay in delays])
    assert statistics.median(delays) < 0.2


def test_it_converges_after_the_server_is_killed_and_changed_meanwhile(tmp_path):
    with Kube(tmp_path) as kube, specgate("--kubeconfig", kube.kubeconfig, "--auth=none") as server:

        def has(text):
            return text in fetch(f"{server.url}/openapi/v2").body

        fetch(kube.url + CRDS, "admin", "POST", crd("Old", with_field("oldField"))).json()
        eventually(lambda: has(b"oldField"))
        kube.kill_apiserver()
        eventually(lambda: server.metric("source_staleness_seconds") > 0)
        assert has(b"oldField")

        # The same storage, served where specgate does not look.
        aside, log = f"https://127.0.0.1:{(port := free_port())}", (tmp_path / "restart.log").open("w")
        with process(*kube.command, f"--secure-port={port}", stderr=log):
            eventually(lambda: fetch(f"{aside}/readyz", "admin").status == 200)
            fetch(aside + CRDS, "admin", "POST", crd("New", with_field("newField"))).json()
            fetch(f"{aside}{CRDS}/olds.probe.example.com", "admin", "DELETE").json()
            eventually(lambda: fetch(f"{aside}{CRDS}/olds.probe.example.com", "admin").status == 404)
        with process(*kube.command, stderr=log):
            eventually(
                lambda: has(b"newField") and not has(b"oldField") and server.metric("source_staleness_seconds") == 0
            )
            assert has(b"io.k8s.api.apps.v1.Deployment")


def test_a_service_is_resolved_from_the_real_servers_endpoint_slices(kube, tmp_path):
    """The real server refuses loopback addresses, so this sends no traffic."""
    slices = f"{kube.url}/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
    service = {"metadata": {"name": "backend"}, "spec": {"ports": [{"name": "api", "port": 8443}]}}
    fetch(f"{kube.url}/api/v1/namespaces/default/services", "admin", "POST", service).json()
    flags = [
        "--manifests",
        tmp_path,
        "--upstream=https://backend.default.svc:8443",
        "--services-kubeconfig",
        kube.kubeconfig,
    ]
    with specgate(*flags) as server:

        def replicas():
            return fetch(f"{server.admin}/workspaces/root").json()["apis"][0]["replicas"]

        assert replicas() is None
        endpoints = [{"addresses": ["192.0.2.1"]}, {"addresses": ["192.0.2.2"], "conditions": {"ready": False}}]
        body = {
            "metadata": {"name": "backend", "labels": {"kubernetes.io/service-name": "backend"}},
            "addressType": "IPv4",
            "ports": [{"name": "api", "port": 6443, "appProtocol": "https"}],
            "endpoints": endpoints,
        }
        fetch(slices, "admin", "POST", body).json()
        eventually(lambda: replicas() == [{"address": "192.0.2.1:6443", "appProtocol": "https"}])
        fetch(f"{slices}/backend", "admin", "PATCH", {"endpoints": endpoints[1:]}).json()
        eventually(lambda: replicas() == [])
