"""What a change or a flag costs: this build beside the one in SPECGATE_BASELINE, or beside itself without the flag."""

import contextlib
import json
import os
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from documents import ROWS, corpus_in
from harness import BINARY, Specgate, fetch, free_port, nginx, specgate
from load import Work, measure, nginx_server, plan, row, table, tls_flags
from proxying import PATH

# The machine's speed drifts by more than most changes cost, so both builds are loaded at the same time, on one core.
ROUNDS = 8
SECONDS_A_ROUND = 1.0


def report(name: str, baseline: Work, current: Work, http2: bool) -> None:
    count, _ = plan(baseline, SECONDS_A_ROUND, http2)
    plan(current, SECONDS_A_ROUND, http2)

    def cost(work: Work) -> float:
        size = len(fetch(work.url, None, "GET", None, None, **work.headers).body)
        return measure(work, count, count * size, http2).cpu_us

    with ThreadPoolExecutor() as pool:
        rounds = [list(pool.map(cost, [baseline, current])) for _ in range(ROUNDS)]
    before, after = zip(*rounds, strict=True)
    ratios = [new / old for old, new in zip(before, after, strict=True)]
    error = statistics.stdev(ratios) / ROUNDS**0.5
    costs = [f"{statistics.median(costs):,.1f}" for costs in (before, after)]
    row(name, 2 if http2 else 1.1, *costs, f"{statistics.mean(ratios):.3f} ± {error:.3f}")


def work(server: Specgate, path: str, headers: dict[str, str], is_revalidated: bool = False) -> Work:
    url = server.url + path
    if not is_revalidated:
        return Work([server.child.pid], url, headers)
    etag = fetch(url, None, "GET", None, None, **headers).headers["etag"]
    return Work([server.child.pid], url, headers | {"If-None-Match": etag}, 304)


@contextlib.contextmanager
def leaving_one_core() -> Iterator[int]:
    """Keeps this process, and what it starts, off the core that it gives."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores - {min(cores)})
    try:
        yield min(cores)
    finally:
        os.sched_setaffinity(0, cores)


def at_a_shards_address(folder: Path) -> None:
    """The baseline is a plain proxied GET of the same size, through this build without --public-url."""
    at_shard = f"/services/apiexport/{'c' * 16}/widgets{PATH}"
    slices = "/clusters/root/apis/apis.kcp.io/v1alpha1/apiexportendpointslices"
    table("Work, with --public-url", "HTTP", "Plain GET, CPU µs", "This work, CPU µs", "Ratio, and its standard error")
    for http2 in (False, True):
        port = free_port()
        backend = f"https://127.0.0.1:{port}"
        one_slice = {"spec": "x" * 850, "status": {"endpoints": [{"url": f"{backend}/services/apiexport/a/b"}]}}
        for path in (PATH, at_shard, slices):
            (folder / path[1:]).mkdir(parents=True, exist_ok=True)
            (folder / path[1:] / "small").write_text(json.dumps(one_slice))
        origin = f"{nginx_server(folder, port)} root {folder}; default_type application/json; }}"
        flags = [f"--upstream={backend}", *tls_flags(folder), "--upstream-ca", folder / "tls.crt"]
        with contextlib.ExitStack() as running:
            pinned = ("taskset", "--cpu-list", running.enter_context(leaving_one_core()), BINARY)
            running.enter_context(nginx(port, origin if http2 else origin.replace(" http2", "")))
            plain = running.enter_context(specgate(*flags, launcher=pinned))
            flags += ["--public-url=https://api.example.com", f"--shard=root={backend}"]
            public = running.enter_context(specgate(*flags, launcher=pinned))
            paths = {"At a shard's address": f"/shards/root{at_shard}", "In a workspace": PATH, "A slice": slices}
            for name, path in paths.items():
                report(name, work(plain, f"{PATH}/small", {}), work(public, f"{path}/small", {}), http2)


def beside_baseline(folder: Path) -> None:
    binaries = [Path(os.environ["SPECGATE_BASELINE"]), BINARY]
    (files := folder / PATH[1:]).mkdir(parents=True)
    (files / "small").write_text(json.dumps("x" * 998))
    source = ["--manifests", corpus_in(folder / "crds"), *tls_flags(folder), "--upstream-ca", folder / "tls.crt"]
    table("Work", "HTTP", "Baseline, CPU µs", "This build, CPU µs", "Ratio, and its standard error")
    for http2 in (False, True):
        port = free_port()
        origin = f"{nginx_server(folder, port)} root {folder}; }}"
        with contextlib.ExitStack() as running:
            pinned = ("taskset", "--cpu-list", running.enter_context(leaving_one_core()))
            running.enter_context(nginx(port, origin if http2 else origin.replace(" http2", "")))
            flags = [*source, f"--upstream=https://127.0.0.1:{port}"]
            old, new = (running.enter_context(specgate(*flags, launcher=(*pinned, binary))) for binary in binaries)
            for name in ("v2 JSON", "v3, cert-manager", "Discovery", "304"):
                path, headers = ROWS[name]
                works = [work(server, f"/clusters/root{path}", headers, name == "304") for server in (old, new)]
                report(name, works[0], works[1], http2)
            report("Small proxied GET", work(old, f"{PATH}/small", {}), work(new, f"{PATH}/small", {}), http2)
