"""`crds`, `kustomize` and `all.json`, with the tools that they are for."""

import json
import os

import pytest
import yaml

from editor import diagnostics
from harness import BINARY, CORPUS, Kube, eventually, fetch, kinds_in, run, specgate
from replay import Replay
from samples import CRDS, crd, gadget, sample, with_field


def served(workspace, path, token=None):
    answer = fetch(f"{workspace}/openapi/{path}", token)
    assert answer.status == 200, answer.body
    return answer.body


def documents(stream):
    return {each["metadata"]["name"]: each for each in yaml.load_all(stream, yaml.CSafeLoader)}


def test_a_real_server_takes_the_crds_of_the_bound_corpus_and_publishes_the_same(bound, kube, tmp_path):
    (file := tmp_path / "crds.yaml").write_bytes(served(bound, "crds"))
    index = json.loads(served(bound, "v3"))["paths"]
    originals = {each["metadata"]["name"]: each for each in fetch(kube.url + CRDS, "admin").json()["items"]}
    with Kube(tmp_path / "kube") as fresh:
        fresh.install(file)
        copies = {each["metadata"]["name"]: each for each in fetch(fresh.url + CRDS, "admin").json()["items"]}
        assert originals.keys() <= copies.keys()
        # kcp's own are the embedded ones, which the corpus's cannot replace by a binding.
        groups = {each["spec"]["group"] for each in originals.values() if not each["spec"]["group"].endswith("kcp.io")}
        compared = [key for key in index if key.count("/") == 2 and key.split("/")[1] in groups]
        assert len(compared) > 10
        for key in compared:
            published = [kinds_in(json.loads(served(server.url, f"v3/{key}", "admin"))) for server in (kube, fresh)]
            assert {kind: body for kind, body in published[0].items() if kind[0] in groups} == {
                kind: body for kind, body in published[1].items() if kind[0] in groups
            }, key
    for copy in documents(file.read_text()).values():
        assert set(copy["metadata"].get("annotations", {})) <= {"api-approved.kubernetes.io"}
        assert "conversion" not in copy["spec"]


def test_every_source_gives_crds_that_a_real_server_takes(kube, as_crds, mirrored):
    query = "crds?group=shapes.example.com,gateway.networking.k8s.io"
    of_files = documents(served(as_crds.url, query))
    assert documents(served(mirrored.url, query, "admin")) == of_files
    with Replay("v0.32.3") as kcp, specgate("--upstream", kcp.front) as on_demand:
        recovered = documents(served(f"{on_demand.url}/clusters/root:beta", "crds", "user-2-token"))
    assert {"gadgets.shapes.example.com", "orders.acme.cert-manager.io", "apibindings.apis.kcp.io"} <= recovered.keys()
    for copy in recovered.values():
        copy["spec"]["group"] = f"copy.{copy['spec']['group']}"
        copy["metadata"]["name"] = f"{copy['spec']['names']['plural']}.{copy['spec']['group']}"
        fetch(f"{kube.url}{CRDS}?dryRun=All&fieldValidation=Strict", "admin", "POST", copy).json()


def test_cdk8s_imports_the_crds(bound, tmp_path):
    (tmp_path / "crds.yaml").write_bytes(served(bound, "crds"))
    options = ["--language=typescript", "--no-check-upgrade", "--no-save"]
    run("cdk8s", "import", "crds.yaml", *options, cwd=tmp_path, env=os.environ | {"CDK8S_CHECK_UPGRADE": "false"})
    assert "class Certificate extends ApiObject" in (tmp_path / "imports/cert-manager.io.ts").read_text()
    assert "class GadgetV1Beta1 extends ApiObject" in (tmp_path / "imports/shapes.example.com.ts").read_text()


def patched(folder, schema, resource, patch):
    (folder / "schema.json").write_bytes(schema)
    (folder / "resource.json").write_text(json.dumps(resource))
    kustomization = {
        "openapi": {"path": "schema.json"},
        "resources": ["resource.json"],
        "patches": [{"patch": json.dumps(resource | {"spec": patch})}],
    }
    (folder / "kustomization.yaml").write_text(json.dumps(kustomization))
    return yaml.safe_load(run("kustomize", "build", folder))["spec"]


