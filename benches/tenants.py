"""What one tenant can cost the others."""

import contextlib
import itertools
import json
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from documents import corpus_in
from fleet import make_fleet
from harness import CORPUS, PROTOBUF, Specgate, connect, fetch, process, resident_mib, specgate
from load import GZIP, Work, cpu_seconds, measure, row, table, tls_flags

CACHE_MIB = 128
STALLED = 1000


def definition(kind: str, schema: dict[str, Any], group: str = "example.com", **names: Any) -> dict[str, Any]:
    plural = f"{kind.lower()}s"
    root = {"type": "object", "properties": {"spec": schema}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": root}}
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural, **names}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": spec | {"versions": [version]},
    }


def write(file: Path, objects: list[dict[str, Any]]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))


def new_bundles(folder: Path) -> None:
    """Each request is for an API set that was never served before."""
    fleet = make_fleet(folder / "fleet", CORPUS / "crds", workspaces=6300).folder
    table("Form", "v2, CPU µs", "Bundle, CPU µs", "Ratio", "v2, bytes", "Bundle, bytes")
    with specgate("--manifests", fleet, *tls_flags(folder)) as server:
        via = connect(server.url)
        unseen = (f"{server.url}/clusters/root:tenants:w{number}/openapi" for number in itertools.count())
        for form, query, headers in [
            ("JSON, gzipped", "", GZIP),
            ("JSON", "", {}),
            ("YAML, gzipped", "?format=yaml", GZIP),
        ]:

            def size_of(urls: list[str], headers: dict[str, str] = headers) -> int:
                return sum(
                    int(fetch(url, None, "HEAD", None, via, **headers).headers["content-length"]) for url in urls
                )

            def cost(urls: list[str], headers: dict[str, str] = headers) -> tuple[float, float]:
                result = measure(
                    Work([server.child.pid], "", headers), len(urls), lambda: size_of(urls), clients=1, urls=urls
                )
                return result.cpu_us, result.size

            # A hundred workspaces between them have every schema.
            size_of([f"{root}/{path}" for root in itertools.islice(unseen, 100) for path in ("v2", f"bundle{query}")])
            rounds = []
            for _ in range(5):
                roots = list(itertools.islice(unseen, 400))
                rounds.append(
                    [*cost([f"{root}/v2" for root in roots]), *cost([f"{root}/bundle{query}" for root in roots])]
                )
            v2, v2_size, bundle, bundle_size = map(statistics.median, zip(*rounds, strict=True))
            row(form, f"{v2:.0f}", f"{bundle:.0f}", f"{bundle / v2:.2f}", f"{v2_size:,.0f}", f"{bundle_size:,.0f}")


def stalled_readers(folder: Path) -> None:
    """Each reads twelve bytes of its own document of 8 MB. All documents together have 300 MB of schemas."""
    for number in range(300):
        fields = {f"f{at}": {"type": "string", "description": f"{number} {at} " + "word " * 2000} for at in range(100)}
        crd = definition(f"Kind{number}", {"type": "object", "properties": fields}, f"g{number}.example.com")
        (folder / f"{number}.yaml").write_text(json.dumps(crd))
    sources = sorted(folder.glob("*.yaml"))
    fleet = make_fleet(folder / "fleet", *sources, workspaces=STALLED, bindings=8, per_export=1).folder
    table("Stalled readers", "MiB idle", "MiB, most", "Growth / cache size", "A healthy reader meanwhile, ms")
    with specgate("--manifests", fleet, "--stall-timeout=1h") as server, contextlib.ExitStack() as readers:
        idle = most = resident_mib(server.child.pid)
        for number in range(STALLED):
            path, accept = [("v2", "application/json"), ("v2", PROTOBUF), ("bundle", "application/json")][number % 3]
            reader = readers.enter_context(socket.socket())
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            reader.connect(("127.0.0.1", urlsplit(server.url).port or 0))
            head = (
                f"GET /clusters/root:tenants:w{number}/openapi/{path} HTTP/1.1\r\nHost: x\r\nAccept: {accept}\r\n\r\n"
            )
            reader.sendall(head.encode())
            assert reader.recv(12) == b"HTTP/1.1 200"
            most = max(most, resident_mib(server.child.pid))
        assert server.metric("open_connections") >= STALLED
        asked = time.monotonic()
        fetch(f"{server.url}/clusters/root/openapi/v2").json()
        waited = (time.monotonic() - asked) * 1000
        row(f"{STALLED:,}", f"{idle:.0f}", f"{most:.0f}", f"{(most - idle) / CACHE_MIB:.2f}", f"{waited:.0f}")


