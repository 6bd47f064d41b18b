"""What specgate publishes, held against a real kube-apiserver and against kcp's own definitions."""

import json

import pytest
import yaml

from conftest import ALL_CRDS
from harness import BINARY, CORPUS, eventually, fetch, kinds_in, run, specgate, write_kubeconfig
from parity import Server, assert_same_built_ins, assert_same_custom_apis, differences, without
from samples import CRDS, crd, with_field
from verdicts import RELEASE

STRING, OPEN = {"type": "string"}, {"x-kubernetes-preserve-unknown-fields": True}
EITHER, EMBEDDED = {"x-kubernetes-int-or-string": True}, {"type": "object", "x-kubernetes-embedded-resource": True}
BOTH_TYPES = {"anyOf": [{"type": "integer"}, {"type": "string"}]}
# Some are valid and some are not: the real server says which.
PROBES = [
    EITHER,
    {**EITHER, "allOf": [BOTH_TYPES, {"pattern": "a"}]},
    {**EITHER, "anyOf": [{"minimum": 1}, {"pattern": "a"}], "nullable": True},
    {**EMBEDDED, **OPEN},
    {**EMBEDDED, **OPEN, "required": ["apiVersion"], "properties": {"metadata": with_field("name")}},
    {**EMBEDDED, "nullable": True, "properties": {"a": STRING}},
    {"type": "array", "items": {**EMBEDDED, "properties": {"kind": {**STRING, "enum": ["A"]}}}},
    {"type": "array", "nullable": True, "items": STRING, "default": ["a"]},
    {"type": "array", **OPEN, "items": with_field("a")},
    {"type": "object", "required": ["a"], "additionalProperties": {**STRING, "nullable": True}},
    {"type": "object", "additionalProperties": True},
    {"type": "object", "additionalProperties": False},
    {"type": "object", "properties": {}, "required": [], "minProperties": 0, "x-unknown": 1},
    {"type": "object", "properties": {"$ref": STRING, "type": STRING}, "default": {"type": "x"}},
    {"type": "integer", "minimum": -(2**63), "maximum": 2**63 - 1, "multipleOf": 2.0, "enum": [2, 4]},
    {"type": "number", "minimum": 1e-9, "maximum": 1e30, "default": 1.5},
    {**STRING, "title": "t", "format": "mine", "example": "e", "externalDocs": {"url": "https://example.com"}},
    {**STRING, "enum": ["\u2028", "\x7f", "\U0001f600", "a: b", ""], "not": {"pattern": "b"}},
    {**STRING, "x-kubernetes-validations": [{"rule": "true", "message": "", "reason": "FieldValueForbidden"}]},
    {**with_field("a"), "anyOf": [{"properties": {"undeclared": {"minLength": 1}}}]},
    {**STRING, "pattern": "^[\\w-.]\\pL\\Q(\\E[[:alpha:]]{,\\z"},
    {**STRING, "pattern": "(?=a)"},
    {**STRING, "pattern": "(a)\\1"},
    {**STRING, "oneOf": [{"description": "d"}]},
    {**STRING, **BOTH_TYPES},
    {**EITHER, **OPEN},
    {"type": "array"},
    {"type": "null"},
    {"description": "untyped"},
    EMBEDDED,
]


def test_crds_are_published_as_kube_apiserver_publishes_them(kube, as_crds):
    servers = Server(kube.url, "admin"), Server(f"{as_crds.url}/clusters/root")
    assert_same_custom_apis(*servers, *ALL_CRDS)
    assert_same_built_ins(*servers)


def test_bound_schemas_are_too(kube, bound):
    assert_same_custom_apis(Server(kube.url, "admin"), Server(bound), *ALL_CRDS)


@pytest.mark.parametrize(
    ("old", "new", "parts"),
    [
        ("first words", "other words", ["v2 > kinds", "v3 > apis/probe.example.com/v1 > kinds"]),
        ("Namespaced", "Cluster", ["v2 > paths", "v3 > apis/probe.example.com/v1 > paths", "resources", "aggregated"]),
        ('"name": "v1"', '"name": "v2"', ["groups"]),
    ],
)
def test_the_comparison_notices_a_changed_crd(old, new, parts, tmp_path):
    manifest = json.dumps(crd("Probe", with_field("description", {**STRING, "description": "first words"})))
    for workspace, text in [("before", manifest), ("after", manifest.replace(old, new))]:
        (tmp_path / workspace).mkdir()
        (tmp_path / workspace / "crd.yaml").write_text(text)
    with specgate("--manifests", tmp_path) as server:
        servers = [Server(f"{server.url}/clusters/root:{workspace}") for workspace in ("before", "after")]
        with pytest.raises(AssertionError, match=r"^\d+ differences"):
            assert_same_custom_apis(*servers, tmp_path)
        found = list(differences(*(one.custom_apis({"probe.example.com"}) for one in servers)))
    assert [part for part in parts if not any(line.startswith(f" > {part}") for line in found)] == []


