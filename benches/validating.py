"""`specgate validate` beside kubeconform, which has specgate's JSON Schemas in a folder."""

import re
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness import BINARY, CORPUS, Kube, run
from load import row, table
from verdicts import LAYOUT, RELEASE, Verdicts, ask_server

ROUNDS = 3
CRDS = CORPUS / "crds/gateway-api"


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_mib: float
    refused: int


def timed(*command: object) -> Run:
    """GNU time is the parent, as a child of Python would start with Python's peak memory."""
    with tempfile.NamedTemporaryFile("r") as usage, tempfile.TemporaryFile("w+") as output:
        words = [str(word) for word in ("time", "--quiet", "--format=%U %S %M", "-o", usage.name, *command)]
        started = time.monotonic()
        subprocess.run(words, stdout=output, stderr=output)
        seconds = time.monotonic() - started
        user, system, peak_kib = map(float, usage.read().split())
        output.seek(0)
        refused = re.findall(r"(\d+) invalid|Invalid: (\d+)", output.read())[-1]
    return Run(seconds, user + system, peak_kib / 1024, int("".join(refused)))


def copies(objects: Path, folder: Path, count: int) -> Path:
    for number in range(count):
        (folder / str(number)).mkdir(parents=True)
        for file in objects.iterdir():
            (folder / str(number) / file.name).hardlink_to(file)
    return folder


def as_stream(objects: Path, file: Path, count: int) -> Path:
    file.write_text("".join(f"---\n{one.read_text()}\n" for one in sorted(objects.iterdir())) * count)
    return file


def beside_kubeconform(folder: Path) -> None:
    with Kube(folder / "kube", "--allow-privileged=true") as kube:
        kube.install(CRDS)
        verdicts = {
            "custom": ask_server(kube, folder / "custom", CORPUS / "objects", mutations=10),
            "built-in": ask_server(kube, folder / "built-in", CORPUS / "objects-built-in", mutations=20, built_in=True),
        }
    release = f"--kubernetes-version={RELEASE}"
    run(BINARY, "export", CRDS, release, "--builtins=kubernetes", "--document=jsonschema", "--out", folder)
    peer: list[object] = ["kubeconform", "-strict", "-summary", f"-schema-location={folder}/jsonschema/{LAYOUT}"]
    own: list[object] = [BINARY, "validate", release]
    table("Objects", "Given as", "Tool", "Seconds", "CPU, s", "Peak MiB", "Refused", "By the server", "Time / peer's")
    for count in (1, 10, 50):
        commands = {"specgate": [*own, "--schemas", CRDS], "kubeconform": peer}
        compare(commands, folder / "custom", verdicts["custom"], count)
    for count in (1, 10):
        compare({"specgate": own, "kubeconform": peer}, folder / "built-in", verdicts["built-in"], count)


def compare(commands: dict[str, list[object]], objects: Path, verdicts: Verdicts, count: int) -> None:
    inputs = {
        "files": copies(objects, Path(f"{objects}-{count}"), count),
        "one stream": as_stream(objects, Path(f"{objects}-{count}.yaml"), count),
    }
    for form, path in inputs.items():
        rounds = [{tool: timed(*command, path) for tool, command in commands.items()} for _ in range(ROUNDS)]
        seconds = {tool: statistics.median(runs[tool].seconds for runs in rounds) for tool in commands}
        for tool in commands:
            row(
                f"{len(verdicts) * count:,} {objects.name}",
                form,
                tool,
                f"{seconds[tool]:.2f}",
                f"{statistics.median(runs[tool].cpu_seconds for runs in rounds):.2f}",
                f"{max(runs[tool].peak_mib for runs in rounds):.0f}",
                f"{rounds[0][tool].refused:,}",
                f"{sum(map(bool, verdicts.values())) * count:,}",
                f"{seconds[tool] / seconds['kubeconform']:.2f}",
            )
