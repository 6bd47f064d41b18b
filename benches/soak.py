"""Runs the scripted upstream and clients of tests/real/go/soak, each in a process of its own."""

import contextlib
import json
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import PROJECT, fetch, process, run
from load import tls_flags


@dataclass
class Role:
    child: "subprocess.Popen[str]"

    def counters(self) -> Counter[str]:
        assert self.child.stdin and self.child.stdout
        print(file=self.child.stdin, flush=True)
        return Counter(json.loads(self.child.stdout.readline()))


class Soak:
    def __init__(self, folder: Path, running: contextlib.ExitStack) -> None:
        self.program = folder / "soak"
        run("go", "build", "-o", self.program, "./soak", cwd=PROJECT / "tests/real/go")
        _, cert, _, key = tls = tls_flags(folder)
        self.upstream = running.enter_context(self.start("upstream", cert, key))
        assert self.upstream.child.stdout
        self.url = self.upstream.child.stdout.readline().strip()
        self.flags = [*tls, "--upstream", self.url, "--upstream-ca", cert]

    @contextlib.contextmanager
    def start(self, *arguments: object) -> Iterator[Role]:
        with process(self.program, *arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            yield Role(child)

    def broadcast(self) -> None:
        """Sends one event to each idle watch. It works only once."""
        assert fetch(f"{self.url}/broadcast").status == 200
