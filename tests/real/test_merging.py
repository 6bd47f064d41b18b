"""An export's address, with two real kube-apiservers as its endpoints and two specgates behind round-robin."""

import contextlib
import json
import random
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from harness import (
    CORPUS,
    Kube,
    eventually,
    fetch,
    free_port,
    kubectl,
    kubectl_command,
    nginx,
    process,
    specgate,
    write_kubeconfig,
)
from informer import informer
from samples import GADGETS, gadget, sample
from switchboard import Switchboard

EXPORT = "/services/apiexport/root:provider/shapes"
ALL_GADGETS = "/apis/shapes.example.com/v1/gadgets"
SHARDS = ("one", "two")


def versions_by_key(items):
    def key(metadata):
        return f"{metadata['annotations']['kcp.io/cluster']}|default/{metadata['name']}"

    return {key(item["metadata"]): int(item["metadata"]["resourceVersion"]) for item in items}


@dataclass
class Installation:
    kubes: list[Kube]
    # Those between specgate and each endpoint, and the one between clients and the specgates.
    endpoints: list[Switchboard]
    front: Switchboard
    url: str
    kubeconfig: Path
    flags: list[object]

    def objects(self):
        items = [item for kube in self.kubes for item in fetch(kube.url + GADGETS, "admin").json()["items"]]
        return versions_by_key(items)

    def write(self, shard, name, delete=False):
        """Both consumers use the same names, so only the cluster tells their objects apart."""
        url = f"{self.kubes[shard].url}{GADGETS}/g-{name}"
        body = gadget(f"g-{name}")
        body["metadata"]["annotations"] = {"kcp.io/cluster": f"c{SHARDS[shard]}", "written": str(time.monotonic())}
        if delete:
            fetch(url, "admin", "DELETE")
        else:
            fetch(f"{url}?fieldManager=it", "admin", "PATCH", body, Content_Type="application/apply-patch+yaml").json()


def write_manifests(folder, definition, bases):
    spec = definition["spec"]
    versions = [version | {"schema": version["schema"]["openAPIV3Schema"]} for version in spec["versions"]]
    reference = {"path": "root:provider", "name": "shapes"}
    endpoints = [{"url": base + EXPORT} for base in bases]
    apis = "apis.kcp.io/v1alpha1"
    files = {
        "provider": [
            sample(apis, "APIResourceSchema", "v1.gadgets", **spec | {"versions": versions}),
            sample(apis, "APIExport", "shapes", latestResourceSchemas=["v1.gadgets"]),
            sample(apis, "APIExportEndpointSlice", "shapes", export=reference) | {"status": {"endpoints": endpoints}},
        ],
        ".": [
            sample("core.kcp.io/v1alpha1", "Shard", name, baseURL=url) for name, url in zip(SHARDS, bases, strict=True)
        ],
    }
    for shard in SHARDS:
        annotations = {"kcp.io/cluster": f"c{shard}", "core.kcp.io/shard": shard}
        cluster = sample("core.kcp.io/v1alpha1", "LogicalCluster", "cluster")
        cluster["metadata"]["annotations"] = annotations
        files[shard] = [cluster, sample(apis, "APIBinding", "shapes", reference={"export": reference})]
    for name, objects in files.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / "all.yaml").write_text(yaml.safe_dump_all(objects))


