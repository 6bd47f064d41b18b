"""A merged list and watch, beside the same bytes through the plain proxy."""

import json
import socket
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from harness import Specgate, fetch, free_port, nginx, resident_mib, specgate
from load import Work, measure, nginx_server, row, table, tls_flags
from tenants import definition, write

OBJECTS = 100_000
EVENTS = 3_000
WIDGETS = "/apis/example.com/v1/widgets"
PROXIED = f"/clusters/root{WIDGETS}"
MERGED = f"/services/apiexport/root/widgets/clusters/*{WIDGETS}"


def widget(number: int) -> dict[str, object]:
    """About a kilobyte, in as many small members as a real object has."""
    fields: dict[str, object] = {"f:spec": {".": {}, **{f"f:field{at}": {} for at in range(12)}}}
    manager = {"apiVersion": "example.com/v1", "fieldsType": "FieldsV1", "fieldsV1": fields, "manager": "kubectl"}
    spec = {f"field{at}": f"value {number} {at}" for at in range(12)}
    annotations = {"kcp.io/cluster": f"{number:016x}", "applied": json.dumps(spec)[:200]}
    metadata = {
        "name": f"w{number}",
        "resourceVersion": str(number),
        "uid": f"{number:036}",
        "annotations": annotations,
    }
    managed = metadata | {"managedFields": [manager]}
    return {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": managed, "spec": spec}


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def export_at(folder: Path, endpoints: list[str]) -> Path:
    """`root` exports Widgets."""
    apis = {"apiVersion": "apis.kcp.io/v1alpha1", "metadata": {"name": "widgets"}}
    spec = definition("Widget", {"type": "object"})["spec"]
    spec["versions"][0]["schema"] = {"type": "object"}
    status = {"virtualWorkspaces": [{"url": url} for url in endpoints]}
    schema = apis | {"kind": "APIResourceSchema", "spec": spec}
    export = apis | {"kind": "APIExport", "spec": {"latestResourceSchemas": ["widgets"]}, "status": status}
    write(folder / "export.json", [schema, export])
    return folder


def write_list(folder: Path, numbers: range) -> None:
    file = Path(f"{folder}{WIDGETS}")
    file.parent.mkdir(parents=True)
    items = [widget(number) for number in numbers]
    file.write_text(compact({"items": items, "kind": "WidgetList", "metadata": {"resourceVersion": "1"}}))


def lists(folder: Path) -> None:
    shares = {"one": range(OBJECTS // 2), "two": range(OBJECTS // 2, OBJECTS), "all": range(OBJECTS)}
    for name, numbers in shares.items():
        write_list(folder / name / "clusters" / ("root" if name == "all" else "*"), numbers)
    flags = [*tls_flags(folder), "--upstream-ca", folder / "tls.crt"]
    port = free_port()
    base = f"https://127.0.0.1:{port}"
    table("HTTP", "Bytes", "Proxied, CPU ms", "Merged, CPU ms", "Ratio", "Merged: peak MiB over idle")
    with (
        nginx(port, f"{nginx_server(folder, port)} root {folder}; default_type application/json; }}"),
        specgate("--manifests", export_at(folder / "none", []), "--upstream", f"{base}/all", *flags) as plain,
        specgate("--manifests", export_at(folder / "both", [f"{base}/one", f"{base}/two"]), *flags) as merging,
    ):
        idle = resident_mib(merging.child.pid)
        Path(f"/proc/{merging.child.pid}/clear_refs").write_text("5")
        works = [Work([it.child.pid], it.url + path, {}) for it, path in [(plain, PROXIED), (merging, MERGED)]]
        bodies = [fetch(work.url).body for work in works]
        assert len(json.loads(bodies[1])["items"]) == OBJECTS
        for http2 in (False, True):
            sizes = zip(works, map(len, bodies), strict=True)
            runs = list(sizes) * 5
            costs = [measure(work, 4, 4 * size, http2, clients=1).cpu_us / 1000 for work, size in runs]
            proxied, merged = statistics.median(costs[0::2]), statistics.median(costs[1::2])
            peak = resident_mib(merging.child.pid, "VmHWM") - idle
            cells = [f"{proxied:.0f}", f"{merged:.0f}", f"{merged / proxied:.2f}", f"{peak:.0f}"]
            row(2 if http2 else 1.1, f"{len(bodies[1]):,}", *cells)


def delays(server: Specgate, path: str, listeners: list[socket.socket]) -> Iterator[float]:
    """From an endpoint's write of an event to the client's read of it, in µs."""
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port or 0)) as client:
        client.sendall(f"GET {path}?watch=1&allowWatchBookmarks=1 HTTP/1.0\r\n\r\n".encode())
        endpoints = [listener.accept()[0] for listener in listeners]
        for endpoint in endpoints:
            endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            endpoint.recv(4096)
            endpoint.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n")
        lines = client.makefile("rb")
        for number in range(1, EVENTS + 1):
            event = (compact({"type": "MODIFIED", "object": widget(number)}) + "\n").encode()
            time.sleep(0.001)
            sent = time.perf_counter()
            endpoints[number % len(endpoints)].sendall(event)
            assert event in lines
            yield (time.perf_counter() - sent) * 1e6
        for endpoint in endpoints:
            endpoint.close()


def watches(folder: Path) -> None:
    table("Watch", "An event's delay, p50 µs", "p99 µs")
    for name, path, count in [("Proxied", PROXIED, 1), ("Merged, with bookmarks", MERGED, 2)]:
        listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
        urls = [f"http://127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]
        with specgate("--manifests", export_at(folder / f"of{count}", urls), "--upstream", urls[0]) as server:
            percentiles = statistics.quantiles(delays(server, path, listeners), n=100)
        row(name, f"{percentiles[49]:.0f}", f"{percentiles[98]:.0f}")


def beside_the_proxy(folder: Path) -> None:
    lists(folder)
    watches(folder)
