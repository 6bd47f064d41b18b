"""What proxying costs: requests beside nginx, and idle watches."""

import contextlib
import json
import os
import time
from pathlib import Path

from harness import eventually, free_port, nginx, resident_mib, specgate
from load import COLUMNS, Work, nginx_server, report_comparison, row, table, tls_flags, workers_of
from soak import Soak

PATH = "/clusters/root/api/v1/configmaps"
CALLERS, WATCHES_PER_CALLER = 5_000, 10
NGINX_PROXY = """location / {
    proxy_pass https://backend; proxy_set_header Connection ""; proxy_ssl_protocols TLSv1.3;
    proxy_ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256; proxy_buffering off; proxy_buffer_size 64k;
    proxy_buffers 8 64k; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
}"""


def nginx_upstream(port: int) -> str:
    return f"upstream backend {{ server 127.0.0.1:{port}; keepalive 64; keepalive_requests 100000000; }}"


def requests(folder: Path) -> None:
    """TLS on both sides of each proxy, and HTTP/1.1 to the backend, which is all that nginx's proxy speaks."""
    (files := folder / PATH[1:]).mkdir(parents=True)
    (empty := folder / "empty").mkdir()
    for name, size in [("small", 1000), ("list", 10_000_000)]:
        (files / name).write_text(json.dumps("x" * (size - 2)))
    backend, port = free_port(), free_port()
    origin = f"{nginx_server(folder, backend).replace(' http2', '')} root {folder}; }}"
    peer = f"{nginx_upstream(backend)} {nginx_server(folder, port)} {NGINX_PROXY} }}"
    flags = ["--manifests", empty, f"--upstream=https://127.0.0.1:{backend}", "--upstream-ca", folder / "tls.crt"]
    with (
        nginx(backend, origin),
        nginx(port, peer, os.cpu_count() or 1) as theirs,
        specgate(*flags, *tls_flags(folder)) as ours,
    ):
        table("Response", "HTTP", "Server", *COLUMNS, "CPU / specgate's")
        for name in ("small", "list"):
            works = {
                "specgate": Work([ours.child.pid], f"{ours.url}{PATH}/{name}"),
                "nginx": Work(workers_of(theirs.pid), f"https://127.0.0.1:{port}{PATH}/{name}"),
            }
            for http2 in (False, True):
                report_comparison(name, works, http2)
            if name == "small":
                report_comparison(name, works, http2=True, streams=4)


def watches(folder: Path) -> None:
    """HTTP/2 on both sides. Each caller has its own connection, whose memory counts towards its watches."""
    (empty := folder / "empty").mkdir()
    count = CALLERS * WATCHES_PER_CALLER
    with contextlib.ExitStack() as running:
        soak = Soak(folder, running)
        server = running.enter_context(specgate("--manifests", empty, *soak.flags))
        idle = resident_mib(server.child.pid)
        nodes = running.enter_context(soak.start("nodes", server.url, 0, CALLERS, WATCHES_PER_CALLER))
        eventually(lambda: nodes.counters()["started"] == count, 600, 0.5)
        time.sleep(3)
        each = (resident_mib(server.child.pid) - idle) * 1024 / count
        assert (counters := nodes.counters()) == {"started": count, "open": count}, counters
        assert soak.upstream.counters()["HTTP/2.0 watches"] == count
        soak.broadcast()
        eventually(lambda: nodes.counters()["events"] >= count, 600, 0.5)
        assert (counters := nodes.counters()) == {"started": count, "open": count, "events": count}, counters
        table("Idle watches", "Callers", "KiB each", "Events sent and delivered")
        row(f"{count:,}", f"{CALLERS:,}", f"{each:.1f}", f"{count:,}")
