"""What a small proxied GET costs in specgate and in kcp-front-proxy, in front of the same real shard."""

import subprocess
from pathlib import Path

from harness import eventually, fetch, free_port, process, specgate
from kcp import ROOT_SHARD, environment, sharded_with_tenants
from load import COLUMNS, ROUNDS, Work, measure, median, row, table, tls_flags

# The shard sets the pace, so rounds of a fixed time would be so short that their handshakes would count.
REQUESTS = 500
TOKEN = "user-1-token"


def beside_front_proxy(folder: Path) -> None:
    _, cert, _, key = tls = tls_flags(folder)
    with sharded_with_tenants(folder) as kcp:
        # A second front-proxy, with specgate's certificate, no verbose log, and none of the shards' own traffic.
        port = free_port()
        _, command = kcp.server_with("--mapping-file")
        command += [f"--secure-port={port}", f"--tls-cert-file={cert}", f"--tls-private-key-file={key}", "--v=0"]
        with (
            process(*command, cwd=folder, env=environment(), stderr=subprocess.DEVNULL) as theirs,
            specgate("--upstream", ROOT_SHARD, "--upstream-ca", kcp.ca, *tls) as ours,
        ):
            path = f"/clusters/{kcp.clusters['alpha']}/api/v1/namespaces/default"
            headers = {"Authorization": f"Bearer {TOKEN}"}
            works = {
                "specgate": Work([ours.child.pid], ours.url + path, headers),
                "kcp-front-proxy": Work([theirs.pid], f"https://127.0.0.1:{port}{path}", headers),
            }
            direct = fetch(ROOT_SHARD + path, TOKEN)
            assert direct.status == 200, direct.body
            eventually(lambda: all(fetch(work.url, TOKEN).body == direct.body for work in works.values()), pause=0.25)
            report(works, len(direct.body))


def report(works: dict[str, Work], size: int) -> None:
    table("HTTP", "Server", *COLUMNS, "specgate's CPU / this")
    for http2 in (True, False):
        for work in works.values():
            measure(work, 100, 100 * size, http2)
        rounds = [
            {label: measure(work, REQUESTS, REQUESTS * size, http2) for label, work in works.items()}
            for _ in range(ROUNDS)
        ]
        results = {label: median([each[label] for each in rounds]) for label in works}
        for label, result in results.items():
            row(2 if http2 else 1.1, label, *result.cells(), f"{results['specgate'].cpu_us / result.cpu_us:.2f}")
