"""Runs a real kcp from the binaries in KCP_BIN, and gives it a provider and tenants. The benchmarks use this too."""

import contextlib
import json
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import CORPUS, await_start, eventually, fetch, require_program, write_kubeconfig
from manifests import api_binding, as_resource_schema, crds_in, export_entry, kcp_object
from samples import gadget

# kcp's sharded-test-server fixes these ports, the name of the second shard, and the tokens.
FRONT, ROOT_SHARD = "https://127.0.0.1:6443", "https://127.0.0.1:6444"
SHARDED_PORTS = (*range(6443, 6446), *range(2379, 2383), *range(8010, 8013))
SINGLE_SHARD_PORTS = (6444, 2379, 2380)
SECOND_SHARD = "shard-1"
ADMIN = "admin-token"
# A workspace that a member of system:masters creates has no owner, and kcp never finishes initializing it.
OWNER = "user-5"
CLAIM = {"resource": "configmaps", "verbs": ["*"]}


def environment() -> dict[str, str]:
    """Finds kcp's programs and its plugins for kubectl."""
    assert os.environ.get("KCP_BIN"), "KCP_BIN must name the folder of kcp's binaries: see docs/development.md"
    return {**os.environ, "PATH": f"{Path(os.environ['KCP_BIN']).resolve()}:{os.environ['PATH']}"}


def processes_of(session: int) -> list[int]:
    """`launch` gives kcp a session of its own, so these are the program that it started and all its descendants."""
    members = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getsid(int(entry.name)) == session:
                members.append(int(entry.name))
    return members


@dataclass
class Kcp:
    folder: Path
    # Where users connect.
    url: str
    ca: Path
    # For the admin, at the root shard.
    kubeconfig: Path
    # The program that was started: kcp itself, or sharded-test-server.
    pid: int
    # By the last part of a workspace's path, the name of its logical cluster.
    clusters: dict[str, str] = field(default_factory=dict)

    def server_pids(self) -> list[int]:
        """The shards, the front-proxy and the cache server that sharded-test-server has started."""
        return [pid for pid in processes_of(self.pid) if pid != self.pid]

    def server_with(self, argument: str) -> tuple[int, list[str]]:
        """The id and the command line of the server that has this text among its arguments."""
        for pid in self.server_pids():
            if argument in (line := Path(f"/proc/{pid}/cmdline").read_text()):
                return pid, line.split("\0")[:-1]
        raise AssertionError(f"no server was started with {argument}")

    def create(self, workspace: str, collection: str, manifest: Any, token: str = ADMIN) -> str:
        """Returns the object's URL. Retries while kcp does not yet serve the kind or know of a new permission."""
        url = f"{self.url}/clusters/{workspace}/apis/{manifest['apiVersion']}/{collection}"

        def is_created() -> bool:
            answer = fetch(url, token, "POST", manifest)
            if answer.status in (401, 403, 404, 429) or answer.status >= 500:
                raise ConnectionError(f"POST {url}: {answer.status} {answer.body[:600]!r}")
            return bool(answer.json())

        eventually(is_created, pause=0.25)
        return f"{url}/{manifest['metadata']['name']}"

    def add_workspace(self, path: str, shard: str) -> None:
        parent, name = path.rsplit(":", 1)
        workspace = {
            "apiVersion": "tenancy.kcp.io/v1alpha1",
            "kind": "Workspace",
            "metadata": {"name": name},
            "spec": {"location": {"selector": {"matchLabels": {"name": shard}}}},
        }
        ready = await_phase(self.create(parent, "workspaces", workspace, f"{OWNER}-token"), "Ready")
        self.clusters[name] = ready["spec"]["cluster"]

    def add_admin(self, workspace: str, user: str) -> None:
        binding = {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": user},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": user}],
        }
        self.create(workspace, "clusterrolebindings", binding)


def await_object(url: str, condition: Callable[[Any], object]) -> Any:
    def probe() -> Any:
        answer = fetch(url, ADMIN)
        return answer.status == 200 and condition(found := json.loads(answer.body)) and found

    return eventually(probe, pause=0.25)


def await_phase(url: str, phase: str) -> Any:
    return await_object(url, lambda found: found.get("status", {}).get("phase") == phase)


def is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


