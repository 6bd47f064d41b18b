"""What changes cost: one at a time, and without pause."""

import itertools
import json
import random
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fleet import make_fleet
from harness import CORPUS, PROTOBUF, Specgate, connect, eventually, fetch, resident_mib, specgate
from load import GZIP, Work, measure, row, table

HEADINGS = ["Workspaces", "Write to new document, ms", "Others' p99 ms, quiet", "Others' p99 ms, meanwhile"]
CHURN_MINUTES = 10


def one_binding(server: Specgate, fleet: Path) -> list[str]:
    file, via = fleet / "tenants/w0/bindings.json", connect(server.url)
    whole = json.loads(file.read_text())
    revisions = itertools.cycle([whole | {"items": whole["items"][1:]}, whole])

    def etag() -> str:
        return str(
            fetch(
                f"{server.url}/clusters/root:tenants:w0/openapi/v2", method="HEAD", via=via, Accept_Encoding="gzip"
            ).headers["etag"]
        )

    def change(pause: float) -> float:
        before, written = etag(), time.monotonic()
        file.write_text(json.dumps(next(revisions)))
        eventually(lambda: etag() != before, pause=pause)
        return time.monotonic() - written

    delay = statistics.median(change(0.001) for _ in range(21))
    other = Work([server.child.pid], f"{server.url}/clusters/root:tenants:w1/openapi/v2", GZIP)
    size = len(fetch(other.url, Accept_Encoding="gzip").body)
    quiet, busy = [], []
    for _ in range(3):
        quiet.append(measure(other, 5000, 5000 * size).p99_ms)
        with ThreadPoolExecutor() as pool:
            load = pool.submit(measure, other, 5000, 5000 * size)
            while not load.done():
                change(0.05)
            busy.append(load.result().p99_ms)
    return [f"{delay * 1000:.1f}", f"{statistics.median(quiet):.2f}", f"{statistics.median(busy):.2f}"]


def churn(folder: Path) -> None:
    """Each round rewrites an export's schemas, replaces ten workspaces and reads documents in every form."""
    fleet, draw = make_fleet(folder / "fleet", CORPUS / "crds").folder, random.Random(1)
    exports = {file: file.read_text() for file in sorted((fleet / "providers").iterdir())}
    forms: list[tuple[str, dict[str, str]]] = [
        ("openapi/v2", {}),
        ("openapi/v2", GZIP),
        ("openapi/v2", {"Accept": PROTOBUF}),
        ("openapi/v3", GZIP),
        ("apis", {}),
    ]
    with specgate("--manifests", fleet) as server:
        via, started, samples = connect(server.url), time.monotonic(), [resident_mib(server.child.pid)]
        for number in itertools.count():
            file = draw.choice(list(exports))
            file.write_text(exports[file].replace('"description": "', f'"description": "{number} '))
            for index in range(number * 10, number * 10 + 10):
                shutil.move(fleet / f"tenants/w{index}", fleet / f"tenants/w{index + 10_000}")
            for _, (path, headers) in itertools.product(range(4), forms):
                workspace = number * 10 + draw.randrange(100, 9000)
                assert (
                    fetch(
                        f"{server.url}/clusters/root:tenants:w{workspace}/{path}", None, "GET", None, via, **headers
                    ).status
                    == 200
                )
            time.sleep(0.3)
            if time.monotonic() - started > 60 * len(samples):
                samples.append(resident_mib(server.child.pid))
            if len(samples) > CHURN_MINUTES:
                break
        table("Rounds", "Evictions", "MiB idle", "MiB after each minute", "Peak MiB")
        minutes = ", ".join(f"{mib:.0f}" for mib in samples[1:])
        row(
            f"{number:,}",
            f"{server.metric('cache_evictions'):,.0f}",
            f"{samples[0]:.0f}",
            minutes,
            f"{resident_mib(server.child.pid, 'VmHWM'):.0f}",
        )
