"""What a real server and `specgate check` each make of the same mutated definitions."""

import http.client
import json
import os
import random
import re

from harness import BINARY, connect, fetch, run
from mutations import mutated

MUTATIONS = int(os.environ.get("MUTATIONS", "2500"))
SEED = int(os.environ.get("SEED", "15"))
LARGEST_MUTATED = 60_000


def refusal(url, token, definition, via):
    try:
        answer = fetch(f"{url}?dryRun=All&fieldValidation=Strict", token, "POST", definition, via=via)
    except http.client.RemoteDisconnected:
        via.close()
        return "the server's handler panics"
    return None if answer.status in (201, 409) else answer.body.decode()


def assert_check_agrees(url, token, definitions, folder, release):
    chance = random.Random(SEED)
    small = [definition for definition in definitions if len(json.dumps(definition)) < LARGEST_MUTATED]
    edge = [definition for definition in small if definition["spec"]["group"] == "shapes.example.com"]
    originals = definitions + [chance.choice(chance.choice([small, edge])) for _ in range(MUTATIONS)]
    assert_same_verdicts(url, token, (mutated(original, chance) for original in originals), folder, release)


def assert_same_verdicts(url, token, definitions, folder, release):
    via, verdicts = connect(url), {}
    for number, definition in enumerate(definitions):
        verdicts[number] = refusal(url, token, definition, via)
        (folder / f"m{number}").mkdir()
        (folder / f"m{number}/crd.json").write_text(json.dumps(definition, indent=1))
    report = run(BINARY, "check", f"--kubernetes-version={release}", folder, check=False)
    problems = {int(found[1]): found[0] for found in re.finditer(r"/m(\d+)/crd.json:\d+: (?!note:).*", report)}
    # A later kcp has this field, so it is a note.
    noted = {int(number) for number in re.findall(r"/m(\d+)/crd.json:\d+: note: .*kcp 0.32 drops", report)}
    refused = {number for number, why in verdicts.items() if why}
    differing = (refused ^ problems.keys()) - noted
    wrong = {number: (verdicts[number] or problems[number])[-400:] for number in differing}
    costly = sum("exceeds budget" in verdicts[number] for number in refused)
    print(f"{len(verdicts)} definitions, {len(refused)} refused, {costly} for their cost, {len(wrong)} differ")
    assert not wrong, json.dumps(wrong, indent=1)[:12000]
    assert len(verdicts) / 5 < len(problems) < len(verdicts) * 4 / 5