@contextlib.contextmanager
def launch(folder: Path, command: list[str], url: str, ca: str, ports: tuple[int, ...]) -> Iterator[Kcp]:
    for port in ports:
        # Otherwise the requests would go to a kcp that someone else has started.
        assert is_free(port), f"kcp needs port {port}"
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "kcp.log"
    # Without NO_GORUN, sharded-test-server looks for kcp's source and not for its binaries.
    variables = environment() | {"NO_GORUN": "1"}
    require_program(command[0], variables["PATH"])
    with log.open("w") as output:
        child = subprocess.Popen(
            command, cwd=folder, env=variables, stdout=output, stderr=output, start_new_session=True
        )
    try:
        # kcp reports that it is ready before it can create workspaces of the default type.
        default_type = f"{url}/clusters/root/apis/tenancy.kcp.io/v1alpha1/workspacetypes/universal"
        await_start(child, log, lambda: fetch(f"{url}/readyz").status == fetch(default_type, ADMIN).status == 200)
        yield Kcp(folder, url, folder / ca, write_kubeconfig(folder, ROOT_SHARD, ADMIN, folder / ca), child.pid)
    finally:
        child.kill()
        for pid in processes_of(child.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        child.wait()
        # Its descendants hold their ports until they have exited.
        eventually(lambda: all(map(is_free, ports)))


@contextlib.contextmanager
def single_shard(folder: Path) -> Iterator[Kcp]:
    """An empty kcp in one process, whose only user is the admin."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokens.csv").write_text(f"{ADMIN},admin,0,system:masters\n")
    command = ["kcp", "start", "--token-auth-file=tokens.csv", "--secure-port=6444"]
    command += [f"--{flag}=127.0.0.1" for flag in ("bind-address", "external-hostname")]
    command += [f"--shard-{flag}-url={ROOT_SHARD}" for flag in ("base", "external", "virtual-workspace")]
    with launch(folder, command, ROOT_SHARD, ".kcp/apiserver.crt", SINGLE_SHARD_PORTS) as kcp:
        yield kcp


@contextlib.contextmanager
def sharded_with_tenants(folder: Path) -> Iterator[Kcp]:
    """Two shards behind a front-proxy. A user's token is `<user>-token`.

    | Workspace         | Shard  | Admin  | Has                                                              |
    | root:provider     | root   | user-3 | The export `shapes`: the corpus's `edge`, and a ConfigMaps claim |
    | root:alpha        | root   | user-1 | A binding to it, and the Gadget `first`                          |
    | root:beta         | second | user-2 | The same, and cert-manager's CRD of Orders                       |
    | root:alpha:nested | second |        | Nothing                                                          |

    user-4 has no rights, and user-5 owns every workspace.
    """
    schemas = [as_resource_schema(crd) for crd in crds_in(CORPUS / "edge/shapes.yaml")]
    (orders,) = crds_in(CORPUS / "crds/cert-manager/acme.cert-manager.io_orders.yaml")
    for program in ("kcp", "kcp-front-proxy", "cache-server"):
        require_program(program, environment()["PATH"])
    command = ["sharded-test-server", "--quiet", "--number-of-shards=2"]
    with launch(folder, command, FRONT, ".kcp/serving-ca.crt", SHARDED_PORTS) as kcp:
        kcp.add_admin("root", OWNER)
        add_provider(kcp, schemas)
        add_tenant(kcp, "root:alpha", "root", "user-1")
        add_tenant(kcp, "root:beta", SECOND_SHARD, "user-2")
        kcp.add_workspace("root:alpha:nested", SECOND_SHARD)
        kcp.create("root:beta", "customresourcedefinitions", orders)
        published = f"apis/{orders['spec']['group']}/v1"
        await_object(f"{FRONT}/clusters/root:beta/openapi/v3", lambda index: published in index["paths"])
        yield kcp


def add_provider(kcp: Kcp, schemas: list[Any]) -> None:
    kcp.add_workspace("root:provider", "root")
    kcp.add_admin("root:provider", "user-3")
    for schema in schemas:
        kcp.create("root:provider", "apiresourceschemas", schema)
    resources: list[Any] = [export_entry(schema) | {"storage": {"crd": {}}} for schema in schemas]
    export = kcp_object("v1alpha2", "APIExport", "shapes", resources=resources, permissionClaims=[CLAIM])
    kcp.create("root:provider", "apiexports", export)


def add_tenant(kcp: Kcp, path: str, shard: str, admin: str) -> None:
    kcp.add_workspace(path, shard)
    kcp.add_admin(path, admin)
    accepted = CLAIM | {"state": "Accepted", "selector": {"matchAll": True}}
    binding = api_binding("root:provider", "shapes", permissionClaims=[accepted])
    await_phase(kcp.create(path, "apibindings", binding), "Bound")
    kcp.create(path, "namespaces/default/gadgets", gadget("first"))
