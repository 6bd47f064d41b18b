"""What one request takes in instructions, allocations, copied bytes and system calls, beside nginx.

Unlike timings, these repeat on a busy machine. SPECGATE_PROFILES names a folder in which to keep valgrind's output.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from documents import ROWS, corpus_in
from harness import BINARY, eventually, fetch, free_port, nginx, process, run, specgate
from load import Work, measure, nginx_server, row, table, tls_flags
from proxying import NGINX_PROXY, PATH, nginx_upstream

REQUESTS = 1_000
WARM_UP = 100
# mimalloc's functions for Rust, and libc's for C. nginx's pools count only when they call libc.
ALLOCATOR = re.compile(r"(mi_\w*alloc\w*|malloc|calloc|realloc|memalign|posix_memalign)([@'].*)?")

Child = subprocess.Popen[str]
# Starts a server under the given tool, and yields its process and each request by name.
Server = Callable[[tuple[str, ...]], contextlib.AbstractContextManager[tuple[Child, dict[str, Work]]]]
# A request's name, and whether it uses HTTP/2.
Case = tuple[str, bool]


@dataclass
class Counts:
    instructions: float
    allocations: float
    copied_bytes: float
    system_calls: dict[str, float]

    def totals(self) -> list[float]:
        return [self.instructions, self.allocations, self.copied_bytes, sum(self.system_calls.values())]


def sender(work: Work, http2: bool) -> Callable[[int], object]:
    """One request at a time: with more, a server that a tool has slowed would handle them in larger batches."""
    size = len(fetch(work.url, None, "GET", None, None, **work.headers).body)
    return lambda count: measure(work, count, count * size, http2, clients=1)


def keep(output: Path, label: str, case: Case) -> None:
    if kept := os.environ.get("SPECGATE_PROFILES"):
        Path(kept).mkdir(parents=True, exist_ok=True)
        stem = f"{label}-{case[0]}-http{2 if case[1] else 1}".lower().replace(" ", "-")
        shutil.copyfile(output, Path(kept, f"{stem}.{output.name}"))


def read_profile(file: Path) -> tuple[int, int]:
    """Instructions, and calls to the allocator from outside it."""
    text, caller, callee, allocations = file.read_text(), "", "", 0
    for key, value in re.findall(r"^(fn|cfn|calls)=(.*)", text, re.MULTILINE):
        if key == "fn":
            caller = value
        elif key == "cfn":
            callee = value
        elif ALLOCATOR.fullmatch(callee) and not ALLOCATOR.fullmatch(caller) and not re.match("_?mi_", caller):
            allocations += int(value.split()[0])
    return int(re.findall(r"^totals: (\d+)", text, re.MULTILINE)[0]), allocations


def profile(folder: Path, label: str, server: Server, cases: list[Case]) -> Iterator[tuple[float, float]]:
    """Instructions and allocations for each case. A connection with one request is subtracted, for its handshake."""
    output = folder / "callgrind.out"
    options = ("--instr-atstart=no", "--compress-strings=no", f"--callgrind-out-file={output}")
    # specgate polls its certificate files on a timer, which is no part of a request.
    skipped = ("--toggle-collect=specgate::util::reload::hashes_of", "--collect-atstart=yes")
    pipes = f"--vgdb-prefix={folder}/vgdb"
    with server(("valgrind", "-q", "--tool=callgrind", pipes, *options, *skipped)) as (child, works):
        control = partial(run, "vgdb", pipes, f"--pid={child.pid}")
        senders = [sender(works[name], http2) for name, http2 in cases]
        control("instrumentation", "on")
        for (name, http2), send in zip(cases, senders, strict=True):
            send(WARM_UP)
            totals = []
            for count in (1, 1 + REQUESTS):
                control("zero")
                send(count)
                control("dump")
                (dump,) = folder.glob("callgrind.out.*")
                totals.append(read_profile(dump.replace(output)))
            keep(output, label, (name, http2))
            instructions, allocations = ((many - one) / REQUESTS for one, many in zip(*totals, strict=True))
            yield instructions, allocations


def copied_bytes(folder: Path, label: str, server: Server, cases: list[Case]) -> Iterator[float]:
    """Bytes through libc's memcpy and the like, so not inlined copies. DHAT reports at exit, so each case is a run."""
    output = folder / "dhat.json"

    def copies(loaded: Case | None) -> tuple[Counter[str], Counter[str]]:
        """Calls and bytes, by stack."""
        tool = ("valgrind", "-q", "--tool=dhat", "--mode=copy", "--vgdb=no", "--num-callers=4")
        with server((*tool, f"--dhat-out-file={output}")) as (child, works):
            for name, http2 in cases:
                sender(works[name], http2)(WARM_UP + REQUESTS * ((name, http2) == loaded))
            # Neither server handles this signal, so there is no graceful shutdown to wait for.
            child.send_signal(signal.SIGVTALRM)
            child.wait()
        report = json.loads(output.read_text())
        calls, sizes = Counter[str](), Counter[str]()
        for point in report["pps"]:
            stack = " ".join(report["ftbl"][frame] for frame in point["fs"])
            calls[stack] += point["tbk"]
            sizes[stack] += point["tb"]
        return calls, sizes

    idle_calls, idle_sizes = copies(None)
    for case in cases:
        calls, sizes = copies(case)
        keep(output, label, case)
        # Start-up copies far more than the requests do, and not the same each time, so only their stacks count.
        stacks = [stack for stack, more in (calls - idle_calls).items() if more >= REQUESTS / 2]
        yield sum(sizes[stack] - idle_sizes[stack] for stack in stacks) / REQUESTS


