"""Every way to exhaust a limit at once, in the workspace of a large cluster and of a well-behaved user."""

import contextlib
import os
import re
import time
from collections import Counter
from pathlib import Path

from harness import Specgate, eventually, fetch, resident_mib, specgate
from load import cpu_seconds, row, table
from merging import export_at
from soak import Role, Soak

SECONDS = int(os.environ.get("SPECGATE_LIMITS_SECONDS", "600"))
# What specgate derives from the chart's memory limit of 1 GiB.
BUFFER_SIZE = "--buffer-size=448MiB"
NODES, WATCHES_PER_NODE = 5_000, 3
BEHAVIOURS = [
    "flooded-watches",
    "merged-watches",
    "small-events",
    "expired-token",
    "token-spellings",
    "leaked-watches",
    "hanging-requests",
    "idle-connections",
    "tunnels",
]
USER_ERRORS = ["request errors", "errors on new connections", "watch errors"]


def limit_metric(server: Specgate, name: str) -> Counter[str]:
    """By resource."""
    text = fetch(f"{server.admin}/metrics").body.decode()
    series = re.findall(rf'^specgate_limit_{name}\w*{{\w+="([^"]+)"}} (\S+)', text, re.MULTILINE)
    return Counter({resource: int(float(value)) for resource, value in series})


def total(roles: list[Role]) -> Counter[str]:
    return sum((role.counters() for role in roles), Counter())


def peak_usage(server: Specgate, seconds: float) -> Counter[str]:
    peak: Counter[str] = Counter()
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        peak |= limit_metric(server, "used")
        time.sleep(1)
    return peak


def all_at_once(folder: Path) -> None:
    with contextlib.ExitStack() as running:
        soak = Soak(folder, running)
        manifests = export_at(folder / "manifests", [f"{soak.url}/one", f"{soak.url}/two"])
        server = running.enter_context(specgate("--manifests", manifests, "--auth=delegate", BUFFER_SIZE, *soak.flags))
        pid, half = server.child.pid, NODES // 2
        user = running.enter_context(soak.start("user", server.url))
        time.sleep(min(SECONDS / 6, 30))
        quiet, idle = user.counters(), resident_mib(pid)

        with contextlib.ExitStack() as load:
            # Half of the nodes must keep their watches, and half must get theirs beside the misbehaving clients.
            nodes = [load.enter_context(soak.start("nodes", server.url, 0, half, WATCHES_PER_NODE))]
            eventually(lambda: total(nodes)["started"] == half * WATCHES_PER_NODE, 600, 0.5)
            user.counters()  # Starts the p99 afresh.
            cpu = cpu_seconds([pid])
            clients = {name: load.enter_context(soak.start(name, server.url)) for name in BEHAVIOURS}
            peak_used = peak_usage(server, SECONDS / 2)
            nodes.append(load.enter_context(soak.start("nodes", server.url, half, half, WATCHES_PER_NODE)))
            peak_used |= peak_usage(server, SECONDS / 2)
            meanwhile, cpu = user.counters(), cpu_seconds([pid]) - cpu
            ordinary = total(nodes)
            outcomes = {name: client.counters() for name, client in clients.items()}

        # Long enough, in a full run, for idle upstream connections to close.
        time.sleep(min(SECONDS / 4, 90))
        final = user.counters()
        table("Seconds", "Idle MiB", "Peak MiB", "MiB afterwards", "CPU, cores")
        memory = (idle, resident_mib(pid, "VmHWM"), resident_mib(pid))
        row(SECONDS, *(f"{mib:,.0f}" for mib in memory), f"{cpu / SECONDS:.2f}")

        errors = sum(final[kind] for kind in USER_ERRORS)
        table("The user's requests", "Events", "Errors", "p99 ms, quiet", "p99 ms, meanwhile", "/livez failures")
        p99s = (f"{phase['p99 µs'] / 1000:.1f}" for phase in (quiet, meanwhile))
        row(f"{final['requests']:,}", f"{final['events']:,}", errors, *p99s, final["livez failures"])

        table("Ordinary watches started", "Refused", "Ended", "Open at the end")
        row(*(f"{ordinary[name]:,}" for name in ("started", "watches refused", "watches ended", "open")))

        table("Resource", "Limit", "Peak use", "Use afterwards", "Evictions")
        limits, used, evictions = (limit_metric(server, name) for name in ("max", "used", "evictions"))
        for resource in sorted(limits):
            row(resource, *(f"{values[resource]:,}" for values in (limits, peak_used, used, evictions)))

        table("Misbehaving client", "What it got")
        for name, counts in outcomes.items():
            row(name, ", ".join(f"{outcome}: {count:,}" for outcome, count in sorted(counts.items())))

        assert final["events"] and not errors and not final["livez failures"], final
        assert not any(counts["429 without Retry-After"] for counts in outcomes.values())
        # Only the user's watch and a few of its requests may be left.
        eventually(lambda: soak.upstream.counters()["open"] <= 5, 120, 0.5)
