"""What proxying costs: requests beside nginx, and idle watches."""

import asyncio
import json
import os
import resource
from pathlib import Path

from harness import Specgate, eventually, free_port, nginx, process, resident_mib, specgate
from load import COLUMNS, Work, nginx_server, report_comparison, row, table, tls_flags, workers_of

PATH = "/clusters/root/api/v1/configmaps"
# One workspace may hold a quarter of the descriptors for its watches.
WATCHES = min(10_000, resource.getrlimit(resource.RLIMIT_NOFILE)[1] // 500 * 100)


def requests(folder: Path) -> None:
    """TLS on both sides of each proxy, and HTTP/1.1 to the backend, which is all that nginx's proxy speaks."""
    (files := folder / PATH[1:]).mkdir(parents=True)
    (empty := folder / "empty").mkdir()
    for name, size in [("small", 1000), ("list", 10_000_000)]:
        (files / name).write_text(json.dumps("x" * (size - 2)))
    backend, port = free_port(), free_port()
    origin = f"{nginx_server(folder, backend).replace(' http2', '')} root {folder}; }}"
    peer = f"""upstream backend {{ server 127.0.0.1:{backend}; keepalive 64; keepalive_requests 100000000; }}
        {nginx_server(folder, port)} location / {{
            proxy_pass https://backend; proxy_set_header Connection ""; proxy_ssl_protocols TLSv1.3;
            proxy_ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256; proxy_buffering off; proxy_buffer_size 64k;
            proxy_buffers 8 64k; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
        }} }}"""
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
    """The one that is measured has HTTP/2 on both sides. A second specgate turns that into the origin's HTTP/1.1."""
    (empty := folder / "empty").mkdir()
    event = b'{"type":"ADDED","object":{}}\n'
    writers: list[asyncio.StreamWriter] = []

    async def origin(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n")
        writers.append(writer)

    async def hold(server: Specgate, port: int) -> None:
        async with await asyncio.start_server(origin, "127.0.0.1", port, backlog=WATCHES):
            idle = resident_mib(server.child.pid)
            command = [
                "h2load",
                f"-n{WATCHES}",
                "-c100",
                "-m100",
                "-r10",
                "--rate-period=200ms",
                f"{server.url}{PATH}?watch=true",
            ]
            with process(*command, stdout=-1) as load:
                await asyncio.to_thread(eventually, lambda: len(writers) == WATCHES)
                await asyncio.sleep(3)
                each = (resident_mib(server.child.pid) - idle) * 1024 / WATCHES
                for writer in writers:
                    writer.write(b"%x\r\n%s\r\n" % (len(event), event) * 10 + b"0\r\n\r\n")
                report, _ = await asyncio.to_thread(load.communicate)
            assert f"{WATCHES} 2xx" in report and f"({10 * WATCHES * len(event)}) data" in report, report
            table("Idle watches", "KiB each", "Events sent and delivered")
            row(f"{WATCHES:,}", f"{each:.1f}", f"{10 * WATCHES:,}")
            for writer in writers:
                writer.close()

    port, flags = free_port(), ["--manifests", empty, *tls_flags(folder), "--upstream-ca", folder / "tls.crt"]
    with (
        specgate(*flags, f"--upstream=http://127.0.0.1:{port}") as inner,
        specgate(*flags, "--upstream", inner.url) as server,
    ):
        asyncio.run(hold(server, port))
