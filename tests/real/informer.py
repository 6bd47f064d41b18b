"""Runs a client-go informer of Gadgets, and keeps what it reports."""

import contextlib
import os
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness import eventually, process

EVENTS = ("added", "updated", "deleted")


@dataclass
class Informer:
    child: "subprocess.Popen[str]"
    lines: list[list[str]] = field(default_factory=list)

    def read(self) -> None:
        assert self.child.stdout
        for line in self.child.stdout:
            self.lines.append(line.split())

    def events(self) -> list[tuple[str, str, int]]:
        return [(line[0], line[1], int(line[2])) for line in list(self.lines) if line[0] in EVENTS]

    def objects(self) -> dict[str, int]:
        """Each object's resource version, by `<cluster>|<namespace>/<name>`."""
        last = {key: (event, version) for event, key, version in self.events()}
        return {key: version for key, (event, version) in last.items() if event != "deleted"}

    def requests(self, *kinds: str) -> int:
        """`list`, `watch`, or `stream` for a watch that begins with every object."""
        return sum(line[0] in kinds for line in list(self.lines))

    def endpoints(self) -> list[str]:
        """The URLs that it has started to follow."""
        return sorted(line[1] for line in list(self.lines) if line[0] == "endpoint")

    def update(self, key: str) -> None:
        print(key, file=self.child.stdin, flush=True)


@contextlib.contextmanager
def informer(kubeconfig: Path, streams_lists: bool = False, slice_name: str = "") -> Iterator[Informer]:
    """With `slice_name`, it runs at each of the slice's URLs, and gives every Gadget the label `reconciled`."""
    mode = ["follow", kubeconfig, slice_name] if slice_name else ["informer", kubeconfig]
    command = ["goclient", *mode, "shapes.example.com", "v1", "gadgets"]
    environment = {**os.environ, "KUBE_FEATURE_WatchListClient": str(streams_lists)}
    with process(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as child:
        running = Informer(child)
        reader = threading.Thread(target=running.read)
        reader.start()
        try:
            eventually(lambda: ["synced"] in running.lines)
            yield running
        finally:
            child.kill()
            reader.join()