def test_the_comparison_notices_a_changed_or_missing_built_in(tmp_path):
    secret, path = "io.k8s.api.core.v1.Secret", "/api/v1/secrets"
    with specgate("--manifests", tmp_path) as server:
        for change in (
            lambda v2: v2["definitions"].pop(secret),
            lambda v2: v2["definitions"][secret]["properties"].pop("data"),
            lambda v2: v2["paths"][path]["get"].update(operationId="other"),
        ):
            change((changed := Server(server.url)).v2)
            with pytest.raises(AssertionError, match=r"^1 differences"):
                assert_same_built_ins(Server(server.url), changed)


def test_protobuf_decodes_to_the_json_and_kubectls_models_load(bound, tmp_path):
    assert "v3 documents" in run("goclient", "documents", write_kubeconfig(tmp_path, bound))


def test_unusual_schemas_are_refused_or_published_as_the_real_server_does(kube, tmp_path):
    (accepted := tmp_path / "accepted").mkdir()
    for number, probe in enumerate(PROBES):
        manifest = crd(f"Probe{number}", {**with_field("a", probe), "required": ["a"]})
        (file := tmp_path / f"{number}.yaml").write_text(
            json.dumps(manifest, ensure_ascii=False).replace("\x7f", "\\u007f").replace("\u2028", "\\u2028")
        )
        as_kubectl = fetch(f"{kube.url}{CRDS}?fieldValidation=Strict&dryRun=All", "admin", "POST", manifest)
        report = run(BINARY, "check", f"--kubernetes-version={RELEASE}", file, check=False)
        assert report.startswith("0 problems") == (as_kubectl.status == 201), (probe, report)
        if fetch(kube.url + CRDS, "admin", "POST", manifest).status == 201:
            file.rename(accepted / file.name)
    assert 15 < len(list(accepted.iterdir())) < len(PROBES) - 5
    kube.await_crds()
    with specgate("--manifests", accepted, f"--kubernetes-version={RELEASE}") as server:
        assert_same_custom_apis(Server(kube.url, "admin"), Server(server.url), accepted)
        run("goclient", "documents", write_kubeconfig(tmp_path, server.url))
    kube.delete_crds(*(json.loads(file.read_text())["metadata"]["name"] for file in accepted.iterdir()))
    eventually(lambda: b"probe.example.com" not in fetch(f"{kube.url}/openapi/v3", "admin").body)


def test_built_in_enums_operations_and_discovery_are_those_of_kubernetes(kube, as_crds):
    for group in [
        "api/v1",
        *(key for key in fetch(f"{as_crds.url}/openapi/v3").json()["paths"] if key.endswith(".k8s.io/v1")),
    ]:
        if "gateway" in group:
            continue
        ours, real = (fetch(f"{root}/openapi/v3/{group}", "admin").json() for root in (as_crds.url, kube.url))
        for path, item in ours["paths"].items():
            assert without(item, "description") == without(real["paths"][path], "description"), path
        ours, real = (fetch(f"{root}/{group}", "admin").json()["resources"] for root in (as_crds.url, kube.url))
        assert [resource for resource in ours if resource not in real] == []
    ours, real = (fetch(f"{root}/openapi/v2", "admin").json()["definitions"] for root in (as_crds.url, kube.url))
    ignored = ("description", "x-kubernetes-group-version-kind")
    assert [
        name
        for name in ours
        if name.startswith("io.k8s.") and without(ours[name], *ignored) != without(real[name], *ignored)
    ] == []


def shape(schema):
    """Fields, types and `required`, and the constraints that generated clients carry."""
    kept = {
        key: schema[key] for key in ("type", "enum", "format", "pattern", "x-kubernetes-list-type") if key in schema
    }
    inner = {key: shape(schema[key]) for key in ("items", "additionalProperties") if key in schema}
    fields = {name: shape(field) for name, field in schema.get("properties", {}).items()}
    return {**kept, **inner, "fields": fields, "required": sorted(schema.get("required", []))}


KCP_KINDS = [
    "Workspace",
    "WorkspaceType",
    "LogicalCluster",
    "Shard",
    "APIExport",
    "APIBinding",
    "APIResourceSchema",
    "APIExportEndpointSlice",
    "APIConversion",
    "Partition",
    "PartitionSet",
    "CachedResource",
    "CachedResourceEndpointSlice",
    "WorkspaceAuthenticationConfiguration",
]


@pytest.mark.parametrize("kind", KCP_KINDS)
def test_the_embedded_kcp_types_have_kcps_fields_types_and_names(as_crds, kind):
    (file,) = (CORPUS / "kcp/v0.32.3/crds").glob(f"*_{kind.lower()}s.yaml")
    spec = yaml.safe_load(file.read_text())["spec"]
    for version in spec["versions"]:
        root = f"apis/{spec['group']}/{version['name']}"
        published = kinds_in(fetch(f"{as_crds.url}/openapi/v3/{root}").json())[spec["group"], version["name"], kind]
        ours, real = shape(published), shape(version["schema"]["openAPIV3Schema"])
        del ours["fields"]["metadata"], real["fields"]["metadata"]
        assert ours == real
        resources = {entry["name"]: entry for entry in fetch(f"{as_crds.url}/{root}").json()["resources"]}
        names = spec["names"]
        assert all(
            resources[names["plural"]].get(key) == names.get(key) for key in ("kind", "shortNames", "categories")
        )
        assert (f"{names['plural']}/status" in resources) == ("status" in version.get("subresources", {}))
