"""How cost grows with the number of workspaces."""

import itertools
import json
import random
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import changes
import chart
from harness import (
    CORPUS,
    PROJECT,
    PROTOBUF,
    Specgate,
    connect,
    fetch,
    free_port,
    make_fleet,
    nginx,
    resident_mib,
    specgate,
    write_kubeconfig,
)
from load import GZIP, ROUNDS, Work, measure, median, row, table, tls_flags

MILLION = 1_000_000
SAMPLE = 10_000
HEADINGS = [
    "Workspaces",
    "Source",
    "Start, s",
    "MiB after sweep",
    "Peak MiB",
    "First sight, CPU µs",
    "Random, CPU µs",
    "One hot, CPU µs",
    "Bytes",
]


def sweep(server: Specgate, count: int) -> list[object]:
    """Asks for gzipped v2: of workspaces that it has never served, of the same again, and of one of their average size."""
    urls = [
        f"{server.url}/clusters/root:tenants:w{number}/openapi/v2"
        for number in random.Random(1).sample(range(count), min(count, 10 * SAMPLE))
    ]
    via, work = connect(server.url), Work([server.child.pid], "", GZIP)

    def size_of(url: str) -> int:
        return int(fetch(url, method="HEAD", via=via, Accept_Encoding="gzip").headers["content-length"])

    # A hundred workspaces between them have every schema.
    for url, form in itertools.product(urls[:100], [{}, GZIP, {"Accept": PROTOBUF}]):
        fetch(url, None, "HEAD", None, via, **form)
    fresh = urls[100 : 100 + SAMPLE]
    first = measure(work, len(fresh), lambda: sum(map(size_of, fresh)), clients=1, urls=fresh)
    sizes = {url: size_of(url) for url in urls}
    work.url = min(urls, key=lambda url: abs(sizes[url] - first.size))
    shares = [urls[start::ROUNDS][:SAMPLE] for start in range(ROUNDS)]
    pairs = [
        (
            measure(work, len(share), sum(sizes[url] for url in share), clients=1, urls=share),
            measure(work, len(share), len(share) * sizes[work.url], clients=1),
        )
        for share in shares
    ]
    spread, hot = map(median, zip(*pairs, strict=True))
    memory = [round(resident_mib(server.child.pid, field)) for field in ("VmRSS", "VmHWM")]
    return [*memory, *(f"{result.cpu_us:.0f}" for result in (first, spread, hot)), f"{hot.size:,.0f}"]


def from_folders(folder: Path) -> None:
    rows, changed = [], []
    for count in (1_000, 10_000, 100_000):
        fleet = make_fleet(folder / str(count), CORPUS / "crds", f"--workspaces={count}")
        started = time.monotonic()
        with specgate("--manifests", fleet, *tls_flags(folder)) as server:
            rows.append([f"{count:,}", "a folder each", f"{time.monotonic() - started:.2f}", *sweep(server, count)])
            changed.append([f"{count:,}", *changes.one_binding(server, fleet)])
    for headings, lines in [(HEADINGS, rows), (changes.HEADINGS, changed)]:
        table(*headings)
        for line in lines:
            row(*line)
    chart.record(PROJECT / "docs/memory.svg", {int(str(line[0]).replace(",", "")): int(str(line[3])) for line in rows})


def drawn(exports: int) -> Iterator[tuple[int, list[int]]]:
    draw = random.Random(1)
    return ((number, draw.sample(range(exports), 6)) for number in range(MILLION))


def write_pages(items: Iterable[str], size: int, write: Callable[[int, str, bool], object]) -> None:
    """Calls `write` with each page's number, its items, and whether more follow."""
    iterator = iter(items)
    page = list(itertools.islice(iterator, size))
    for number in itertools.count():
        following = list(itertools.islice(iterator, size))
        write(number, ",".join(page), bool(following))
        if not (page := following):
            return