def test_kustomize_keeps_the_listener_that_a_patch_does_not_name(bound, tmp_path):
    listeners = [{"name": name, "port": 80, "protocol": "HTTP"} for name in ("one", "two")]
    gateway = sample("gateway.networking.k8s.io/v1", "Gateway", "a", gatewayClassName="a", listeners=listeners)
    for document, expected in [("v2", {"two": 81}), ("kustomize", {"one": 80, "two": 81})]:
        spec = patched(tmp_path, served(bound, document), gateway, {"listeners": [{"name": "two", "port": 81}]})
        assert {listener["name"]: listener["port"] for listener in spec["listeners"]} == expected


def test_kustomize_merges_by_several_keys_in_sets_below_what_v2_hides_and_in_built_in_kinds(tmp_path):
    item = {"type": "object", "required": ["a", "b"], "properties": {name: {"type": "string"} for name in "abc"}}
    pairs = {"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["a", "b"]}
    words = {"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"}
    spec = {
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": True,
        "properties": {"pairs": pairs, "words": words},
    }
    definition = json.dumps(crd("Probe", with_field("spec", spec)))
    schema = run(BINARY, "export", "-", "--builtins=kubernetes", "--document=kustomize", input=definition).encode()
    probe = sample("probe.example.com/v1", "Probe", "a", pairs=[{"a": "x", "b": b} for b in "yz"], words=["one"])
    merged = patched(tmp_path, schema, probe, {"pairs": [{"a": "x", "b": "z", "c": "new"}], "words": ["two"]})
    assert {pair["b"]: pair.get("c") for pair in merged["pairs"]} == {"y": None, "z": "new"}
    assert sorted(merged["words"]) == ["one", "two"]
    pod = sample("v1", "Pod", "a", containers=[{"name": "one"}, {"name": "two"}])
    assert len(patched(tmp_path, schema, pod, {"containers": [{"name": "two", "image": "a"}]})["containers"]) == 2


def test_an_editor_marks_what_is_misspelt_in_each_document_of_a_file(bound):
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}
    good = [gadget("a"), config_map]
    bad = [gadget("a", replicsa=1), config_map | {"dta": {}}, config_map | {"kind": "ConfigMpa"}]
    for objects, expected in [(good, []), (bad, ["replicsa", "dta", "ConfigMpa"])]:
        text = yaml.safe_dump_all(objects)
        marked = [text.splitlines()[line] for line in diagnostics(f"{bound}/openapi/jsonschema/all.json", text)]
        assert len(marked) == len(expected) and all(word in line for word, line in zip(expected, marked, strict=True))


def test_all_json_judges_as_each_kinds_own_schema_does(tmp_path):
    run(BINARY, "export", CORPUS / "crds/gateway-api", CORPUS / "edge", "--document=jsonschema", "--out", tmp_path)
    objects = [
        gadget("a"),
        gadget("a", port=True),
        gadget("Not a name"),
        sample("v1", "ResourceQuota", "a", hard={"a": "1x"}),
    ]
    location = f"-schema-location={tmp_path}/jsonschema/all.json"
    summary = run("kubeconform", "-summary", location, input=yaml.safe_dump_all(objects), check=False)
    assert "Valid: 1, Invalid: 3, Errors: 0" in summary


@pytest.mark.parametrize("scope", ["Cluster", "Namespaced"])
def test_a_kind_in_lower_case_has_the_real_servers_operation_ids(kube, scope):
    definition = crd("my-thing", with_field("a"), group=f"{scope.lower()}.example.com")
    definition["spec"]["scope"] = scope
    definition["spec"]["versions"][0]["subresources"] = {"status": {}}
    key = f"v3/apis/{definition['spec']['group']}/v1"

    def ids(document):
        items = [item for path, item in json.loads(document)["paths"].items() if "my-things" in path]
        return sorted(each["operationId"] for item in items for each in item.values() if isinstance(each, dict))

    fetch(kube.url + CRDS, "admin", "POST", definition).json()
    try:
        theirs = eventually(
            lambda: fetch(f"{kube.url}/openapi/{key}", "admin").status == 200 and served(kube.url, key, "admin")
        )
        assert ids(run(BINARY, "export", "-", input=json.dumps(definition))) == ids(theirs) != []
    finally:
        kube.delete_crds(definition["metadata"]["name"])
        eventually(lambda: b"my-things" not in served(kube.url, "v2", "admin"))
