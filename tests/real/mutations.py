"""Seeded changes to CRDs and objects, some of which the server refuses."""

import copy
import functools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from manifests import crds_in

ODD_VALUES: list[Any] = [
    None,
    "",
    "x",
    "Not Valid!",
    "a" * 300,
    "v1",
    ".spec.a",
    -1,
    0,
    1.5,
    2**40,
    True,
    False,
    [],
    {},
    ["x"],
]
# For objects, also values that fit the formats and ranges of some fields and not those of others.
ODD_FIELD_VALUES: list[Any] = [*ODD_VALUES, "192.0.2.1", "30s", "2Mi", 1, 65536]
KEYWORDS: dict[str, list[Any]] = {
    "type": ["object", "array", "string", "integer", "null"],
    "default": ["x", 1, {}, [], {"nope": 1}, [1, 1]],
    "nullable": [True],
    "enum": [["x"], [1]],
    "pattern": ["^a", "(?=a)", "a{2000}", "\\pN", "[z-a]"],
    "format": ["uuid", "whatever"],
    "maxLength": [0, -1, 1.5],
    "minimum": [100.5],
    "required": [["nope"]],
    "uniqueItems": [True, False],
    "items": [{"type": "string"}, [{"type": "string"}], [], {}],
    "properties": [{"a": {"type": "string"}}, {"metadata": {"type": "string"}}, {}],
    "additionalProperties": [True, False, {"type": "string"}, {"type": "string", "typo": 1}],
    "oneOf": [[{"required": ["a"]}], [{"type": "string"}], [{"properties": {"nope": {}}}], [{"nullable": False}]],
    "anyOf": [[{"type": "integer"}, {"type": "string"}], [{"description": "a"}]],
    "not": [{}, {"default": 1}, {"items": {}}],
    "$ref": ["#/a", ""],
    "id": ["a", ""],
    "definitions": [{}, {"a": {}}],
    "descripton": ["a"],
    "x-kubernetes-list-type": ["set", "map", "atomic", "list"],
    "x-kubernetes-list-map-keys": [["name"], ["name", "name"]],
    "x-kubernetes-map-type": ["atomic", "granular"],
    "x-kubernetes-int-or-string": [True],
    "x-kubernetes-embedded-resource": [True],
    "x-kubernetes-preserve-unknown-fields": [True, False],
    "x-kubernetes-validations": [
        [{"rule": "self =="}],
        [{"rule": "true", "message": "a\nb"}],
        [{"rule": "self == oldSelf"}],
        [{"rule": "false"}],
        [{"rule": "true", "optionalOldSelf": True}],
        [{"rule": "true", "fieldPath": ".name"}],
        [{"rule": "true", "reason": "Nope"}],
        [{"rule": "true", "messageExpression": "nope()"}],
    ],
}
SERVICE = {"name": "a", "namespace": "b", "path": "/convert", "port": 443}
OF_A_VERSION: dict[str, list[Any]] = {
    "deprecationWarning": ["old", "a\nb"],
    "selectableFields": [[{"jsonPath": path}] for path in (".spec", ".kind", ".metadata.name", ".spec.nope", "spec")],
    "subresources": [{"status": {}}, {"scale": {"specReplicasPath": ".spec.a", "statusReplicasPath": ".status.a"}}],
}
CONVERSIONS = [
    {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": config}}
    for config in ({"service": SERVICE}, {"url": "https://127.0.0.1/a"})
]


@functools.cache
def corpus_crds(corpus: Path) -> list[Any]:
    return crds_in(corpus / "crds", corpus / "edge")


def nodes(value: Any) -> Iterator[Any]:
    """Every map in a value."""
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from nodes(child)


def schemas(schema: Any) -> Iterator[Any]:
    yield schema
    children = [*schema.get("properties", {}).values(), schema.get("items"), schema.get("additionalProperties")]
    for child in children:
        if isinstance(child, dict):
            yield from schemas(child)


def places(value: Any) -> Iterator[tuple[Any, Any]]:
    """Every container and key, down to the schemas."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        if key not in ("openAPIV3Schema", "properties"):
            yield from places(value[key])


def mutated(definition: Any, chance: random.Random) -> Any:
    definition = copy.deepcopy(definition)
    spec = definition["spec"]
    version = chance.choice(spec["versions"])
    root = version["schema"].get("openAPIV3Schema", version["schema"])
    schema = chance.choice(list(schemas(root))) if chance.random() < 0.85 else root
    move = chance.randrange(10)
    if move < 4:
        keyword = chance.choice(list(KEYWORDS))
        schema[keyword] = chance.choice(KEYWORDS[keyword])
        return definition
    if move == 4:
        field = chance.choice(list(OF_A_VERSION))
        version[field] = copy.deepcopy(chance.choice(OF_A_VERSION[field]))
        return definition
    if move == 5:
        spec["conversion"] = copy.deepcopy(chance.choice(CONVERSIONS))
    parts = {5: [spec.get("conversion")], 6: [spec], 7: [spec, spec, definition["metadata"]]}.get(move, [schema])
    candidates: list[tuple[Any, Any]] = [*places(chance.choice(parts))] or [(spec, "scope")]
    container, key = chance.choice(candidates)
    if chance.random() < 0.25:
        del container[key]
    elif isinstance(container, list) and chance.random() < 0.5:
        container.append(container[key])
    else:
        container[key] = chance.choice(ODD_VALUES)
    return definition


def change_field(parent: Any, key: Any, change: str, chance: random.Random) -> None:
    if change == "replace":
        parent[key] = chance.choice(ODD_FIELD_VALUES)
    elif change == "remove":
        del parent[key]
    elif isinstance(parent, list):
        parent.append(parent[key])
    else:
        parent[key + "x"] = parent.pop(key)


def mutated_object(original: Any, chance: random.Random) -> Any:
    """A copy with one change to its name or its spec: a part is replaced, left out, repeated or misspelt."""
    changed = copy.deepcopy(original)
    names: list[tuple[Any, Any]] = [
        (changed["metadata"], key) for key in ("name", "generateName") if key in changed["metadata"]
    ]
    parent, key = chance.choice([*places(changed.get("spec")), *names])
    (change,) = chance.choices(["replace", "remove", "add"], weights=[3, 1, 1])
    change_field(parent, key, change, chance)
    return changed


def mistyped(value: Any, others: list[Any], chance: random.Random) -> Any:
    """A value of the same type, as a person might get it wrong."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return chance.choice([-value, value - 1, value + 1, value * 100, value * 10_000, 0])
    other = chance.choice([other for other in others if isinstance(other, str)])
    edits = [value.upper(), value.lower(), value[:-1], value + ".", "9" + value, value + "_x", value * 6, " " + value]
    return chance.choice([*edits, other, ""])


def mutated_built_in(original: Any, chance: random.Random) -> Any:
    """A copy with one change anywhere but in its type and status. Half of the changes keep the value's type."""
    changed = copy.deepcopy(original)
    own = [key for key in changed if key not in ("apiVersion", "kind", "metadata", "status")]
    given = [key for key in ("name", "labels", "annotations", "finalizers") if key in changed["metadata"]]
    tops: list[tuple[Any, Any]] = [*((changed, key) for key in own), *((changed["metadata"], key) for key in given)]
    everywhere = [*tops, *(place for parent, key in tops for place in places(parent[key]))]
    leaves = [(parent, key) for parent, key in everywhere if isinstance(parent[key], str | int)]
    (change,) = chance.choices(["mistype", "replace", "remove", "add"], weights=[5, 2, 2, 1])
    parent, key = chance.choice(leaves if change == "mistype" else everywhere)
    if change == "mistype":
        parent[key] = mistyped(parent[key], [parent[key] for parent, key in leaves], chance)
    else:
        change_field(parent, key, change, chance)
    return changed