@pytest.fixture(scope="module")
def installation(tmp_path_factory, tls):
    folder = tmp_path_factory.mktemp("merging")
    file = CORPUS / "edge/shapes.yaml"
    with contextlib.ExitStack() as running:
        kubes = [running.enter_context(Kube(folder / shard)) for shard in SHARDS]
        endpoints = []
        for kube in kubes:
            kube.install(file)
            kube.await_served(GADGETS)
            port = free_port()
            as_endpoint = f"""server {{ listen 127.0.0.1:{port}; location / {{
                rewrite ^{EXPORT}/clusters/[^/]+(/.*)$ $1 break;
                proxy_pass {kube.url}; proxy_buffering off; proxy_read_timeout 1h;
            }} }}"""
            running.enter_context(nginx(port, as_endpoint))
            endpoints.append(running.enter_context(Switchboard(port)))
        bases = [f"http://127.0.0.1:{endpoint.port}" for endpoint in endpoints]
        write_manifests(folder / "manifests", next(yaml.safe_load_all(file.read_text())), bases)
        flags = ["--manifests", folder / "manifests", "--tls-cert", tls[0], "--tls-key", tls[1]]
        replicas = [running.enter_context(specgate(*flags)) for _ in range(2)]
        front = running.enter_context(Switchboard(*(urlsplit(replica.url).port for replica in replicas)))
        url = f"https://127.0.0.1:{front.port}{EXPORT}/clusters/*"
        made = Installation(kubes, endpoints, front, url, write_kubeconfig(folder, url, "admin", tls[0]), flags)
        for number in range(3):
            made.write(0, number)
            made.write(1, number)
        yield made


def test_kubectl_lists_in_chunks_selects_and_watches(installation):
    config = installation.kubeconfig
    names = sorted(key.split("/")[1] for key in installation.objects())
    for chunk_size in (0, 1, 2, 500):
        rows = kubectl(config, "get", "gadgets", "-A", f"--chunk-size={chunk_size}").splitlines()
        assert rows[0].split()[:2] == ["NAMESPACE", "NAME"]
        assert sorted(row.split()[1] for row in rows[1:]) == names
    selected = kubectl(config, "get", "gadgets", "-A", "--field-selector=metadata.name=g-1", "-o=json")
    assert [item["metadata"]["name"] for item in json.loads(selected)["items"]] == ["g-1", "g-1"]
    assert "No resources found" in kubectl(config, "get", "gadgets", "-A", "-l", "none=such")
    metadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
    listed = fetch(installation.url + ALL_GADGETS, "admin", Accept=metadata).json()
    assert (listed["kind"], len(listed["items"])) == ("PartialObjectMetadataList", len(names))
    with process(*kubectl_command(config, "get", "gadgets", "-A", "-w"), stdout=subprocess.PIPE) as watch:
        assert sorted([watch.stdout.readline().split()[1] for _ in range(len(names) + 1)][1:]) == names
        for shard in range(2):
            installation.write(shard, "watched")
            assert watch.stdout.readline().split()[1] == "g-watched"


def test_later_pages_show_nothing_that_was_written_after_the_first(installation):
    before = installation.objects()
    page = fetch(f"{installation.url}{ALL_GADGETS}?limit=2", "admin").json()
    items = page["items"]
    while token := page["metadata"].get("continue"):
        for shard in range(2):
            installation.write(shard, 2)
            installation.write(shard, f"late{len(items)}")
        page = fetch(f"{installation.url}{ALL_GADGETS}?limit=2&continue={token}", "admin").json()
        items += page["items"]
    assert versions_by_key(items) == before


@pytest.mark.parametrize("streams_lists", [False, True])
def test_an_informer_updates_an_object_and_resumes_without_a_list(installation, streams_lists):
    with informer(installation.kubeconfig, streams_lists) as running:
        assert running.requests("list", "stream") == running.requests("stream" if streams_lists else "list") == 1
        for shard, name in enumerate(SHARDS):
            installation.write(shard, f"fresh-{streams_lists}".lower())
            key = f"c{name}|default/g-fresh-{streams_lists}".lower()
            version = eventually(lambda key=key: running.objects().get(key))
            running.update(key)
            eventually(lambda key=key, version=version: running.objects()[key] > version)
            # client-go takes a watch that was shorter than a second for a failure.
            time.sleep(1.2)
            watches = running.requests("watch")
            installation.front.cut()
            installation.write(1 - shard, "meanwhile")
            eventually(lambda watches=watches: running.requests("watch") > watches)
            eventually(lambda: running.objects() == installation.objects())
        assert running.requests("list", "stream") == 1


