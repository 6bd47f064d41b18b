"""What a mirror spends on a workspace that comes or goes, in a fleet of two sizes on a scripted kcp."""

import contextlib
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import eventually, fetch, free_port, nginx, specgate, write_kubeconfig
from load import cpu_seconds, row, table
from manifests import kcp_object
from million import WATCHED, binding_status, drawn, script_kcp, tenant_binding, tenant_cluster, tenant_workspace

# Workspaces and exports.
SIZES = [(10_000, 100), (100_000, 1_000)]
# So many are created each second, and as many deleted.
RATE = 100
SECONDS = 5

# A tenant's number, and the exports that it binds.
Tenant = tuple[int, list[int]]


def schema_of(export: int) -> Any:
    group = f"export-{export}.example.com"
    names = {"plural": "widgets", "singular": "widget", "kind": "Widget", "listKind": "WidgetList"}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": {"type": "object"}}]
    spec = {"group": group, "names": names, "scope": "Namespaced", "versions": versions}
    return kcp_object("v1alpha1", "APIResourceSchema", f"v1.widgets.{group}", **spec)


@contextlib.contextmanager
def accept_watches(listener: socket.socket) -> Iterator[dict[str, socket.socket]]:
    """By resource, the connection of each watch that nginx passes on."""
    listener.settimeout(60)
    with contextlib.ExitStack() as connections:
        watches = {}
        for _ in WATCHED:
            connection = connections.enter_context(listener.accept()[0])
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            plural = connection.recv(65536).split()[1].decode().split("?")[0].rsplit("/", 1)[1]
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n")
            watches[plural] = connection
        yield watches


def events(event_type: str, tenant: Tenant, statuses: list[str]) -> dict[str, bytes]:
    """By resource, the events of one change."""
    number, bound = tenant
    objects = {
        "workspaces": [tenant_workspace(number)],
        "logicalclusters": [tenant_cluster(number)],
        "apibindings": [tenant_binding(number, export, statuses[export]) for export in bound],
    }
    return {
        plural: "".join(f'{{"type":"{event_type}","object":{item}}}\n' for item in items).encode()
        for plural, items in objects.items()
    }


def send_evenly(watches: dict[str, socket.socket], changes: list[dict[str, bytes]]) -> None:
    started = time.monotonic()
    for index, change in enumerate(changes):
        time.sleep(max(0, started + index / len(changes) * SECONDS - time.monotonic()))
        for plural, lines in change.items():
            watches[plural].sendall(lines)


def is_served(url: str, tenant: Tenant) -> bool:
    """Whether the workspace has exactly its exports' groups."""
    number, bound = tenant
    answer = fetch(f"{url}/clusters/root:tenants:w{number}/apis")
    groups = {group["name"] for group in answer.json()["groups"]} if answer.status == 200 else set()
    return {group for group in groups if group.startswith("export-")} == {f"export-{n}.example.com" for n in bound}


def is_routed(url: str, export: int) -> bool:
    """Whether a request goes to the slice's endpoint. For an unknown export, the path would stay as it is."""
    rest = f"export-{export}/clusters/*/apis/export-{export}.example.com/v1/widgets"
    answer = fetch(f"{url}/services/apiexport/root:providers/{rest}")
    return answer.body.decode() == f"/services/apiexport/providers/{rest}"


def cost_of_changes(folder: Path, workspaces: int, exports: int) -> tuple[int, float, float]:
    """The number of changes, the CPU seconds that they took, and the seconds from the last until it was served."""
    folder.mkdir()
    members = [[schema_of(export)] for export in range(exports)]
    statuses = list(map(binding_status, members))
    tenants = list(drawn(exports, workspaces + RATE * SECONDS))
    going, coming = tenants[: RATE * SECONDS], tenants[workspaces:]
    changes = [
        change
        for old, new in zip(going, coming, strict=True)
        for change in (events("DELETED", old, statuses), events("ADDED", new, statuses))
    ]
    with contextlib.ExitStack() as running:
        port, stock = free_port(), running.enter_context(specgate())
        listener = running.enter_context(socket.create_server(("127.0.0.1", 0)))
        script = script_kcp(folder / "kcp", port, stock, members, workspaces, listener.getsockname()[1])
        running.enter_context(nginx(port, script))
        config = write_kubeconfig(folder, f"http://127.0.0.1:{port}")
        server = running.enter_context(specgate("--kubeconfig", config, "--auth=none"))
        watches = running.enter_context(accept_watches(listener))
        known = server.metric("workspaces")
        assert known >= workspaces and is_served(server.url, going[0]) and not is_served(server.url, coming[0])
        # Without this, a mirror that had ignored the exports would have no routing to keep up.
        assert is_routed(server.url, exports - 1)

        before = cpu_seconds([server.child.pid])
        send_evenly(watches, changes)
        sent = time.monotonic()
        # Each watch keeps its order, and the last change needs an event from each.
        eventually(lambda: is_served(server.url, coming[-1]), 600, 0.05)
        cpu, lag = cpu_seconds([server.child.pid]) - before, time.monotonic() - sent

        assert all(is_served(server.url, tenant) for tenant in [*coming, tenants[len(going)]])
        assert all(is_served(server.url, (number, [])) for number, _ in going)
        assert server.metric("workspaces") == known and is_routed(server.url, exports - 1)
        return len(changes), cpu, lag


def at_two_sizes(folder: Path) -> None:
    """A change is one workspace created or deleted: its Workspace, its LogicalCluster and six APIBindings."""
    table("Workspaces", "Exports", "Changes", "CPU µs for each", "Ratio", "Cores", "Last one served after, ms")
    costs = []
    for workspaces, exports in SIZES:
        changes, cpu, lag = cost_of_changes(folder / str(workspaces), workspaces, exports)
        costs.append(cpu / changes * 1e6)
        sizes = (f"{figure:,.0f}" for figure in (workspaces, exports, changes, costs[-1]))
        row(*sizes, f"{costs[-1] / costs[0]:.2f}", f"{cpu / (SECONDS + lag):.2f}", f"{lag * 1000:,.0f}")
