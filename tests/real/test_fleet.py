"""Ten thousand workspaces, and real changes to real schemas."""

import itertools
import shutil
import time

import pytest

from fleet import make_fleet
from harness import AGGREGATED, CORPUS, PROTOBUF, connect, eventually, fetch, resident_mib, specgate


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    made = make_fleet(tmp_path_factory.mktemp("fleet"), CORPUS / "crds")
    return made.folder, made.bound_resources()


def discovered(root, via):
    groups = fetch(f"{root}/apis", via=via, Accept=AGGREGATED).json()["items"]
    return {f"{r['resource']}.{g['metadata']['name']}" for g in groups for v in g["versions"] for r in v["resources"]}


def in_v2(document):
    """Finds the collection paths without parsing megabytes of JSON."""
    paths = (part[: part.index(b'"')].decode().split("/") for part in document.split(b'"/apis/')[1:])
    return {f"{path[2]}.{path[0]}" for path in paths if len(path) == 3 and path[2]}


def test_each_workspace_publishes_what_it_binds_in_little_memory(fleet):
    folder, expected = fleet
    with specgate("--manifests", folder) as server:
        via, root = connect(server.url), f"{server.url}/clusters/root:tenants"
        stock, stock_v2 = discovered(root, via), in_v2(fetch(f"{root}/openapi/v2").body)
        for workspace, resources in expected.items():
            root = f"{server.url}/clusters/{workspace}"
            assert discovered(root, via) == stock | resources
            assert in_v2(fetch(f"{root}/openapi/v2", via=via).body) == stock_v2 | resources
            for form in ({"Accept_Encoding": "gzip"}, {"Accept": PROTOBUF}):
                assert fetch(f"{root}/openapi/v2", via=via, **form).status == 200
        print(f"{len(expected)} workspaces, {resident_mib(server.child.pid):.0f} MiB")
        assert len(expected) == 10_000 and resident_mib(server.child.pid) < 200


def test_a_small_cache_gives_the_same_documents(fleet):
    folder, expected = fleet
    with specgate("--manifests", folder) as roomy, specgate("--manifests", folder, "--cache-size=4MiB") as cramped:
        for workspace, form in itertools.product(
            list(expected)[::100], [{}, {"Accept_Encoding": "gzip"}, {"Accept": PROTOBUF}]
        ):
            one, other = (fetch(f"{server.url}/clusters/{workspace}/openapi/v2", **form) for server in (roomy, cramped))
            assert one.status == 200 and one.body == other.body
        assert cramped.metric("cache_evictions") > 0 == roomy.metric("cache_evictions")


@pytest.mark.parametrize(
    ("name", "key", "field"),
    [
        ("awsmachinepools", "apis/infrastructure.cluster.x-k8s.io/v1beta2", b'"infrastructureMachineKind"'),
        ("rolloutmanagers", "apis/argoproj.io/v1alpha1", b'"namespaceScoped"'),
    ],
)
def test_a_real_change_shows_where_it_applies_and_moves_nothing_else(name, key, field, tmp_path):
    before, after = (CORPUS / f"evolution/{name}.{when}.yaml" for when in ("before", "after"))
    for workspace, files in {
        "has": [before, CORPUS / "edge/shapes.yaml"],
        "lacks": [CORPUS / "edge/shapes.yaml"],
    }.items():
        (tmp_path / workspace).mkdir()
        for file in files:
            shutil.copyfile(file, tmp_path / workspace / file.name)
    with specgate("--manifests", tmp_path) as server:
        has, lacks = (f"{server.url}/clusters/root:{workspace}/openapi" for workspace in ("has", "lacks"))
        hashes, etag = fetch(f"{has}/v3").json()["paths"], fetch(f"{lacks}/v2").headers["etag"]
        assert field not in fetch(f"{has}/v2").body
        shutil.copyfile(after, tmp_path / "has" / before.name)
        written = time.monotonic()
        eventually(lambda: field in fetch(f"{has}/v2").body and field in fetch(f"{has}/v3/{key}").body)
        print(f"shown after {(time.monotonic() - written) * 1000:.0f} ms")
        assert [moved for moved, link in fetch(f"{has}/v3").json()["paths"].items() if link != hashes[moved]] == [key]
        assert fetch(f"{lacks}/v2").headers["etag"] == etag
