"""How cost grows with the number of workspaces."""

import itertools
import random
import statistics
import time
from pathlib import Path

import changes
import chart
from fleet import make_fleet
from harness import (
    CORPUS,
    PROJECT,
    PROTOBUF,
    Specgate,
    connect,
    fetch,
    resident_mib,
    specgate,
)
from load import GZIP, ROUNDS, Work, measure, median, row, table, tls_flags

SAMPLE = 4_000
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


def sweep(server: Specgate, count: int, source: str, start_seconds: float) -> list[str]:
    """Asks for gzipped v2: of workspaces never served before, of up to 100,000 at random, and of an average one."""
    urls = [
        f"{server.url}/clusters/root:tenants:w{number}/openapi/v2"
        for number in random.Random(1).sample(range(count), min(count, 100_000))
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
    chart.record(PROJECT / "docs/memory.svg", {count: memory[0]})
    costs = [f"{result.cpu_us:.0f}" for result in (first, spread, hot)]
    return [f"{count:,}", source, f"{start_seconds:.2f}", *map(str, memory), *costs, f"{hot.size:,.0f}"]


def time_to_start(fleet: Path) -> float:
    started = time.monotonic()
    with specgate("--manifests", fleet):
        return time.monotonic() - started


def from_folders(folder: Path) -> None:
    rows, changed = [], []
    for count in (1_000, 10_000, 100_000):
        fleet = make_fleet(folder / str(count), CORPUS / "crds", workspaces=count).folder
        start_seconds = statistics.median(time_to_start(fleet) for _ in range(ROUNDS))
        with specgate("--manifests", fleet, *tls_flags(folder)) as server:
            rows.append(sweep(server, count, "a folder each", start_seconds))
            changed.append([f"{count:,}", *changes.one_binding(server, fleet)])
    for headings, lines in [(HEADINGS, rows), (changes.HEADINGS, changed)]:
        table(*headings)
        for line in lines:
            row(*line)
