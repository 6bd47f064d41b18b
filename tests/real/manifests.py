"""Reads YAML manifests, and turns CRDs into kcp's objects."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from harness import require_corpus

# The fields that a version of a CRD and a version of an APIResourceSchema have in common.
VERSION_FIELDS = {
    "additionalPrinterColumns",
    "deprecated",
    "deprecationWarning",
    "name",
    "selectableFields",
    "served",
    "storage",
    "subresources",
}
APPROVAL = "api-approved.kubernetes.io"


class Loader(yaml.CSafeLoader):
    """To PyYAML, a lone `=` is no string."""


Loader.add_constructor("tag:yaml.org,2002:value", lambda _, __: "=")


def documents_in(*sources: Path) -> Iterator[Any]:
    """The documents of each file, and of the YAML files below each folder, in the order of their paths."""
    require_corpus(*sources)
    for source in sources:
        files = [source] if source.is_file() else sorted(source.rglob("*.yaml"))
        assert files, f"{source} has no YAML file"
        for file in files:
            yield from filter(None, yaml.load_all(file.read_text(), Loader))


def crds_in(*sources: Path) -> list[Any]:
    return [document for document in documents_in(*sources) if document["kind"] == "CustomResourceDefinition"]


def kcp_object(version: str, kind: str, name: str, **spec: object) -> dict[str, Any]:
    return {"apiVersion": f"apis.kcp.io/{version}", "kind": kind, "metadata": {"name": name}, "spec": spec}


def as_resource_schema(crd: Any) -> dict[str, Any]:
    """The APIResourceSchema `v1.<the CRD's name>`."""
    source = crd["spec"]
    schema = kcp_object("v1alpha1", "APIResourceSchema", "v1." + crd["metadata"]["name"], group=source["group"])
    spec = schema["spec"]
    spec["scope"], spec["names"], spec["versions"] = source["scope"], dict(source["names"]), []
    # Kubernetes gives these two a default, and kcp requires them.
    spec["names"].setdefault("singular", spec["names"]["kind"].lower())
    spec["names"].setdefault("listKind", spec["names"]["kind"] + "List")
    for version in source["versions"]:
        common = {field: value for field, value in version.items() if field in VERSION_FIELDS}
        spec["versions"].append(common | {"schema": version["schema"]["openAPIV3Schema"]})
    if spec["versions"][1:]:
        spec["conversion"] = {"strategy": "None"}
    if approval := (crd["metadata"].get("annotations") or {}).get(APPROVAL):
        schema["metadata"]["annotations"] = {APPROVAL: approval}
    return schema


def export_entry(schema: Any) -> dict[str, Any]:
    """How `spec.resources` of an APIExport refers to an APIResourceSchema."""
    spec = schema["spec"]
    return {"name": spec["names"]["plural"], "group": spec["group"], "schema": schema["metadata"]["name"]}


def api_binding(provider: str, export: str, **spec: object) -> dict[str, Any]:
    """An APIBinding with the name of its export."""
    return kcp_object(
        "v1alpha2", "APIBinding", export, reference={"export": {"path": provider, "name": export}}, **spec
    )