@pytest.mark.parametrize("streams_lists", [False, True])
def test_an_informer_ends_with_the_servers_objects_under_random_writes_and_cuts(installation, streams_lists):
    chance = random.Random(streams_lists)
    switchboards = [installation.front, installation.front, *installation.endpoints]
    with informer(installation.kubeconfig, streams_lists) as running:
        for _ in range(8):
            chance.choice(switchboards).cut_soon(chance)
            for _ in range(80):
                installation.write(chance.randrange(2), chance.randrange(12), delete=chance.random() < 0.25)
                time.sleep(0.01)
            eventually(lambda: running.objects() == installation.objects(), 120)
        assert running.requests("list", "stream", "watch") > 6
        newest = {}
        for _, key, version in running.events():
            assert version >= newest.get(key, 0), key
            newest[key] = version
        print({kind: running.requests(kind) for kind in ("list", "stream", "watch")}, len(running.events()), "events")


@pytest.mark.parametrize("streams_lists", [False, True])
def test_an_informer_outlives_ten_rolling_restarts_with_no_list_and_no_lost_event(
    installation, streams_lists, tls, tmp_path
):
    ports = [free_port(), free_port()]
    flags = [*installation.flags, "--shutdown-delay=200ms"]
    with contextlib.ExitStack() as stack:
        replicas = [stack.enter_context(specgate(*flags, port=port)) for port in ports]
        front = stack.enter_context(Switchboard(*ports))
        config = write_kubeconfig(tmp_path, f"https://127.0.0.1:{front.port}{EXPORT}/clusters/*", "admin", tls[0])
        running = stack.enter_context(informer(config, streams_lists))
        before, writes = len(running.events()), 0
        for restart in range(10):
            for index, port in enumerate(ports):
                replicas[index].child.terminate()
                # In every other restart the watches have no event, which client-go is quicker to take for a failure.
                while replicas[index].child.poll() is None:
                    if restart % 2:
                        installation.write(writes % 2, "rolling")
                        writes += 1
                    time.sleep(0.05)
                replicas[index] = stack.enter_context(specgate(*flags, port=port))
                eventually(lambda: sum(replica.metric("open_watches") for replica in replicas) == 1)
        eventually(lambda: running.objects() == installation.objects())
        assert (running.requests("list", "stream"), len(running.events()) - before) == (1, writes)
        assert running.requests("watch") >= 10
        print(running.requests("watch"), "watches,", writes, "events")


def test_with_one_endpoint_down_a_list_fails_and_names_it(installation):
    for endpoint in installation.endpoints:
        endpoint.is_up = False
        endpoint.cut()
        for query in ("", "?limit=1", "?watch=true"):
            answer = fetch(installation.url + ALL_GADGETS + query, "admin")
            assert answer.status == 502 and f"127.0.0.1:{endpoint.port}".encode() in answer.body
        assert str(endpoint.port) in kubectl(installation.kubeconfig, "get", "gadgets", "-A", check=False)
        endpoint.is_up = True
    assert fetch(installation.url + ALL_GADGETS, "alice").status == 403


def test_two_clusters_of_one_kubeconfig_each_have_their_own_trust(installation, tmp_path):
    kubes = dict(zip(SHARDS, installation.kubes, strict=True))
    config = {
        "clusters": [
            {"name": name, "cluster": {"server": kube.url, "certificate-authority": str(kube.ca)}}
            for name, kube in [*kubes.items()]
        ]
        + [
            {
                "name": "mistrusted",
                "cluster": {"server": kubes["one"].url, "certificate-authority": str(kubes["two"].ca)},
            }
        ],
        "users": [{"name": "it", "user": {"token": "admin"}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": "it"}} for name in (*SHARDS, "mistrusted")],
    }
    (tmp_path / "all").write_text(json.dumps(config))
    written = tmp_path / "try"
    with specgate("--kubeconfig", tmp_path / "all", "--all-contexts", "--tls-self-signed", written) as server:
        for name in SHARDS:
            listed = json.loads(kubectl(written, "--context", name, "--token=admin", "get", "gadgets", "-o=json"))
            assert {key.split("|")[0] for key in versions_by_key(listed["items"])} == {f"c{name}"}
            assert "colour" in kubectl(written, "--context", name, "--token=admin", "explain", "gadgets.spec")
        assert fetch(f"{server.url}/clusters/root:mistrusted/api", "admin").status == 502
