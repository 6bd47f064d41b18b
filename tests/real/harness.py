"""Starts and stops the real programs, all on loopback. The benchmarks use this too."""

import contextlib
import gzip
import http.client
import json
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from samples import CRDS

PROJECT = Path(__file__).resolve().parents[2]
CORPUS = Path(os.environ.get("SPECGATE_CORPUS", PROJECT.parent / "shared/corpus")).resolve()
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")).resolve()
BINARY = Path(os.environ.get("SPECGATE_BINARY", TARGET / "release" / "specgate"))
GVK = "x-kubernetes-group-version-kind"
AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
PROTOBUF = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf"
UNVERIFIED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
UNVERIFIED.check_hostname = False
UNVERIFIED.verify_mode = ssl.CERT_NONE

T = TypeVar("T")


def require_corpus(*paths: Path) -> None:
    """Without this, a test that reads every file of a missing folder would pass."""
    for path in (CORPUS, *paths):
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            raise FileNotFoundError(
                f"{path} is missing or empty. SPECGATE_CORPUS names the folder of the test data, "
                'and "The corpus" in docs/development.md says what it must contain.'
            )


def require_program(name: object, path: str | None = None) -> str:
    """Where the program is, on `path` or else on PATH."""
    if found := shutil.which(str(name), path=path):
        return found
    raise AssertionError(
        f"{name} is missing. tests/real/run and benches/run build specgate and install the programs that they need, "
        "except kcp's, which must be in the folder that KCP_BIN names."
    )


def command_line(command: tuple[object, ...], options: dict[str, Any]) -> list[str]:
    """The arguments for `subprocess`. A relative path is not checked, because it depends on the child's folder."""
    words = [str(word) for word in command]
    if "/" not in words[0] or words[0].startswith("/"):
        require_program(words[0], (options.get("env") or {}).get("PATH"))
    return words


def run(*command: object, check: bool = True, **options: Any) -> str:
    """Standard output and error together."""
    done = subprocess.run(
        command_line(command, options),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
        **options,
    )
    assert not check or done.returncode == 0, f"{command} failed:\n{done.stdout[-6000:]}"
    return str(done.stdout)


def eventually(probe: Callable[[], T], seconds: float = 60, pause: float = 0.02) -> T:
    """The first true value of `probe`."""
    deadline, failure = time.monotonic() + seconds, ""
    while True:
        try:
            if value := probe():
                return value
            failure = ""
        except (OSError, http.client.HTTPException) as error:
            failure = f": {error}"
        assert time.monotonic() < deadline, f"it did not happen within {seconds} s{failure}"
        time.sleep(pause)


def free_port(count: int = 1) -> int:
    """The first of `count` free ports in a row, below the range that the kernel hands out itself."""
    while True:
        first = 20000 + int.from_bytes(os.urandom(2)) % 10000
        with contextlib.suppress(OSError), contextlib.ExitStack() as sockets:
            for port in range(first, first + count):
                sockets.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        assert self.status < 300, (self.status, self.body[:600])
        return json.loads(gzip.decompress(self.body) if self.headers["content-encoding"] else self.body)


def connect(url: str, tls: ssl.SSLContext = UNVERIFIED) -> http.client.HTTPConnection:
    parts = urlsplit(url)
    assert parts.hostname == "127.0.0.1", f"{url} is not on loopback"
    if parts.scheme == "https":
        return http.client.HTTPSConnection(parts.netloc, context=tls, timeout=300)
    return http.client.HTTPConnection(parts.netloc, timeout=300)


def fetch(
    url: str,
    token: str | None = None,
    method: str = "GET",
    body: object = None,
    via: http.client.HTTPConnection | None = None,
    **headers: str,
) -> Answer:
    """Follows no redirect. `via` is a connection to use and leave open."""
    connection = via or connect(url)
    sent = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
    sent |= {"Authorization": f"Bearer {token}"} if token else {}
    sent |= {name.replace("_", "-"): value for name, value in headers.items()}
    try:
        connection.request(method, "/" + url.split("/", 3)[3], None if body is None else json.dumps(body), sent)
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())
    finally:
        if not via:
            connection.close()


def kinds_in(document: Any) -> dict[tuple[str, str, str], Any]:
    """The schemas of a v2 or v3 document, by group, version and kind."""
    schemas = document.get("definitions") or document["components"]["schemas"]
    claims = [
        ((gvk["group"], gvk["version"], gvk["kind"]), body) for body in schemas.values() for gvk in body.get(GVK, [])
    ]
    assert len(claims) == len(dict(claims)), "a kind has two definitions"
    return dict(claims)


