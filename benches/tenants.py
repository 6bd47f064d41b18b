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
from harness import CORPUS, PROTOBUF, Specgate, connect, fetch, make_fleet, process, resident_mib, specgate
from load import GZIP, Work, measure, row, table, tls_flags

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
    fleet = make_fleet(folder / "fleet", CORPUS / "crds", "--workspaces=6300")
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
    fleet = make_fleet(folder / "fleet", *sources, f"--workspaces={STALLED}", "--bindings=8", "--per-export=1")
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


@contextlib.contextmanager
def worst_load(server: Specgate, folder: Path) -> Iterator[None]:
    """32 connections ask for more of one workspace's documents than the cache holds, in every form."""
    root = f"{server.url}/clusters/root:greedy/openapi"
    filters = [f"group=g{group}.example.com,g{group + 1}.example.com,core&patch=json" for group in range(39)]
    loads = [
        (["v2", "v3/apis/huge.example.com/v1"], []),
        (["v2"], ["-H", f"Accept: {PROTOBUF}", "-H", "Accept-Encoding: gzip"]),
        (["bundle?format=yaml", "bundle", "bundle?format=yaml&patch=apply"], ["-H", "Accept-Encoding: gzip"]),
        (
            [f"bundle?{query}" for query in filters]
            + [f"jsonschema/huge.example.com/huge{n}_v1.json" for n in range(6)],
            [],
        ),
    ]
    with contextlib.ExitStack() as running:
        for number, (paths, headers) in enumerate(loads):
            (listed := folder / f"load{number}").write_text("\n".join(f"{root}/{path}" for path in paths))
            # The load stands for another machine, so it takes no time from the server or the other tenant.
            command = ["chrt", "--idle", "0", "h2load", "-c8", "-n100000000", "-i", listed, *headers]
            running.enter_context(process(*command, *(["--h1"] if number % 2 else []), stdout=subprocess.DEVNULL))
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
    write(manifests / "small/all.json", [definition(f"Small{number}", fields(10, number)) for number in range(40)])
    with specgate("--manifests", manifests, *tls_flags(folder)) as server:
        via = connect(server.url)
        unbuilt = (
            f"{server.url}/clusters/root:small/openapi/jsonschema/example.com/small{n}_v1.json" for n in range(40)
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

        quiet = [sample() for _ in range(3)]
        with worst_load(server, folder):
            time.sleep(1)
            loaded = [sample() for _ in range(3)]
        table("Another tenant's", "Quiet, ms", "Beside the load, ms", "Ratio")
        names = ["Discovery, p99", "v3, p99", "v2, p99", "Slowest first JSON Schema"]
        medians = [list(map(statistics.median, zip(*rounds, strict=True))) for rounds in (quiet, loaded)]
        for name, before, after in zip(names, *medians, strict=True):
            row(name, f"{before:.2f}", f"{after:.2f}", f"{after / before:.1f}")
        print(f"\nPeak: {resident_mib(server.child.pid, 'VmHWM'):.0f} MiB")
