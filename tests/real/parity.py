"""Compares the OpenAPI and discovery that specgate publishes with those of a real server.

Both are first brought into a form without the differences that are allowed: the order of parameters and verbs, the
names of shared parameters, storage version hashes, and the descriptions that a server writes itself. The descriptions
that a CRD's author wrote must be equal.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from harness import AGGREGATED, GVK, fetch
from manifests import crds_in
from mutations import nodes

ADDED_BY_THE_SERVER = ("apiVersion", "kind", "metadata")
# kcp serves v1 of these, so specgate must define them.
REQUIRED_BUILT_INS = {
    "CertificateSigningRequest",
    "ClusterRole",
    "ClusterRoleBinding",
    "ConfigMap",
    "CustomResourceDefinition",
    "Event",
    "Lease",
    "MutatingWebhookConfiguration",
    "Namespace",
    "ResourceQuota",
    "Role",
    "RoleBinding",
    "Secret",
    "SelfSubjectAccessReview",
    "ServiceAccount",
    "SubjectAccessReview",
    "TokenReview",
    "ValidatingAdmissionPolicy",
    "ValidatingWebhookConfiguration",
}


def without(node: Any, *keys: str) -> Any:
    """A copy without these keywords. A field of the same name has a schema as its value, and stays."""
    if isinstance(node, dict):
        return {key: without(value, *keys) for key, value in node.items() if key not in keys or isinstance(value, dict)}
    return [without(value, *keys) for value in node] if isinstance(node, list) else node


def target(document: Any, reference: str) -> Any:
    """What a `$ref` points to, or None."""
    try:
        for step in reference.removeprefix("#/").split("/"):
            document = document[step]
    except (KeyError, TypeError):
        return None
    return document


def comparable_path(document: Any, item: Any) -> Any:
    item = without(item, "description")
    for owner in (item, *item.values()):
        if isinstance(owner, dict) and "parameters" in owner:
            inlined = [target(document, one["$ref"]) if "$ref" in one else one for one in owner["parameters"]]
            owner["parameters"] = {f"{one['name']} in {one['in']}": without(one, "description") for one in inlined}
    return item


def comparable_kind(schema: Any) -> Any:
    if "ListMeta" in str(schema.get("properties", {}).get("metadata")):
        return without(schema, "description")
    schema = without(schema)
    embedded = [node for node in nodes(schema) if node.get("x-kubernetes-embedded-resource") is True]
    for resource in (schema, *embedded):
        fields = resource.get("properties", {})
        fields |= {name: without(fields[name], "description") for name in fields if name in ADDED_BY_THE_SERVER}
    return schema


def comparable_document(document: Any, groups: set[str]) -> dict[str, Any]:
    """The paths and kinds of these groups, from a v2 or v3 document."""
    schemas = document.get("definitions") or document["components"]["schemas"]
    references = {node["$ref"] for node in nodes(document) if isinstance(node.get("$ref"), str)}
    resource_paths = re.compile(f"/apis/({'|'.join(map(re.escape, groups))})/[^/]+/[^/]")
    return {
        "broken references": sorted(one for one in references if target(document, one) is None),
        "paths": {
            path: comparable_path(document, item)
            for path, item in document["paths"].items()
            if resource_paths.match(path)
        },
        "kinds": {
            name: comparable_kind(schema)
            for name, schema in schemas.items()
            if groups & {gvk["group"] for gvk in schema.get(GVK, [])}
        },
    }


def comparable_resources(resources: list[Any], name_field: str) -> dict[str, Any]:
    return {one[name_field]: without(one, "storageVersionHash") | {"verbs": sorted(one["verbs"])} for one in resources}


@dataclass
class Server:
    url: str
    token: str | None = None

    def get(self, path: str, accept: str = "application/json") -> Any:
        return fetch(f"{self.url}/{path}", self.token, Accept=accept).json()

    @cached_property
    def v2(self) -> Any:
        return self.get("openapi/v2")

    def custom_apis(self, groups: set[str]) -> dict[str, Any]:
        indexed = (key.split("/") for key in self.get("openapi/v3")["paths"])
        versions = ["/".join(key) for key in indexed if len(key) == 3 and key[0] == "apis" and key[1] in groups]
        aggregated = {group["metadata"]["name"]: group for group in self.get("apis", AGGREGATED)["items"]}
        return {
            "v2": comparable_document(self.v2, groups),
            "v3": {key: comparable_document(self.get(f"openapi/v3/{key}"), groups) for key in versions},
            "groups": {group["name"]: group for group in self.get("apis")["groups"] if group["name"] in groups},
            "resources": {key: comparable_resources(self.get(key)["resources"], "name") for key in versions},
            # A list, because the order of the versions tells clients which to prefer.
            "aggregated": {
                name: [
                    {version["version"]: comparable_resources(version.get("resources", []), "resource")}
                    for version in aggregated[name]["versions"]
                ]
                for name in groups & aggregated.keys()
            },
        }

    def built_ins(self) -> dict[str, Any]:
        """The definitions and operations of Kubernetes' own groups in v2, without descriptions and enums."""
        found = {}
        for name, schema in self.v2["definitions"].items():
            if name.startswith("io.k8s."):
                # A type such as DeleteOptions lists every group that its server has.
                varying = [GVK] if schema.get(GVK, [])[1:] else []
                found[name] = without(schema, "description", "enum", *varying)
        for path, item in self.v2["paths"].items():
            for method, operation in item.items():
                if GVK in operation and re.fullmatch(r"(.*\.k8s\.io)?", operation[GVK]["group"]):
                    found[f"{method} {path}"] = {
                        "id": operation.get("operationId"),
                        "action": operation.get("x-kubernetes-action"),
                        "kind": operation[GVK],
                        "consumes": sorted(operation.get("consumes", [])),
                    }
        return found


def differences(real: Any, ours: Any, path: str = "") -> Iterator[str]:
    if isinstance(real, list) and isinstance(ours, list) and len(real) == len(ours):
        real, ours = dict(enumerate(real)), dict(enumerate(ours))
    if isinstance(real, dict) and isinstance(ours, dict):
        for key in real | ours:
            if key not in real or key not in ours:
                yield f"{path} > {key}: only {'the real server' if key in real else 'specgate'} has it"
            elif real[key] != ours[key]:
                yield from differences(real[key], ours[key], f"{path} > {key}")
    elif real != ours:
        yield f"{path}: the real server has {json.dumps(real):.150}, and specgate {json.dumps(ours):.150}"


def assert_equal(real: Any, ours: Any) -> None:
    found = list(differences(real, ours))
    assert not found, "\n".join([f"{len(found)} differences", *found[:30]])


def assert_same_custom_apis(real: Server, ours: Server, *manifests: Path) -> None:
    """Compares the groups that the CRDs in `manifests` belong to."""
    groups = {crd["spec"]["group"] for crd in crds_in(*manifests)}
    expected = real.custom_apis(groups)
    assert groups and expected["groups"].keys() == groups, "the real server does not have these groups"
    assert expected["v2"]["paths"] and expected["v2"]["kinds"] and expected["v3"] and expected["aggregated"]
    assert_equal(expected, ours.custom_apis(groups))


def assert_same_built_ins(real: Server, ours: Server) -> None:
    """specgate may leave out the built-in APIs that kcp lacks."""
    expected, published = real.built_ins(), ours.built_ins()
    required = {name for name in expected if name.rpartition(".v1.")[2] in REQUIRED_BUILT_INS}
    assert len(required) >= len(REQUIRED_BUILT_INS), "the real server does not have the built-in kinds"
    assert_equal({name: expected[name] for name in expected if name in required or name in published}, published)
