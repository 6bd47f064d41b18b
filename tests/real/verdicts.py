"""What the real server and `specgate validate` each make of the same objects. The benchmarks use this too."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

from harness import BINARY, TOOLS, Kube, run

# Where kubeconform finds a kind's schema.
LAYOUT = "{{.Group}}/{{.ResourceKind}}_{{.ResourceAPIVersion}}.json"


def ask_server(kube: Kube, out: Path, *samples: Path, mutations: int, seed: int = 1) -> dict[str, str | None]:
    """Writes the samples and their mutations to `out`. By file name, why the server refuses each, or None."""
    run("python3", TOOLS / "verdicts", kube.folder, out, *samples, f"--mutations={mutations}", f"--seed={seed}")
    verdicts: dict[str, str | None] = json.loads((out / "verdicts.json").read_text())
    (out / "verdicts.json").unlink()
    return verdicts


def validate(*arguments: object) -> dict[str, list[Any]]:
    """The faults, by file name. Fails if anything is left unchecked."""
    command = [str(word) for word in (BINARY, "validate", "--output=json", *arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode in (0, 1) and "not checked" not in done.stderr, done.stderr[-3000:]
    faults: dict[str, list[Any]] = defaultdict(list)
    for fault in json.loads(done.stdout)["faults"]:
        faults[Path(fault["file"]).name].append(fault)
    assert done.returncode == bool(faults)
    return dict(faults)


def disagreements(verdicts: dict[str, str | None], refused: dict[str, Any]) -> dict[str, Any]:
    return {name: why or refused[name] for name, why in verdicts.items() if bool(why) != (name in refused)}
