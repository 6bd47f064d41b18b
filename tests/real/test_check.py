"""`check` beside the real server, on the corpus's CRDs and seeded mutations of them."""

import http.client
import json
import os
import random
import re

from harness import BINARY, CORPUS, connect, fetch, run
from mutations import corpus_crds, mutated
from samples import CRDS

MUTATIONS = int(os.environ.get("MUTATIONS", "2500"))
SEED = int(os.environ.get("SEED", "15"))
LARGEST_MUTATED = 60_000
# What only CEL's type checker and cost estimate can tell.
NOT_CHECKED = re.compile("found no matching overload|does not support field selection|exceeds budget|evaluate to a")


def refusal(url, definition, via):
    try:
        answer = fetch(f"{url}?dryRun=All&fieldValidation=Strict", "admin", "POST", definition, via=via)
    except http.client.RemoteDisconnected:
        via.close()
        return "the server's handler panics"
    return None if answer.status in (201, 409) else json.loads(answer.body)["message"]


def test_the_corpus_has_no_problem():
    for folder in [*(CORPUS / "crds").iterdir(), CORPUS / "edge", *CORPUS.glob("kcp/v*/*")]:
        assert run(BINARY, "check", folder).startswith("0 problems"), folder


def test_check_agrees_with_the_server_on_mutations(kube, tmp_path):
    chance, via, verdicts = random.Random(SEED), connect(kube.url), {}
    everything = corpus_crds(CORPUS)
    small = [definition for definition in everything if len(json.dumps(definition)) < LARGEST_MUTATED]
    edge = [definition for definition in small if definition["spec"]["group"] == "shapes.example.com"]
    originals = everything + [chance.choice(chance.choice([small, edge])) for _ in range(MUTATIONS)]
    for number, original in enumerate(originals):
        definition = mutated(original, chance)
        verdicts[number] = refusal(f"{kube.url}{CRDS}", definition, via)
        (tmp_path / f"m{number}").mkdir()
        (tmp_path / f"m{number}/crd.json").write_text(json.dumps(definition, indent=1))
    report = run(BINARY, "check", tmp_path, check=False)
    problems = {int(found[1]): found[0] for found in re.finditer(r"/m(\d+)/crd.json:\d+: (?!note:).*", report)}
    excused = {number for number, why in verdicts.items() if why and NOT_CHECKED.search(why) and number not in problems}
    wrong = {
        number: (why or problems[number])[-400:]
        for number, why in verdicts.items()
        if bool(why) != (number in problems) and number not in excused
    }
    print(f"{len(verdicts)} CRDs, {sum(map(bool, verdicts.values()))} refused, {len(excused)} only by CEL's checker")
    assert not wrong, json.dumps(wrong, indent=1)[:6000]
    assert len(verdicts) / 4 < len(problems) < len(verdicts) * 3 / 4 and len(excused) < len(verdicts) / 50
