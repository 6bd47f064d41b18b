"""What the real server and `specgate validate` each make of the same objects. The benchmarks use this too."""

import contextlib
import functools
import json
import random
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

from harness import BINARY, Kube, connect, fetch
from manifests import documents_in
from mutations import mutated_object

# Where kubeconform finds a kind's schema.
LAYOUT = "{{.Group}}/{{.ResourceKind}}_{{.ResourceAPIVersion}}.json"


def ask_server(kube: Kube, out: Path, *samples: Path, mutations: int, seed: int = 1) -> dict[str, str | None]:
    """By file name in `out`, why the server refuses each sample and each mutation of a valid sample, or None.

    Only custom kinds that the server has are asked about.
    """
    via, chance = connect(kube.url), random.Random(seed)
    verdicts: dict[str, str | None] = {}

    @functools.cache
    def collection(api_version: str, kind: str) -> str | None:
        discovery = fetch(root := f"{kube.url}/apis/{api_version}", "admin", via=via)
        for resource in [] if discovery.status == 404 else discovery.json()["resources"]:
            if resource["kind"] == kind and "/" not in resource["name"]:
                return f"{root}/{'namespaces/default/' if resource['namespaced'] else ''}{resource['name']}"
        return None

    def is_accepted(url: str, manifest: Any) -> bool:
        answer = fetch(f"{url}?dryRun=All&fieldValidation=Strict", "admin", "POST", manifest, via=via)
        # A conflict with a stored object is only found after validation.
        accepted = answer.status in (201, 409)
        (file := out / f"{len(verdicts):05}.yaml").write_text(json.dumps(manifest, indent=1))
        verdicts[file.name] = None if accepted else json.loads(answer.body)["message"]
        return accepted

    out.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(via):
        for sample in documents_in(*samples):
            if "." not in sample.get("apiVersion", ""):
                continue
            sample.setdefault("metadata", {}).pop("namespace", None)
            if (url := collection(sample["apiVersion"], sample["kind"])) and is_accepted(url, sample):
                for _ in range(mutations):
                    is_accepted(url, mutated_object(sample, chance))
    assert verdicts, f"the server has none of the kinds in {samples}"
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