# Each is some paths and their headers, for a quarter of the connections.
Load = list[tuple[list[str], dict[str, str]]]
FILTERED = [f"bundle?group=g{group}.example.com,g{group + 1}.example.com,core&patch=json" for group in range(39)]
LOADS: dict[str, Load] = {
    "more than the cache holds": [
        (["v2", "v3/apis/huge.example.com/v1"], {}),
        (["v2"], {"Accept": PROTOBUF, **GZIP}),
        (["bundle?format=yaml", "bundle", "bundle?format=yaml&patch=apply"], GZIP),
        (FILTERED + [f"jsonschema/huge.example.com/huge{number}_v1.json" for number in range(6)], {}),
    ],
    "large documents from the cache": [(["v3/apis/huge.example.com/v1"], {})] * 4,
}


@contextlib.contextmanager
def under(load: Load, server: Specgate, folder: Path) -> Iterator[None]:
    """32 connections, half of them HTTP/2, ask for one workspace's documents without pause."""
    with contextlib.ExitStack() as running:
        for number, (paths, headers) in enumerate(load):
            urls = [f"{server.url}/clusters/root:greedy/openapi/{path}" for path in paths]
            (listed := folder / f"load{number}").write_text("\n".join(urls))
            options = [f"--header={name}: {value}" for name, value in headers.items()] + ["--h1"] * (number % 2)
            # The load stands for another machine, so it gives way to the server and the other tenant.
            command = ["nice", "h2load", "-c8", "-n100000000", "-i", listed, *options]
            running.enter_context(process(*command, stdout=subprocess.DEVNULL))
        time.sleep(2)
        yield


def greedy_neighbour(folder: Path) -> None:
    def fields(count: int, seed: object) -> dict[str, Any]:
        def field(at: int) -> dict[str, Any]:
            return {"type": "object", "description": "word " * 40, "properties": {f"g{seed}x{at}": {"type": "string"}}}

        return {"type": "object", "properties": {f"f{at}": field(at) for at in range(count)}}

    (manifests := folder / "manifests").mkdir()
    corpus_in(manifests / "modest")
    many = [definition(f"Kind{number}", fields(100, number), f"g{number // 10}.example.com") for number in range(400)]
    huge = [definition(f"Huge{number}", fields(24_000, number), "huge.example.com") for number in range(6)]
    write(manifests / "greedy/all.json", many + huge)
    write(manifests / "small/all.json", [definition(f"Small{number}", fields(10, number)) for number in range(54)])
    with specgate("--manifests", manifests, *tls_flags(folder)) as server:
        via = connect(server.url)
        unbuilt = (
            f"{server.url}/clusters/root:small/openapi/jsonschema/example.com/small{n}_v1.json" for n in range(54)
        )

        def sample() -> list[float]:
            figures = []
            for path in ("apis", "openapi/v3/apis/cert-manager.io/v1", "openapi/v2"):
                work = Work([server.child.pid], f"{server.url}/clusters/root:modest/{path}", GZIP)
                size = len(fetch(work.url, None, "GET", None, via, **GZIP).body)
                count = 600 if path.endswith("v2") else 3000
                figures.append(measure(work, count, count * size, clients=1).p99_ms)
            builds = []
            for url in itertools.islice(unbuilt, 6):
                asked = time.monotonic()
                fetch(url, via=via).json()
                builds.append((time.monotonic() - asked) * 1000)
            return [*figures, max(builds)]

        def medians() -> list[float]:
            return list(map(statistics.median, zip(*(sample() for _ in range(3)), strict=True)))

        names = ["Discovery, p99 ms", "v3, p99 ms", "v2, p99 ms", "Slowest first JSON Schema, ms"]
        table("Beside a load of", *names, "The server's cores in use")
        quiet = medians()
        row("nothing", *(f"{figure:.2f}" for figure in quiet), "")
        for name, load in LOADS.items():
            with under(load, server, folder):
                started, cpu = time.monotonic(), cpu_seconds([server.child.pid])
                loaded = medians()
                cores = (cpu_seconds([server.child.pid]) - cpu) / (time.monotonic() - started)
            cells = [f"{after:.2f} ({after / before:.1f} times)" for before, after in zip(quiet, loaded, strict=True)]
            row(name, *cells, f"{cores:.1f}")
        print(f"\nPeak: {resident_mib(server.child.pid, 'VmHWM'):.0f} MiB")