def system_calls(folder: Path, server: Server, cases: list[Case]) -> Iterator[dict[str, float]]:
    output = folder / "strace.txt"

    def trace(pid: int, send: Callable[[int], object], count: int) -> Counter[str]:
        with process("strace", "-cf", "-U", "name,calls", "-o", output, "-p", pid, stderr=subprocess.PIPE) as tracer:
            assert tracer.stderr
            assert "attached" in (line := tracer.stderr.readline()), line
            send(count)
            tracer.send_signal(signal.SIGINT)
            tracer.communicate()
        lines = re.findall(r"^(?!total)(\w+) +(\d+)$", output.read_text(), re.MULTILINE)
        assert lines, output.read_text()
        return Counter({name: int(calls) for name, calls in lines})

    with server(()) as (child, works):
        for name, http2 in cases:
            (send := sender(works[name], http2))(WARM_UP)
            more = trace(child.pid, send, 1 + REQUESTS) - trace(child.pid, send, 1)
            yield {call: count / REQUESTS for call, count in more.most_common()}


def count_all(folder: Path, label: str, server: Server, cases: list[Case]) -> list[Counts]:
    profiles = list(profile(folder, label, server, cases))
    copies = list(copied_bytes(folder, label, server, cases))
    calls = list(system_calls(folder, server, cases))
    return [Counts(*pair, copied, called) for pair, copied, called in zip(profiles, copies, calls, strict=True)]


def our_server(flags: list[object], requests: dict[str, tuple[str, dict[str, str]]]) -> Server:
    @contextlib.contextmanager
    def start(tool: tuple[str, ...]) -> Iterator[tuple[Child, dict[str, Work]]]:
        with specgate(*flags, launcher=(*tool, BINARY)) as server:
            yield server.child, {name: Work([], server.url + path, sent) for name, (path, sent) in requests.items()}

    return start


def their_server(folder: Path, http: str, server: str, requests: dict[str, tuple[str, dict[str, str]]]) -> Server:
    """nginx without a master process, so that the process under the tool is the one that serves."""

    @contextlib.contextmanager
    def start(tool: tuple[str, ...]) -> Iterator[tuple[Child, dict[str, Work]]]:
        port, config = free_port(), folder / "nginx.conf"
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        config.write_text(f"""daemon off; master_process off; pid {folder}/pid; events {{}}
            http {{
                access_log off; proxy_http_version 1.1; ssl_protocols TLSv1.3;
                {"".join(f"{kind}_temp_path {folder}/temporary;" for kind in kinds)}
                {http} {nginx_server(folder, port)} {server} }}
            }}""")
        with process(*tool, "nginx", "-e", "stderr", "-c", config) as child:
            eventually(lambda: socket.create_connection(("127.0.0.1", port))).close()
            url = f"https://127.0.0.1:{port}"
            yield child, {name: Work([], url + path, sent) for name, (path, sent) in requests.items()}

    return start


def report(folder: Path, names: list[str], ours: Server, theirs: Server) -> None:
    cases = [(name, http2) for name in names for http2 in (True, False)]
    results = count_all(folder, "specgate", ours, cases), count_all(folder, "nginx", theirs, cases)
    for (name, http2), *pair in zip(cases, *results, strict=True):
        for label, counts in zip(("specgate", "nginx"), pair, strict=True):
            totals = (f"{total:,.{digits}f}" for total, digits in zip(counts.totals(), (0, 1, 0, 1), strict=True))
            calls = ", ".join(f"{call} {count:.1f}" for call, count in counts.system_calls.items() if count >= 0.05)
            row(name, 2 if http2 else 1.1, label, *totals, calls)


def proxied(folder: Path) -> None:
    """The servers of `proxying.requests`."""
    (files := folder / PATH[1:]).mkdir(parents=True)
    (files / "small").write_text(json.dumps("x" * 998))
    (empty := folder / "empty").mkdir()
    backend = free_port()
    requests: dict[str, tuple[str, dict[str, str]]] = {"Proxied GET": (f"{PATH}/small", {})}
    flags = ["--manifests", empty, f"--upstream=https://127.0.0.1:{backend}", "--upstream-ca", folder / "tls.crt"]
    with nginx(backend, f"{nginx_server(folder, backend).replace(' http2', '')} root {folder}; }}"):
        ours = our_server([*flags, *tls_flags(folder)], requests)
        report(folder, list(requests), ours, their_server(folder, nginx_upstream(backend), NGINX_PROXY, requests))


def documents(folder: Path) -> None:
    """The servers of `documents.warm`."""
    flags = ["--manifests", corpus_in(folder / "crds"), *tls_flags(folder)]
    ours, theirs = {}, {}
    with specgate(*flags) as server:
        for number, name in enumerate(("v3 index", "Discovery")):
            path, headers = ROWS[name]
            sent = headers | {"Authorization": "Bearer admin"}
            ours[name], theirs[name] = (f"/clusters/root{path}", sent), (f"/{number}", sent)
            (folder / str(number)).write_bytes(fetch(server.url + ours[name][0], None, "GET", None, None, **sent).body)
    static = their_server(folder, "open_file_cache max=100;", f"root {folder};", theirs)
    report(folder, list(ours), our_server(flags, ours), static)


def beside_nginx(folder: Path) -> None:
    table("Request", "HTTP", "Server", "Instructions", "Allocations", "Copied bytes", "System calls", "Which")
    proxied(folder)
    documents(folder)
