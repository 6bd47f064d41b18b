"""What the real server and `specgate validate` each make of the same objects. The benchmarks use this too."""

import contextlib
import json
import os
import random
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness import BINARY, Kube, connect, fetch
from manifests import documents_in
from mutations import mutated_built_in, mutated_object

# Where kubeconform finds a kind's schema.
LAYOUT = "{{.Group}}/{{.ResourceKind}}_{{.ResourceAPIVersion}}.json"


# The release of the kube-apiserver that the tests run.
RELEASE = os.environ.get("KUBERNETES_RELEASE", "1.34")

Verdicts = dict[str, str | None]
Mutate = Callable[[Any, random.Random], Any]


class Judge:
    """Writes each object to a file in `out`, and records by file name why the server refuses it, or None."""

    def __init__(self, kube: Kube, out: Path) -> None:
        self.kube, self.out, self.via = kube, out, connect(kube.url)
        self.verdicts: Verdicts = {}
        self.resources: dict[str, list[Any]] = {}
        out.mkdir(parents=True, exist_ok=True)

    def collection(self, manifest: Any) -> str | None:
        """None if the server lacks the kind."""
        version = manifest.get("apiVersion", "")
        root = f"{self.kube.url}/{'apis' if '/' in version else 'api'}/{version}"
        if root not in self.resources:
            discovery = fetch(root, "admin", via=self.via)
            self.resources[root] = discovery.json().get("resources", []) if discovery.status == 200 else []
        for resource in self.resources[root]:
            if resource["kind"] == manifest.get("kind") and "/" not in resource["name"]:
                return f"{root}/{'namespaces/default/' if resource['namespaced'] else ''}{resource['name']}"
        return None

    def accepts(self, method: str, url: str, manifest: Any) -> bool:
        (file := self.out / f"{len(self.verdicts):05}.yaml").write_text(json.dumps(manifest, indent=1))
        try:
            answer = fetch(f"{url}?dryRun=All&fieldValidation=Strict", "admin", method, manifest, via=self.via)
        except ConnectionError:
            self.via.close()
            self.verdicts[file.name] = "the server's validation panics"
            return False
        # A create's conflict with a stored object is only found after validation.
        is_accepted = answer.status < 300 or (answer.status, method) == (409, "POST")
        self.verdicts[file.name] = None if is_accepted else json.loads(answer.body)["message"]
        return is_accepted

    def samples(self, *files: Path) -> Iterator[tuple[str, Any]]:
        """Those whose kind the server has, each with the URL of its collection."""
        for sample in documents_in(*files):
            sample.setdefault("metadata", {}).pop("namespace", None)
            if url := self.collection(sample):
                yield url, sample


def ask_server(
    kube: Kube, out: Path, *samples: Path, mutations: int, seed: int = 1, built_in: bool = False
) -> Verdicts:
    """Tries to create each sample, and mutations of each valid one. Without `built_in`, only custom objects."""
    judge, chance = Judge(kube, out), random.Random(seed)
    with contextlib.closing(judge.via):
        for url, sample in judge.samples(*samples):
            if (built_in or "." in sample["apiVersion"]) and judge.accepts("POST", url, sample):
                for _ in range(mutations):
                    judge.accepts("POST", url, (mutated_built_in if built_in else mutated_object)(sample, chance))
    assert judge.verdicts, f"the server has none of the kinds in {samples}"
    return judge.verdicts


def ask_about_updates(kube: Kube, folder: Path, stored: list[Any], mutate: Mutate, count: int, seed: int) -> Verdicts:
    """Tries to replace each stored object by mutations of it. Writes `old.json`, and the mutations in `new`."""
    judge, chance = Judge(kube, folder / "new"), random.Random(seed)
    (folder / "old.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": stored}))
    with contextlib.closing(judge.via):
        for old in stored:
            name = old["metadata"]["name"]
            for new in [old, *(mutate(old, chance) for _ in range(count))]:
                if new["metadata"].get("name") == name:
                    judge.accepts("PUT", f"{judge.collection(old)}/{name}", new)
    return judge.verdicts


def validate(*arguments: object) -> dict[str, list[Any]]:
    """The faults, by file name. Fails if anything is left unchecked."""
    command = [
        str(word) for word in (BINARY, "validate", "--output=json", f"--kubernetes-version={RELEASE}", *arguments)
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode in (0, 1) and "not checked" not in done.stderr, done.stderr[-3000:]
    faults: dict[str, list[Any]] = defaultdict(list)
    for fault in json.loads(done.stdout)["faults"]:
        faults[Path(fault["file"]).name].append(fault)
    assert done.returncode == bool(faults)
    return dict(faults)


def disagreements(verdicts: Verdicts, refused: dict[str, Any]) -> dict[str, Any]:
    return {name: why or refused[name] for name, why in verdicts.items() if bool(why) != (name in refused)}
