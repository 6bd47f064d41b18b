"""What a user of kubectl feels on a real kcp with two shards: directly, on demand and mirrored."""

import asyncio
import contextlib
import json
import re
import socket
import statistics
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from harness import kubectl, specgate, write_kubeconfig
from kcp import FRONT, sharded_with_tenants
from load import cpu_seconds, row, table, tls_flags

ROUNDS = 9
ROUND_TRIP_SECONDS = 0.03
COMMANDS = {"api-resources": ["api-resources"], "explain": ["explain", "gadgets.spec"], "apply": ["apply", "-f=-"]}
# Longer than on demand and the access check remember a caller.
PAUSE_SECONDS = 16


async def copy_late(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    loop = asyncio.get_running_loop()
    with contextlib.suppress(ConnectionError):
        while data := await source.read(1 << 20):
            loop.call_later(ROUND_TRIP_SECONDS / 2, sink.write, data)
    loop.call_later(ROUND_TRIP_SECONDS / 2, sink.close)


@contextlib.contextmanager
def far_away(url: str) -> Iterator[str]:
    """The URL of a relay that delays each direction by half a round trip."""

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        # Python 3.11 would print a traceback for each connection that is still open at the end.
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(copy_late(reader, requests), copy_late(answers, writer))

    async def serve() -> None:
        async with await asyncio.start_server(relay, sock=listener):
            await asyncio.to_thread(is_done.wait)

    is_done = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # Accepted sockets inherit it. Without it, small writes would wait for acknowledgements.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=lambda: asyncio.run(serve()))
        thread.start()
        try:
            yield f"https://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            is_done.set()
            thread.join()


def measure(config: Path, command: list[str], kcp: list[int]) -> tuple[float, float, float]:
    """Milliseconds, requests and kcp's CPU milliseconds, with an empty cache. Each apply changes the object."""
    spec = {"colour": "red", "maybe": {}, "replicas": time.monotonic_ns() % 1_000_000}
    gadget = {"apiVersion": "shapes.example.com/v1", "kind": "Gadget", "metadata": {"name": "timed"}, "spec": spec}
    cpu, started = cpu_seconds(kcp), time.monotonic()
    log = kubectl(config, "-v=6", *command, input=json.dumps(gadget))
    elapsed = time.monotonic() - started
    return elapsed * 1000, len(re.findall(r'"Response" verb=', log)), (cpu_seconds(kcp) - cpu) * 1000


def with_a_cold_cache(folder: Path) -> None:
    with contextlib.ExitStack() as running:
        kcp = running.enter_context(sharded_with_tenants(folder))
        servers = {"directly": (FRONT, kcp.ca)}
        for mode, flag, file in [("on demand", "--upstream-ca", kcp.ca), ("mirrored", "--kubeconfig", kcp.kubeconfig)]:
            server = running.enter_context(specgate("--upstream", FRONT, flag, file, *tls_flags(folder)))
            servers[mode] = (server.url, folder / "tls.crt")
        table("Command", "Round trip", "Way", "ms", "Ratio", "Requests", "kcp's CPU ms", "After a pause, ms")
        for distance in ("loopback", "30 ms"):
            configs = {}
            for mode, (url, ca) in servers.items():
                reached = url if distance == "loopback" else running.enter_context(far_away(url))
                configs[mode] = write_kubeconfig(folder, f"{reached}/clusters/root:beta", "user-2-token", ca)
            for name, command in COMMANDS.items():
                report(name, distance, command, configs, kcp.server_pids())


def report(name: str, distance: str, command: list[str], configs: dict[str, Path], kcp: list[int]) -> None:
    rounds = [{mode: measure(config, command, kcp) for mode, config in configs.items()} for _ in range(ROUNDS)]
    medians = {
        mode: [statistics.median(figures) for figures in zip(*(each[mode] for each in rounds), strict=True)]
        for mode in configs
    }
    time.sleep(PAUSE_SECONDS)
    for mode, (milliseconds, requests, cpu) in medians.items():
        ratio = milliseconds / medians["directly"][0]
        after_pause, _, _ = measure(configs[mode], command, kcp)
        row(
            name,
            distance,
            mode,
            f"{milliseconds:.0f}",
            f"{ratio:.2f}",
            f"{requests:.0f}",
            f"{cpu:.0f}",
            f"{after_pause:.0f}",
        )
