"""On demand at the size of a fleet, behind nginx as a kcp with kcp's hashes."""

import hashlib
import json
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fleet import make_fleet
from harness import CORPUS, Specgate, connect, fetch, free_port, nginx, resident_mib, specgate
from load import row, table

WORKSPACES = 10_000
# Well within the 15 s after which a workspace's discovery is read again.
RECENT = 1_000


def write_kcp(folder: Path, stock: Specgate) -> None:
    """Each workspace's index and discovery as files, and each document under its SHA-512."""
    via = connect(stock.url)
    (folder / "documents").mkdir(parents=True)
    hashes: dict[str, str] = {}

    for number in range(WORKSPACES + 1):

        def get(path: str, number: int = number) -> bytes:
            return fetch(f"{stock.url}/clusters/root:tenants:w{number}{path}", via=via).body

        (workspace := folder / f"w{number}").mkdir()
        index = {}
        for key, link in json.loads(get("/openapi/v3"))["paths"].items():
            url = link["serverRelativeURL"]
            if url not in hashes:
                hashes[url] = hashlib.sha512(document := get(url)).hexdigest().upper()
                (folder / "documents" / hashes[url]).write_bytes(document)
                (folder / "documents" / f"{hashes[url]}.discovery").write_bytes(get(f"/{key}"))
            index[key] = {"serverRelativeURL": f"/openapi/v3/{key}?hash={hashes[url]}"}
            if key.count("/") == (1 if key.startswith("api/") else 2):
                os.link(folder / "documents" / f"{hashes[url]}.discovery", workspace / key.replace("/", "_"))
        (workspace / "index").write_text(json.dumps({"paths": index}))
        for name in ("apis", "version"):
            (workspace / name).write_bytes(get(f"/{name}"))


def scripted_kcp(folder: Path, port: int, log: Path) -> str:
    workspace = "^/clusters/(?<w>w[0-9]+)"
    return f"""log_format paths $request_uri; keepalive_requests 100000000;
        server {{ listen 127.0.0.1:{port}; root {folder}; access_log {log} paths;
        location = /readyz {{ return 200; }} location = /version {{ return 403; }}
        location ~ {workspace}/openapi/v3$ {{ try_files /$w/index =404; }}
        location ~ {workspace}/openapi/v3/ {{ try_files /documents/$arg_hash =404; }}
        location ~ {workspace}/api/v1$ {{ try_files /$w/api_v1 =404; }}
        location ~ {workspace}/apis/(?<g>[^/]+)/(?<v>[^/]+)$ {{ try_files /$w/apis_${{g}}_$v =404; }}
        location ~ {workspace}/(?<name>apis|version)$ {{ try_files /$w/$name =404; }}
    }}"""


def fleet(folder: Path) -> None:
    with specgate(
        "--manifests", make_fleet(folder / "fleet", CORPUS / "crds", workspaces=WORKSPACES + 1).folder
    ) as stock:
        write_kcp(folder / "kcp", stock)
    port, log = free_port(), folder / "asked"
    with (
        nginx(port, scripted_kcp(folder / "kcp", port, log)),
        specgate(f"--upstream=http://127.0.0.1:{port}") as server,
    ):

        def ask(numbers: range) -> None:
            via = connect(server.url)
            for number in numbers:
                answer = fetch(
                    f"{server.url}/clusters/w{number}/openapi/v2", "t", "HEAD", None, via, Accept_Encoding="gzip"
                )
                assert (answer.status, answer.headers["warning"]) == (200, None)

        def report(name: str, numbers: range) -> None:
            log.write_text("")
            started = time.monotonic()
            with ThreadPoolExecutor() as clients:
                list(clients.map(ask, [numbers[start::4] for start in range(4)]))
            seconds = time.monotonic() - started
            paths = [path for path in log.read_text().split() if path.startswith("/clusters/")]
            kinds = Counter(
                "document" if "hash=" in path else "index" if "/openapi/" in path else "discovery" for path in paths
            )
            counts = [f"{kinds[kind] / len(numbers):.2f}" for kind in ("index", "discovery", "document")]
            row(name, f"{len(numbers):,}", f"{seconds:.1f}", *counts, f"{resident_mib(server.child.pid):.0f}")

        table("Requests", "Workspaces", "Seconds", "Upstream: index", "Discovery", "Documents", "MiB")
        report("The first", range(WORKSPACES))
        time.sleep(15)
        report("After 15 s", range(WORKSPACES))
        time.sleep(0.5)
        report("Within 15 s", range(WORKSPACES - RECENT, WORKSPACES))
        report("A new workspace", range(WORKSPACES, WORKSPACES + 1))
