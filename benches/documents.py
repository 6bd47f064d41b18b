"""What a document costs: warm, on the first request, and in a very large workspace."""

import contextlib
import json
import os
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import (
    CORPUS,
    PROTOBUF,
    Kube,
    eventually,
    fetch,
    free_port,
    nginx,
    process,
    resident_mib,
    run,
    specgate,
)
from kcp import ADMIN, single_shard
from load import COLUMNS, GZIP, Work, measure, nginx_server, report_comparison, row, table, tls_flags, workers_of

V3 = "/openapi/v3/apis/cert-manager.io/v1"
ROWS: dict[str, tuple[str, dict[str, str]]] = {
    "v2 JSON": ("/openapi/v2", GZIP),
    "v2 protobuf": ("/openapi/v2", {**GZIP, "Accept": PROTOBUF}),
    "v3, cert-manager": (V3, GZIP),
    "v3 index": ("/openapi/v3", GZIP),
    "Discovery": ("/apis", GZIP),
    "304": ("/openapi/v2", GZIP),
    "v2 JSON, plain": ("/openapi/v2", {}),
}
SMALL = ["v3 index", "Discovery", "304"]


def corpus_in(folder: Path) -> Path:
    folder.mkdir()
    for file in (CORPUS / "crds").rglob("*.yaml"):
        shutil.copyfile(file, folder / file.name)
    return folder


def start_kcp(folder: Path, running: contextlib.ExitStack) -> Work:
    kcp = running.enter_context(single_shard(folder))
    root = f"{kcp.url}/clusters/root"
    run("kubectl", "--kubeconfig", kcp.kubeconfig, "-s", root, "apply", "--server-side", "-Rf", CORPUS / "crds")
    eventually(lambda: b"monitoring.coreos.com" in fetch(f"{root}/openapi/v3", ADMIN).body)
    return Work([kcp.pid], root, {"Authorization": f"Bearer {ADMIN}"})


def warm(folder: Path) -> None:
    port, judge = free_port(), free_port()
    source = ["--manifests", corpus_in(folder / "crds"), *tls_flags(folder)]
    files = f"""open_file_cache max=100; {nginx_server(folder, port)} root {folder}; }}
        server {{ listen 127.0.0.1:{judge}; return 200; }}"""
    with contextlib.ExitStack() as running:
        kube = running.enter_context(Kube(folder / "kube"))
        kube.install(CORPUS / "crds")
        ours = running.enter_context(specgate(*source))
        guarded = running.enter_context(specgate(*source, "--auth=delegate", f"--upstream=http://127.0.0.1:{judge}"))
        static = running.enter_context(nginx(port, files, os.cpu_count() or 1))
        token = {"Authorization": "Bearer admin"}
        servers = {
            "specgate": Work([ours.child.pid], f"{ours.url}/clusters/root", token),
            "specgate, delegate": Work([guarded.child.pid], f"{guarded.url}/clusters/root", token),
            "kube-apiserver": Work([kube.pid()], kube.url, token),
            **({"kcp": start_kcp(folder / "kcp", running)} if "KCP_BIN" in os.environ else {}),
        }
        table("Document", "HTTP", "Server", *COLUMNS, "CPU / specgate's")
        for number, (name, (path, headers)) in enumerate(ROWS.items()):
            works = {
                label: Work(server.pids, server.url + path, server.headers | headers)
                for label, server in servers.items()
            }
            (folder / str(number)).write_bytes(fetch(works["specgate"].url, None, "GET", None, None, **headers).body)
            works["nginx"] = Work(workers_of(static.pid), f"https://127.0.0.1:{port}/{number}", token | headers)
            if name == "304":
                works.pop("kcp", None)
                for work in works.values():
                    work.headers["If-None-Match"] = fetch(work.url, None, "GET", None, None, **work.headers).headers[
                        "etag"
                    ]
                    work.status = 304
            # The slow peers cost the same over any protocol.
            fast = {label: work for label, work in works.items() if label not in ("kube-apiserver", "kcp")}
            report_comparison(name, fast, http2=False)
            report_comparison(name, works, http2=True)
            if name in SMALL:
                report_comparison(name, fast, http2=True, streams=4)


def cold(folder: Path) -> None:
    source = ["--manifests", corpus_in(folder / "crds"), *tls_flags(folder)]
    with specgate(*source) as reference, specgate(*source) as server:
        size = len(fetch(f"{reference.url}/openapi/v2", Accept_Encoding="gzip").body)
        work, delays = Work([server.child.pid], f"{server.url}/openapi/v2", GZIP), []
        with ThreadPoolExecutor() as pool:
            rush = pool.submit(measure, work, 1000, 1000 * size, True, 1000)
            while not rush.done():
                asked = time.monotonic()
                assert fetch(f"{server.url}/readyz").status == 200
                delays.append(time.monotonic() - asked)
                time.sleep(0.02)
        table("First requests at once", "Fragments", "Compiled", "p99 ms", "Slowest /readyz ms")
        builds = [f"{each.metric('cache_builds_total'):.0f}" for each in (reference, server)]
        row("1,000", *builds, f"{rush.result().p99_ms:.0f}", f"{max(delays) * 1000:.0f}")


def large_workspace(folder: Path) -> None:
    """Both start from stored CRDs: specgate from YAML files, kube-apiserver from etcd."""
    (crds := folder / "crds").mkdir()
    for copy in range(16):
        for file in (CORPUS / "crds").rglob("*.yaml"):
            text = file.read_text()
            group = re.findall(r"^  group: (\S+)", text, re.MULTILINE)[0]
            text = re.sub(rf"^(  group: |  name: \w+\.){group}$", rf"\g<1>c{copy}.{group}", text, flags=re.MULTILINE)
            (crds / f"{copy}-{file.name}").write_text(text)
    table("Server", "CRDs", "Start to first whole v2, s", "Bytes", "MiB", "Peak MiB")

    def report(name: str, started: float, document: bytes, pid: int) -> None:
        memory = [f"{resident_mib(pid, field):,.0f}" for field in ("VmRSS", "VmHWM")]
        row(name, len(list(crds.iterdir())), f"{time.monotonic() - started:.1f}", f"{len(document):,}", *memory)

    started = time.monotonic()
    with specgate("--manifests", crds, *tls_flags(folder)) as server:
        answer = fetch(f"{server.url}/openapi/v2", Accept_Encoding="gzip")
        report("specgate", started, answer.body, server.child.pid)
    paths = {path for path in answer.json()["paths"] if re.match(r"/apis/c\d+\.", path)}

    with Kube(folder / "kube") as kube:
        run("kubectl", "--kubeconfig", kube.kubeconfig, "create", "--validate=false", "-f", crds)
        eventually(lambda: len(json.loads(fetch(f"{kube.url}/apis", "admin").body)["groups"]) > 16 * 9, 300, 1)
        kube.kill_apiserver()
        time.sleep(3)
        started = time.monotonic()
        with (folder / "log").open("w") as log, process(*kube.command, stderr=log) as restarted:
            eventually(lambda: fetch(f"{kube.url}/readyz", "admin").status == 200, 600, 0.2)
            while True:
                answer, answered = fetch(f"{kube.url}/openapi/v2", "admin", Accept_Encoding="gzip"), time.monotonic()
                is_whole = answer.status == 200 and paths <= answer.json()["paths"].keys()
                started += time.monotonic() - answered if is_whole else 0
                if is_whole:
                    return report("kube-apiserver", started, answer.body, restarted.pid)
