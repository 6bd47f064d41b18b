"""Bundles and JSON Schemas, under the real validators."""

import itertools
import json
import os

import pytest
import yaml

from harness import BINARY, CORPUS, PROJECT, connect, fetch, run, specgate
from samples import crd, gadget, machine, sample, with_field
from verdicts import LAYOUT

QUIET = {**os.environ, "REDOCLY_TELEMETRY": "off", "REDOCLY_SUPPRESS_UPDATE_NOTICE": "true"}


def test_the_bundle_of_the_whole_corpus_is_valid(as_crds, tmp_path):
    (file := tmp_path / "api.json").write_bytes(fetch(f"{as_crds.url}/openapi/bundle").body)
    assert "OK" in run("openapi-spec-validator", file)
    run("redocly", "lint", "--format=summary", file, env=QUIET)
    bundle = json.loads(file.read_text())
    assert max(map(len, bundle["components"]["schemas"])) <= 80
    assert yaml.load(fetch(f"{as_crds.url}/openapi/bundle?format=yaml").body, yaml.CSafeLoader) == bundle


def test_a_bundle_of_a_clusters_own_built_ins_is_valid(mirrored, tmp_path):
    (file := tmp_path / "api.json").write_bytes(
        fetch(f"{mirrored.url}/openapi/bundle?group=apps,core&patch=json", "admin").body
    )
    assert "OK" in run("openapi-spec-validator", file)
    run("redocly", "lint", "--format=summary", file, PROJECT / "openapi/kcp-bundle.json", env=QUIET)


def test_thousands_of_filters_compile_each_kind_once_and_evict_nothing_that_v2_and_v3_need(tmp_path):
    kinds = [f"Kind{number}" for number in range(11)]
    (tmp_path / "crds.json").write_text("".join(json.dumps(crd(kind, with_field("a"))) for kind in kinds))
    with specgate("--manifests", tmp_path, "--cache-size=8MiB") as server:
        via = connect(server.url)

        def builds_for_stock_documents():
            for path in ("v2", "v3", "v3/apis/probe.example.com/v1", "v3/api/v1"):
                assert fetch(f"{server.url}/openapi/{path}", via=via).status == 200
            return [server.metric(f'cache_builds_total{{cache="{cache}"}}') for cache in ("fragments", "summaries")]

        before = builds_for_stock_documents()
        for subset in itertools.chain.from_iterable(itertools.combinations(kinds, size) for size in range(1, 12)):
            assert fetch(f"{server.url}/openapi/bundle?kind={','.join(subset)}", via=via).status == 200
        assert server.metric('cache_builds_total{cache="bundles"}') == len(kinds) * 3 + 2
        assert builds_for_stock_documents() == before


CONFIG_MAP = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "a", "creationTimestamp": None},
    "data": {"a": "b"},
}
TEMPLATE = {"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"a": "b"}}}
VALID = [
    CONFIG_MAP,
    machine("a"),
    gadget(
        "a", maybe=None, port=80, open={"more": 1}, anything=[None], labels=None, template=TEMPLATE, source={"git": "a"}
    ),
    gadget("a", port="http", source=None, ratio=0.75),
    sample("v1", "ResourceQuota", "a", hard={"cpu": 1, "memory": "1Gi"}),
    sample("shapes.example.com/v2alpha1", "Blob", "a", whatever=1),
]
INVALID = [
    CONFIG_MAP | {"dta": {}},
    CONFIG_MAP | {"metadata": {"name": "a", "lables": {}}},
    sample("infrastructure.cluster.x-k8s.io/v1beta2", "AWSMachine", "a", instanceType="t3.small", instanceTyp="x"),
    gadget("a", ports=[{"name": "a", "appProtocl": "x"}]),
    gadget("a", port=True),
    gadget("a", ratio=0.5),
    gadget("a", source={"git": "a", "image": "b"}),
]


def kubeconform(location, manifest, **options):
    return run(
        "kubeconform", "-strict", "-summary", f"-schema-location={location}", input=json.dumps(manifest), **options
    )


@pytest.mark.parametrize("source", ["as_crds", "mirrored"])
def test_kubeconform_agrees_with_the_real_server(source, kube, request, tmp_path):
    with specgate("--kubeconfig", kube.kubeconfig, "--auth=none") as live:
        server = live if source == "mirrored" else request.getfixturevalue(source)
        location = f"{server.url}/clusters/root/openapi/jsonschema/{LAYOUT}"
        for manifest in VALID + INVALID:
            verdict = run(
                "kubectl",
                f"--kubeconfig={kube.kubeconfig}",
                f"--cache-dir={tmp_path}",
                "create",
                "--dry-run=server",
                "-f=-",
                input=json.dumps(manifest),
                check=False,
            )
            assert ("created" in verdict) == (manifest in VALID), verdict
            assert ("Valid: 1" if manifest in VALID else "Invalid: 1") in kubeconform(
                location, manifest, check=False
            ), manifest
        wrong_kind = kubeconform(
            location.replace("{{.ResourceKind}}", "configmap"), CONFIG_MAP | {"kind": "Secret"}, check=False
        )
        assert "Invalid: 1" in wrong_kind
        assert "Invalid: 0, Errors: 0" in run(
            "kubeconform", "-summary", f"-schema-location={location}", CORPUS / "crds/cert-manager", CORPUS / "edge"
        )


def test_kubeconform_reads_exported_schemas(tmp_path):
    run(BINARY, "export", CORPUS / "edge", "--document=jsonschema", "--out", tmp_path)
    for manifest in (CONFIG_MAP, gadget("a")):
        assert "Valid: 1" in kubeconform(f"{tmp_path}/jsonschema/{LAYOUT}", manifest)


def test_a_crds_constraints_on_the_name_are_kept(tmp_path):
    definition = crd("Named", with_field("metadata", with_field("name", {"type": "string", "maxLength": 3})))
    run(BINARY, "export", "-", "--document=jsonschema", "--kind=Named", "--out", tmp_path, input=json.dumps(definition))
    for name, said in [("abc", "Valid: 1"), ("abcd", "Invalid: 1")]:
        named = json.dumps({"apiVersion": "probe.example.com/v1", "kind": "Named", "metadata": {"name": name}})
        schemas = f"-schema-location={tmp_path}/jsonschema/{LAYOUT}"
        assert said in run("kubeconform", "-summary", schemas, input=named, check=False)