def resident_mib(pid: int, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


@contextlib.contextmanager
def process(*command: object, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command_line(command, options), text=True, **options) as child:
        try:
            yield child
        finally:
            child.kill()


def await_start(server: "subprocess.Popen[Any]", log: Path, is_ready: Callable[[], bool]) -> None:
    """Shows the end of the log if the server exits or does not get ready."""
    try:
        eventually(lambda: server.poll() is not None or is_ready(), 240, 0.25)
        assert server.poll() is None, f"it exited with {server.returncode}"
    except AssertionError as error:
        raise AssertionError(f"{server.args!r} did not start: {error}\n{log.read_text()[-4000:]}") from None


@dataclass
class Specgate:
    url: str
    admin: str
    child: "subprocess.Popen[str]"
    log: Path

    def metric(self, series: str) -> float:
        lines = fetch(f"{self.admin}/metrics").body.decode().splitlines()
        return sum(float(line.rsplit(" ", 1)[1]) for line in lines if line.startswith(f"specgate_{series}"))


@contextlib.contextmanager
def specgate(
    *flags: object, port: int = 0, launcher: tuple[object, ...] = (BINARY,), cwd: Path | None = None
) -> Iterator[Specgate]:
    command = [*launcher, "serve", "--listen", f"127.0.0.1:{port}", "--admin-listen", "127.0.0.1:0", *flags]
    with tempfile.NamedTemporaryFile() as log, process(*command, stdout=subprocess.PIPE, stderr=log, cwd=cwd) as child:
        try:
            assert child.stdout
            url, admin = (child.stdout.readline().split()[-1] for _ in range(2))
            eventually(lambda: child.poll() is not None or fetch(f"{admin}/readyz").status == 200, 600, 0.005)
            assert child.poll() is None
            yield Specgate(url, admin, child, Path(log.name))
            assert "panicked" not in Path(log.name).read_text()
        except BaseException:
            print(Path(log.name).read_text()[-4000:])
            raise


@contextlib.contextmanager
def nginx(port: int, http_block: str, workers: int = 1) -> Iterator["subprocess.Popen[str]"]:
    with tempfile.TemporaryDirectory() as folder:
        temporary = "".join(
            f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        Path(folder, "nginx.conf").write_text(f"""
            daemon off; pid {folder}/pid; worker_processes {workers}; {"user root;" if os.geteuid() == 0 else ""}
            events {{ worker_connections 4096; }}
            http {{
                access_log off; {temporary} proxy_http_version 1.1; ssl_protocols TLSv1.3;
                map $http_upgrade $connection_upgrade {{ default upgrade; "" ""; }}
                {http_block}
            }}""")
        with process("nginx", "-e", "stderr", "-c", f"{folder}/nginx.conf") as master:
            try:
                eventually(lambda: socket.create_connection(("127.0.0.1", port))).close()
                yield master
            finally:
                master.terminate()
                master.wait()


class Kube:
    """A real kube-apiserver and its etcd. The token `admin` may do anything, and `alice` and `bob` have no roles."""

    def __init__(self, folder: Path, *flags: str) -> None:
        self.folder, self.port, self.flags = folder, free_port(3), flags
        self.url, self.ca = f"https://127.0.0.1:{self.port}", folder / "certs/apiserver.crt"

    def __enter__(self) -> "Kube":
        self.folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as running:

            def start(*command: str) -> "subprocess.Popen[str]":
                with (self.folder / f"{command[0]}.log").open("w") as log:
                    return running.enter_context(process(*command, stdout=log, stderr=log))

            storage, peers = (f"http://127.0.0.1:{self.port + offset}" for offset in (1, 2))
            etcd = start(
                "etcd",
                f"--data-dir={self.folder}/etcd",
                f"--listen-client-urls={storage}",
                f"--advertise-client-urls={storage}",
                f"--listen-peer-urls={peers}",
                f"--quota-backend-bytes={4 * 10**9}",
            )
            await_start(etcd, self.folder / "etcd.log", lambda: fetch(f"{storage}/health").status == 200)
            self.command = self.prepare_apiserver(storage)
            self.apiserver = start(*self.command)
            log = self.folder / "kube-apiserver.log"
            await_start(self.apiserver, log, lambda: fetch(f"{self.url}/readyz", "admin").status == 200)
            self.kubeconfig = write_kubeconfig(self.folder, self.url, "admin", self.ca)
            self.running = running.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.running.close()

    def prepare_apiserver(self, storage: str) -> list[str]:
        """Writes the files that kube-apiserver needs, and returns its command line."""
        tokens, key = self.folder / "tokens.csv", self.folder / "service-accounts.key"
        users = enumerate([("admin", "system:masters"), ("alice", "team-a"), ("bob", "team-b")], 1)
        tokens.write_text("".join(f"{user},{user},{uid},{group}\n" for uid, (user, group) in users))
        run("openssl", "genrsa", "-out", key, 2048)
        settings = {
            "etcd-servers": storage,
            "secure-port": self.port,
            "cert-dir": self.ca.parent,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            # The reconciler refuses to advertise a loopback address.
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.0.0.0/24",
            "authorization-mode": "RBAC",
            "token-auth-file": tokens,
            "service-account-issuer": "https://127.0.0.1",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            # No controller creates the default ServiceAccount, which this plugin demands for a Pod.
            "disable-admission-plugins": "ServiceAccount",
        }
        return ["kube-apiserver", *(f"--{name}={value}" for name, value in settings.items()), *self.flags]

    def pid(self) -> int:
        return self.apiserver.pid

    def kill_apiserver(self) -> None:
        """etcd keeps running, so `command` starts a server with the same objects."""
        self.apiserver.kill()
        self.apiserver.wait()

    def install(self, *manifests: Path) -> None:
        require_corpus(*manifests)
        kubectl(self.kubeconfig, "apply", "--server-side", "-R", *(f"-f={path}" for path in manifests))
        self.await_crds()

    def await_crds(self) -> None:
        listed = fetch(self.url + CRDS, "admin").json()["items"]
        specs = [crd["spec"] for crd in listed]
        wanted = {(s["group"], v["name"], s["names"]["kind"]) for s in specs for v in s["versions"] if v["served"]}
        eventually(lambda: wanted <= kinds_in(fetch(f"{self.url}/openapi/v2", "admin").json()).keys(), 600, 0.5)

    def delete_crds(self, *names: str) -> None:
        """Deleting a CRD whose objects were never listed can stall for minutes. Any change to the CRD resumes it."""
        urls = [f"{self.url}{CRDS}/{name}" for name in names]
        for url in urls:
            fetch(url, "admin", "DELETE").json()

        def are_gone() -> bool:
            change = {"metadata": {"annotations": {"waiting": str(time.monotonic())}}}
            return {fetch(url, "admin", "PATCH", change).status for url in urls} == {404}

        eventually(are_gone, pause=1)

    def await_served(self, path: str) -> None:
        """An APIService is served late. So is a new kind, whose lists get 429 until its watch cache is filled."""
        eventually(lambda: fetch(self.url + path, "admin").status == 200)


def kubectl_command(kubeconfig: Path, *arguments: object, program: str = "kubectl") -> list[object]:
    return [program, f"--kubeconfig={kubeconfig}", f"--cache-dir={tempfile.mkdtemp(dir=kubeconfig.parent)}", *arguments]


def kubectl(kubeconfig: Path, *arguments: object, program: str = "kubectl", **options: Any) -> str:
    return run(*kubectl_command(kubeconfig, *arguments, program=program), **options)


def write_kubeconfig(folder: Path, server: str, token: str = "none", ca: Path | None = None) -> Path:
    trust = {"certificate-authority": str(ca)} if ca else {}
    descriptor, name = tempfile.mkstemp(dir=folder, suffix=".kubeconfig")
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "it",
        "clusters": [{"name": "it", "cluster": {"server": server, **trust}}],
        "users": [{"name": "it", "user": {"token": token}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    }
    with open(descriptor, "w") as file:
        json.dump(config, file)
    return Path(name)


def certificate(
    folder: Path, name: str = "tls", subject: str = "/CN=localhost", signer: tuple[Path, Path] | None = None
) -> tuple[Path, Path]:
    """A certificate for 127.0.0.1 and its key. Without a signer it is its own CA, as `openssl req` makes it."""
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    signing = ["-CA", signer[0], "-CAkey", signer[1], "-addext", "basicConstraints=CA:FALSE"] if signer else []
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1"
    run(*request.split(), "-subj", subject, "-out", cert, "-keyout", key, *signing)
    return cert, key
