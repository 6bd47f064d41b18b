"""Generates a folder of many workspaces for `serve --manifests`. The benchmarks use this too."""

import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from manifests import api_binding, as_resource_schema, crds_in, export_entry, kcp_object


@dataclass
class Fleet:
    folder: Path
    # By name, the APIResourceSchemas of each export in `root:providers`.
    exports: dict[str, list[Any]]
    # For `root:tenants:w0`, `w1` and so on, the names of the exports that it binds.
    tenants: list[list[str]]

    def bound_resources(self) -> dict[str, set[str]]:
        """By the path of each tenant, its resources as `<plural>.<group>`."""
        offered = {
            name: {"{name}.{group}".format_map(export_entry(schema)) for schema in schemas}
            for name, schemas in self.exports.items()
        }
        return {
            f"root:tenants:w{number}": {resource for name in names for resource in offered[name]}
            for number, names in enumerate(self.tenants)
        }

    def write(self, endpoint: str) -> None:
        for name, schemas in self.exports.items():
            export = kcp_object("v1alpha2", "APIExport", name, resources=list(map(export_entry, schemas)))
            endpoints = kcp_object("v1alpha1", "APIExportEndpointSlice", name, export={"name": name})
            endpoints["status"] = {"endpoints": [{"url": f"{endpoint}/services/apiexport/providers/{name}"}]}
            self.write_list(f"providers/{name}.json", [*schemas, export, endpoints])
        for number, names in enumerate(self.tenants):
            self.write_list(f"tenants/w{number}/bindings.json", [api_binding("root:providers", name) for name in names])

    def write_list(self, path: str, items: list[Any]) -> None:
        (file := self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))


def make_fleet(
    folder: Path,
    *crds: Path,
    workspaces: int = 10_000,
    bindings: int | None = 6,
    per_export: int = 2,
    endpoint: str = "http://127.0.0.1:18081",
) -> Fleet:
    """Each workspace binds a random choice of `bindings` exports, or all if that is None.

    The seed is fixed, so that every run of a benchmark measures the same fleet.
    """
    exports: dict[str, list[Any]] = {}
    for number, crd in enumerate(crds_in(*crds)):
        exports.setdefault(f"export-{number // per_export}", []).append(as_resource_schema(crd))
    names, chance = sorted(exports), random.Random(1)
    tenants = [names if bindings is None else sorted(chance.sample(names, bindings)) for _ in range(workspaces)]
    fleet = Fleet(folder, exports, tenants)
    fleet.write(endpoint)
    return fleet
