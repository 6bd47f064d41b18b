#!/usr/bin/env python3
"""Records how a Kubernetes release's built-in kinds differ from the embedded ones. Needs Go.

    tests/real/releases.py 1.38.0

It keeps names, types and merge keys, and no descriptions.
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

# The release that k8s-openapi is built for.
EMBEDDED = "1.34.1"
TABLE = Path(__file__).parents[2] / "src/model/embedded/kubernetes/releases.json"
UNSTABLE = re.compile(r"v\d+(alpha|beta)\d+")
REFERENCE = re.compile(r'"#/components/schemas/([^"]+)"')
RESOURCE_FACTS = ("kind", "namespaced", "verbs", "shortNames", "categories", "storageVersionHash")


def download(release: str) -> Path:
    command = ["go", "mod", "download", "-json", f"k8s.io/kubernetes@v{release}"]
    return Path(json.loads(subprocess.run(command, cwd="/", stdout=subprocess.PIPE, check=True).stdout)["Dir"]) / "api"


def facts(schema: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in schema.items() if key not in ("description", "x-kubernetes-unions")}
    for key in kept.keys() & {"items", "additionalProperties"}:
        kept[key] = facts(kept[key])
    if "properties" in kept:
        kept["properties"] = {name: facts(field) for name, field in kept["properties"].items()}
    if "$ref" in kept:
        reference = {"$ref": kept.pop("$ref").replace("#/definitions/", "#/components/schemas/")}
        return kept | {"allOf": [reference]} if kept else reference
    return kept


def types_in(api: Path) -> dict[str, Any]:
    definitions = json.loads((api / "openapi-spec/swagger.json").read_text())["definitions"]
    return {name: facts(schema) for name, schema in definitions.items()}


def resources_in(api: Path) -> dict[tuple[str, str], Any]:
    """By API version and plural."""
    resources: dict[tuple[str, str], Any] = {}
    for file in sorted((api / "discovery").glob("api*__v*.json")):
        listed = json.loads(file.read_text())
        for resource in sorted(listed["resources"], key=lambda resource: str(resource["name"])):
            plural, _, subresource = resource["name"].partition("/")
            if subresource:
                resources[listed["groupVersion"], plural]["subresources"].append(subresource)
                continue
            kept = {key: resource[key] for key in RESOURCE_FACTS if key in resource}
            resources[listed["groupVersion"], plural] = kept | {"subresources": []}
    return resources


def shape(field: dict[str, Any]) -> Any:
    return field.get("type"), field.get("format"), REFERENCE.findall(json.dumps(field))


def differences(release: str) -> dict[str, Any]:
    embedded, chosen = download(EMBEDDED), download(release)
    old_types, types = types_in(embedded), types_in(chosen)
    old_resources, resources = resources_in(embedded), resources_in(chosen)
    known = {name for name in old_types if not UNSTABLE.search(name)}

    fields: dict[str, Any] = {}
    for name in sorted(known & types.keys()):
        before, after = old_types[name].get("properties", {}), types[name].get("properties", {})
        changed = {
            key: field for key, field in after.items() if key not in before or shape(before[key]) != shape(field)
        }
        if changed := changed | dict.fromkeys(before.keys() - after.keys()):
            fields[name] = changed

    added: dict[str, Any] = {}
    pending = [name for name in types if not UNSTABLE.search(name)]
    seen = set(pending)
    while pending:
        if (name := pending.pop()) not in known:
            added[name] = types[name]
        pending += set(REFERENCE.findall(json.dumps(types[name]))) - seen
        seen.update(pending)

    stable = sorted(key for key in resources.keys() | old_resources.keys() if not UNSTABLE.search(key[0]))
    return {
        "resources": {
            "/".join(key): resources.get(key) for key in stable if resources.get(key) != old_resources.get(key)
        },
        "optionalKinds": {"/".join(key): it["kind"] for key, it in resources.items() if UNSTABLE.search(key[0])},
        "types": added,
        "fields": fields,
    }


def write(table: dict[str, dict[str, Any]]) -> None:
    """One line for each resource and type, so that a change is easy to review."""

    def lines(entries: dict[str, Any], depth: int) -> str:
        def line(value: Any) -> str:
            return lines(value, depth + 1) if depth < 3 and value else json.dumps(value, sort_keys=True)

        body = ",\n".join(f"{' ' * depth}{json.dumps(key)}: {line(value)}" for key, value in sorted(entries.items()))
        return f"{{\n{body}\n{' ' * (depth - 1)}}}"

    TABLE.write_text(lines(table, 1) + "\n")


if __name__ == "__main__":
    (release,) = sys.argv[1:]
    write(json.loads(TABLE.read_text()) | {release.split(".")[1]: differences(release)})
