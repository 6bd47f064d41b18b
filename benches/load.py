"""Loads a server with h2load, checks every response, and reads what it cost the server."""

import re
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

from harness import certificate, fetch, resident_mib, run

ROUNDS = 3
SECONDS_A_ROUND = 0.4
GZIP = {"Accept-Encoding": "gzip"}


@dataclass
class Work:
    pids: Sequence[int]
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    status: int = 200
    # At once on each HTTP/2 connection.
    streams: int = 1


@dataclass
class Result:
    size: float
    per_second: float
    p50_ms: float
    p99_ms: float
    cpu_us: float
    memory_mib: float

    def cells(self) -> list[str]:
        return [
            f"{self.size:,.0f}",
            f"{self.per_second:,.0f}",
            f"{self.p50_ms:.2f}",
            f"{self.p99_ms:.2f}",
            f"{self.cpu_us:,.1f}",
            f"{self.memory_mib:,.0f}",
        ]


COLUMNS = ["Bytes", "Requests/s", "p50 ms", "p99 ms", "CPU µs", "MiB"]


def cpu_seconds(pids: Sequence[int]) -> float:
    """User and system time to the nanosecond, from each process's CPU clock."""
    return sum(time.clock_gettime((~pid << 3) | 2) for pid in pids)


def workers_of(master: int) -> list[int]:
    return [int(pid) for pid in run("pgrep", "-P", master).split()]


def tls_flags(folder: Path) -> list[object]:
    cert, key = certificate(folder) if not (folder / "tls.crt").exists() else (folder / "tls.crt", folder / "tls.key")
    return ["--tls-cert", cert, "--tls-key", key]


def nginx_server(folder: Path, port: int) -> str:
    """The start of a server block, with the certificate and cipher that specgate uses."""
    _, cert, _, key = tls_flags(folder)
    return f"""keepalive_requests 100000000; server {{ listen 127.0.0.1:{port} ssl http2 reuseport;
        ssl_certificate {cert}; ssl_certificate_key {key};"""


def measure(
    work: Work,
    count: int,
    expected_bytes: int | Callable[[], int],
    http2: bool = False,
    clients: int = 4,
    urls: Sequence[str] = (),
) -> Result:
    """`expected_bytes` is the size of all bodies together, or finds that out afterwards."""
    with tempfile.NamedTemporaryFile("r") as log, tempfile.NamedTemporaryFile("w") as listed:
        listed.write("\n".join(urls or [work.url]))
        listed.flush()
        headers = [f"--header={name}: {value}" for name, value in work.headers.items()]
        options = [f"-n{count}", f"-c{clients}", f"--log-file={log.name}", "--tls13-ciphers=TLS_AES_128_GCM_SHA256"]
        before = cpu_seconds(work.pids)
        report = run("h2load", *options, *headers, f"-m{work.streams}" if http2 else "--h1", "-i", listed.name)
        cpu = cpu_seconds(work.pids) - before
        rows = [line.split() for line in log]
    total_bytes = expected_bytes() if callable(expected_bytes) else expected_bytes
    assert len(rows) == count and {int(row[1]) for row in rows} == {work.status}, report
    assert f"({total_bytes}) data" in report, f"expected {total_bytes} bytes:\n{report}"
    times = sorted(int(row[2]) / 1000 for row in rows)
    rate = float(re.findall(r"([\d.]+) req/s", report)[0])
    memory = sum(map(resident_mib, work.pids))
    return Result(total_bytes / count, rate, times[count // 2], times[count * 99 // 100], cpu / count * 1e6, memory)


def median(results: Sequence[Result]) -> Result:
    return Result(*map(statistics.median, zip(*map(astuple, results), strict=True)))


def plan(work: Work, seconds: float, http2: bool) -> tuple[int, int]:
    """How many requests take at least `seconds`, and the size of one response. This also warms the server up."""
    size = len(fetch(work.url, None, "GET", None, None, **work.headers).body)
    count = 8
    # Long enough that the handshakes do not count.
    while count / (rate := measure(work, count, count * size, http2).per_second) < SECONDS_A_ROUND / 2:
        count *= 3
    return max(count, int(rate * seconds)), size


def compare(works: dict[str, Work], http2: bool = False) -> dict[str, Result]:
    """The medians of rounds in which the servers take turns."""
    plans = {name: plan(work, SECONDS_A_ROUND / 2, http2) for name, work in works.items()}
    rounds = [
        {name: measure(works[name], count, count * size, http2) for name, (count, size) in plans.items()}
        for _ in range(ROUNDS)
    ]
    return {name: median([results[name] for results in rounds]) for name in works}


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(*headings: str) -> None:
    print()
    row(*headings)
    print("|" + "---|" * len(headings))


def report_comparison(name: str, works: dict[str, Work], http2: bool, streams: int = 1) -> None:
    """Prints a row for each server, with its CPU as a multiple of specgate's."""
    results = compare({label: replace(work, streams=streams) for label, work in works.items()}, http2)
    protocol = "1.1" if not http2 else "2" if streams == 1 else f"2, {streams} streams"
    for label, result in results.items():
        row(name, protocol, label, *result.cells(), f"{result.cpu_us / results['specgate'].cpu_us:,.2f}")
