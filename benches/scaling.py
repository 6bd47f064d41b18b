"""Whether each document's cost is linear in each dimension of a schema and of a workspace."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import AGGREGATED, PROTOBUF, eventually, fetch, specgate
from load import cpu_seconds, row, table
from tenants import definition, write

Objects = list[dict[str, Any]]
STRING = {"type": "string"}
DOCUMENTS: dict[str, tuple[str, dict[str, str]]] = {
    "v2": ("openapi/v2", {}),
    "v2 protobuf": ("openapi/v2", {"Accept": PROTOBUF}),
    "Index": ("openapi/v3", {}),
    "v3": ("openapi/v3/apis/example.com/v1", {"Accept": PROTOBUF.replace("v2", "v3")}),
    "Discovery": ("apis", {"Accept": AGGREGATED}),
    "Resources": ("apis/example.com/v1", {}),
    "Bundle": ("openapi/bundle", {}),
    "Bundle, YAML": ("openapi/bundle?format=yaml", {}),
    "JSON Schema": ("openapi/jsonschema/example.com/kind0_v1.json", {}),
}
# Below this, a cost is mostly that of any request.
SMALLEST_MS = 1.0


def one(schema: dict[str, Any], **names: Any) -> Objects:
    return [definition("Kind0", schema, **names)]


def with_fields(count: int, field: Callable[[int], dict[str, Any]], prefix: str = "f", **more: Any) -> Objects:
    return one({"type": "object", "properties": {f"{prefix}{at}": field(at) for at in range(count)}, **more})


def numbered(count: int, prefix: str = "f") -> list[str]:
    return [f"{prefix}{at}" for at in range(count)]


def distinct_object(at: int) -> dict[str, Any]:
    return {"type": "object", "properties": {f"g{at}": STRING}}


def nested(depth: int) -> Objects:
    schema: dict[str, Any] = STRING
    for _ in range(depth):
        schema = {"type": "object", "properties": {"inner": schema} | dict.fromkeys(numbered(1000), STRING)}
    return one(schema)


def with_versions(count: int) -> Objects:
    (crd,) = one(STRING)
    (first,) = crd["spec"]["versions"]
    crd["spec"]["versions"] = [first | {"name": f"v{at + 1}", "storage": at == 0} for at in range(count)]
    return [crd]


def punctuation(at: int) -> str:
    return f"{at:b}".replace("0", "-").replace("1", ".")


def alike_group(at: int) -> str:
    """All are the same in a name, which has neither dots nor hyphens."""
    return "a" + "".join(f"{mark}a" for mark in punctuation(at + 4096)) + ".io"


# Each with its smaller size.
DIMENSIONS: dict[str, tuple[int, Callable[[int], Objects]]] = {
    "Enum values": (10_000, lambda n: one(STRING | {"enum": numbered(n), "allOf": [{"enum": numbered(n)}]})),
    "Fields": (5_000, lambda n: with_fields(n, lambda _: STRING)),
    "Required, nullable fields with defaults": (
        5_000,
        lambda n: with_fields(n, lambda _: STRING | {"nullable": True, "default": "a"}, required=numbered(n)),
    ),
    "Distinct objects": (3_000, lambda n: with_fields(n, distinct_object)),
    "Objects whose names are alike": (
        3_000,
        lambda n: one({"type": "object", "properties": {punctuation(at): distinct_object(at) for at in range(n)}}),
    ),
    "Depth": (5, nested),
    "Junctor branches": (
        5_000,
        lambda n: with_fields(1, lambda _: STRING, anyOf=[{"required": [f]} for f in numbered(n)]),
    ),
    "Rules": (5_000, lambda n: one(STRING | {"x-kubernetes-validations": [{"rule": f} for f in numbered(n)]})),
    "A description's length": (500_000, lambda n: one(STRING | {"description": "a \n" * (n // 3)})),
    "Short names": (10_000, lambda n: one(STRING, shortNames=numbered(n))),
    "Versions": (300, with_versions),
    "Kinds in one group": (300, lambda n: [definition(kind, STRING) for kind in numbered(n, "Kind")]),
    "Groups": (300, lambda n: one(STRING) + [definition("Kind", STRING, f"{g}.example.com") for g in numbered(n)]),
    "Kinds whose names clash": (
        300,
        lambda n: one(STRING) + [definition("Kind", STRING, alike_group(at)) for at in range(n)],
    ),
}


def costs(folder: Path, objects: Objects) -> list[float]:
    """In CPU milliseconds: loading, then each document's first request."""
    # Its documents compile all that the large workspace has in common with any other.
    write(folder / "small/all.json", one(STRING))
    with specgate("--manifests", folder, "--cache-size=2GiB") as server:
        for path, headers in DOCUMENTS.values():
            fetch(f"{server.url}/clusters/root:small/{path}", None, "GET", None, None, **headers)
        marks = [cpu_seconds([server.child.pid])]
        write(folder / "large/all.json", objects)
        eventually(lambda: fetch(f"{server.url}/clusters/root:large/apis/example.com").status == 200, pause=0.25)
        marks.append(cpu_seconds([server.child.pid]))
        for path, headers in DOCUMENTS.values():
            assert fetch(f"{server.url}/clusters/root:large/{path}", None, "GET", None, None, **headers).status == 200
            marks.append(cpu_seconds([server.child.pid]))
    return [(after - before) * 1000 for before, after in itertools.pairwise(marks)]


def least_costs(folder: Path, objects: Objects) -> list[float]:
    """A first request happens once, and its cost varies twofold between runs."""
    runs = [costs(folder / str(run), objects) for run in range(3)]
    return [min(figures) for figures in zip(*runs, strict=True)]


def tenfold(folder: Path) -> None:
    table("Ten times the", "From", "Loading", *DOCUMENTS)
    for number, (name, (size, make)) in enumerate(DIMENSIONS.items()):
        small, large = (least_costs(folder / f"{number}-{count}", make(count)) for count in (size, size * 10))
        ratios = [
            max(after, SMALLEST_MS) / max(before, SMALLEST_MS) for before, after in zip(small, large, strict=True)
        ]
        row(name, f"{size:,}", *(f"{ratio:.0f}" for ratio in ratios))