def million(folder: Path) -> None:
    fleet = make_fleet(folder / "fleet", CORPUS / "crds", "--workspaces=0")
    exports = [
        json.loads((fleet / f"providers/export-{number}.json").read_text())["items"]
        for number in range(len(list((fleet / "providers").iterdir())))
    ]
    binding = '{"apiVersion":"apis.kcp.io/v1alpha2","kind":"APIBinding","metadata":{"name":"export-%d","annotations":{%s}},"spec":{"reference":{"export":{"path":"root:providers","name":"export-%d"}}}%s}'
    items = (
        binding % (export, f'"kcp.io/path":"root:tenants:w{number}"', export, "")
        for number, bound in drawn(len(exports))
        for export in bound
    )
    write_pages(
        items,
        60_000,
        lambda number, page, _: (fleet / f"list-{number}.json").write_text(
            f'{{"apiVersion":"v1","kind":"List","items":[{page}]}}'
        ),
    )
    table(*HEADINGS)
    started = time.monotonic()
    with specgate("--manifests", fleet, *tls_flags(folder)) as server:
        row(f"{MILLION:,}", "List files", f"{time.monotonic() - started:.1f}", *(swept := sweep(server, MILLION)))
    chart.record(PROJECT / "docs/memory.svg", {MILLION: int(str(swept[0]))})

    port = free_port()
    with (
        specgate("--manifests", fleet / "providers") as stock,
        nginx(port, script_kcp(folder / "kcp", port, stock, exports, binding)),
    ):
        started = time.monotonic()
        with specgate(
            "--kubeconfig", write_kubeconfig(folder, f"http://127.0.0.1:{port}"), "--auth=none", *tls_flags(folder)
        ) as server:
            row(f"{MILLION:,}", "a scripted kcp", f"{time.monotonic() - started:.1f}", *sweep(server, MILLION))


def script_kcp(folder: Path, port: int, stock: Specgate, exports: list[Any], binding: str) -> str:
    """Writes one shard's lists as pages, and returns the nginx configuration that serves them, with silent watches."""
    folder.mkdir()

    def publish(plural: str, items: Iterable[str]) -> None:
        def write(number: int, page: str, more: bool) -> None:
            metadata = json.dumps({"resourceVersion": "1", "continue": str(number + 1) if more else ""})
            (folder / f"{plural}{number or ''}").write_text(
                f'{{"kind":"ShardList","metadata":{metadata},"items":[{page}]}}'
            )

        write_pages(items, 1000, write)

    def item(name: str, cluster: str, path: str = "", **body: object) -> str:
        return json.dumps(
            {"metadata": {"name": name, "annotations": {"kcp.io/cluster": cluster, "kcp.io/path": path}}, **body}
        )

    crds, statuses = [], []
    for members in exports:
        schemas = [member for member in members if member["kind"] == "APIResourceSchema"]
        bound = [
            {
                "group": s["spec"]["group"],
                "resource": s["spec"]["names"]["plural"],
                "schema": dict.fromkeys(["name", "UID"], s["metadata"]["name"]),
            }
            for s in schemas
        ]
        statuses.append(f',"status":{json.dumps({"apiExportClusterName": "providers", "boundResources": bound})}')
        for schema in schemas:
            spec = schema["spec"] | {
                "versions": [v | {"schema": {"openAPIV3Schema": v["schema"]}} for v in schema["spec"]["versions"]]
            }
            crds.append(
                item(
                    schema["metadata"]["name"],
                    "system:bound-crds",
                    spec=spec,
                    status={"conditions": [{"type": "Established", "status": "True"}]},
                )
            )
    publish("customresourcedefinitions", crds)
    publish(
        "apibindings",
        (
            binding % (export, f'"kcp.io/cluster":"{number:016x}"', export, statuses[export])
            for number, bound in drawn(len(exports))
            for export in bound
        ),
    )
    publish(
        "logicalclusters", (item("cluster", f"{number:016x}", f"root:tenants:w{number}") for number in range(MILLION))
    )
    tenants = (item(f"w{number}", "tenants000000000", spec={"cluster": f"{number:016x}"}) for number in range(MILLION))
    publish("workspaces", itertools.chain([item("tenants", "root", spec={"cluster": "tenants000000000"})], tenants))
    publish("shards", [item("root", "root", spec={"baseURL": f"http://127.0.0.1:{port}"})])
    for plural in ("apiexports", "apiexportendpointslices"):
        publish(plural, [])
    (folder / "silence").write_text("\n" * 1_000_000)
    return f"""server {{ listen 127.0.0.1:{port}; root {folder};
        if ($arg_watch) {{ rewrite ^ /silence last; }}
        location = /silence {{ limit_rate_after 1k; limit_rate 1; }}
        location ~ /apiexports/tenancy.kcp.io$ {{ return 200 '{{"status":{{"identityHash":"0"}}}}'; }}
        location ~ ^/clusters/(\\*/.*|root/.*(?=/shards))/(?<plural>[a-z]+)(:0)?$ {{ try_files /$plural$arg_continue =404; }}
        location / {{ proxy_pass {stock.url}; }}
    }}"""
