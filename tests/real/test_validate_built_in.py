"""`validate` beside the real server on built-in kinds, and on updates of any kind.

To judge another release, put its kube-apiserver first on the PATH and set KUBERNETES_RELEASE.
"""

import copy
import os
import time
from pathlib import Path

import pytest

from harness import CORPUS, Kube, eventually, fetch
from manifests import documents_in
from mutations import mutated_built_in, mutated_object, schemas
from verdicts import Judge, ask_about_updates, ask_server, disagreements, validate

OBJECTS = Path(__file__).parent / "objects"
SEED = int(os.environ.get("SEED", "26"))
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@pytest.fixture
def server(tmp_path):
    with Kube(tmp_path / "kube", "--allow-privileged=true") as kube:
        eventually(lambda: fetch(f"{kube.url}/api/v1/namespaces/default", "admin").status == 200)
        yield kube


def assert_finds_nearly_all(verdicts, refused):
    wrong = disagreements(verdicts, refused)
    missed = {name: why for name, why in wrong.items() if verdicts[name]}
    total = sum(map(bool, verdicts.values()))
    print(f"{len(verdicts)} objects, {total} refused, {len(missed)} missed", *missed.items(), sep="\n")
    assert {name: why for name, why in wrong.items() if name not in missed} == {}
    assert total > 1000 and len(verdicts) - total > 1000 and len(missed) <= 0.02 * total


def store(kube, folder, samples):
    """The objects as the server has stored them."""
    judge = Judge(kube, folder)
    urls = [
        f"{url}/{sample['metadata']['name']}"
        for url, sample in judge.samples(samples)
        if fetch(url, "admin", "POST", sample).status == 201
    ]
    # Controllers in the server write the status of some kinds, which changes their resourceVersion.
    time.sleep(2)
    return [fetch(url, "admin").json() for url in urls]


@pytest.mark.parametrize(
    ("samples", "mutations"), [(CORPUS / "objects-built-in", 20), (OBJECTS / "kinds.yaml", 200)], ids=["corpus", "own"]
)
def test_creates(server, tmp_path, samples, mutations):
    verdicts = ask_server(server, tmp_path / "new", samples, mutations=mutations, seed=SEED, built_in=True)
    assert_finds_nearly_all(verdicts, validate(tmp_path / "new"))


def test_updates(server, tmp_path):
    stored = store(server, tmp_path, OBJECTS / "kinds.yaml")
    assert len(stored) >= len(list(documents_in(OBJECTS / "kinds.yaml"))) - 1
    verdicts = ask_about_updates(server, tmp_path, stored, mutated_built_in, 150, SEED)
    old = f"--old={tmp_path}/old.json"
    assert_finds_nearly_all(verdicts, validate(old, tmp_path / "new"))
    # Neither what the server has stored nor the manifests that it came from are a change.
    assert validate(tmp_path / "old.json") == {}
    assert validate(old, "--ignore-missing-schemas", OBJECTS / "kinds.yaml") == {}


def test_updates_of_custom_objects(server, tmp_path):
    strict, *_ = documents_in(OBJECTS / "updates.yaml")
    lax = copy.deepcopy(strict)
    for schema in list(schemas(lax["spec"]["versions"][0]["schema"]["openAPIV3Schema"])):
        kept = ("type", "properties", "items", "additionalProperties", "x-kubernetes-preserve-unknown-fields")
        for keyword in schema.keys() - set(kept):
            del schema[keyword]
    ledgers = "/apis/updates.example.com/v1/namespaces/default/ledgers"
    fetch(server.url + CRDS, "admin", "POST", lax).json()
    server.await_served(ledgers)
    stored = store(server, tmp_path, OBJECTS / "updates.yaml")
    assert len(stored) == 4
    url = f"{server.url}{CRDS}/{strict['metadata']['name']}"
    fetch(url, "admin", "PUT", fetch(url, "admin").json() | {"spec": strict["spec"]}).json()
    empty = {"apiVersion": stored[0]["apiVersion"], "kind": "Ledger", "metadata": {"name": "empty"}, "spec": {}}
    eventually(lambda: fetch(f"{server.url}{ledgers}?dryRun=All", "admin", "POST", empty).status == 422)

    def twice(original, chance):
        return (
            mutated_object(mutated_object(original, chance), chance)
            if chance.random() < 0.3
            else mutated_built_in(original, chance)
        )

    verdicts = ask_about_updates(server, tmp_path, stored, twice, 700, SEED)
    total = sum(map(bool, verdicts.values()))
    print(f"{len(verdicts)} updates, {total} refused")
    assert total > 500 and len(verdicts) - total > 300
    refused = validate(f"--schemas={OBJECTS}/updates.yaml", f"--old={tmp_path}/old.json", tmp_path / "new")
    assert disagreements(verdicts, refused) == {}
