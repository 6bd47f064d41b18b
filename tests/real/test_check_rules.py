"""The types and the cost of CEL rules, beside the real server."""

import copy
import json
import os
import random
import re

import pytest

from definitions import MUTATIONS, assert_same_verdicts, refusal
from harness import BINARY, CORPUS, connect, fetch, run
from manifests import crds_in
from mutations import corpus_crds, schemas
from samples import CRDS, crd, with_field
from verdicts import RELEASE

SEED = int(os.environ.get("SEED", "27"))
RULES = "x-kubernetes-validations"
BOUNDS = {"array": "maxItems", "string": "maxLength", "object": "maxProperties"}
# A word of a rule can give way to any other of its group.
GROUPS = [
    "== != < >= + - in && ||",
    "all exists exists_one filter map",
    "size matches startsWith contains split lowerAscii indexOf join isSorted sum hasValue orValue find replace",
    "self oldSelf dyn(self) string(self) [self]",
    "true 1 1.5 1u 'a' null [] {} b'a' duration('1s')",
]
WORD = re.compile(r"""'[^']*'|"[^"]*"|\w+|[=!<>]=|&&|\|\||[-+<>]""")
TEXTS = {"type": "array", "items": {"type": "string", "maxLength": 60}}
ITEMS = {"type": "array", "items": {"type": "object", "properties": {"a": TEXTS["items"], "n": {"type": "integer"}}}}
COSTLY = [
    (TEXTS, "self.all(x, self.exists_one(y, x == y))"),
    (TEXTS, "self.all(x, self.exists(y, y == x))"),
    (TEXTS, "self.all(x, self.filter(y, y.startsWith(x)).size() > 0)"),
    (TEXTS, "self.all(x, x in self.map(y, y))"),
    (TEXTS, "self.all(x, self.all(y, y.matches('^[a-z0-9]+$') && !(y in ['a', 'b'])))"),
    (TEXTS, "self.all(x, self.all(y, (x + y).size() > 0 && y.lowerAscii().split('-').size() > 0))"),
    (ITEMS, "self.all(x, self.all(y, has(y.a) ? y.a != '' : y.n > 0))"),
    (ITEMS, "self.all(x, self.all(y, (x.n > 0 ? x.n : y.n) >= 0 && self[0].n == 0))"),
    (ITEMS, "self.all(x, self.all(y, y.?n.orValue(1) >= 0 && size([x.n, y.n]) == 2))"),
]


def with_rule(schema, rule, max_items=None):
    return schema | {RULES: [{"rule": rule}]} | ({"maxItems": max_items} if max_items else {})


def changed_rule(rule, chance):
    word = chance.choice(list(WORD.finditer(rule)))
    group = next((group for group in GROUPS if word[0] in group.split()), GROUPS[-1])
    return rule[: word.start()] + chance.choice(group.split()) + rule[word.end() :]


def changed(schema, chance):
    schema = copy.deepcopy(schema)
    if chance.random() < 0.6:
        rule = chance.choice(schema[RULES])
        rule["rule"] = changed_rule(rule["rule"], chance)
    for _ in range(chance.randrange(3)):
        schema = {"type": "array", "maxItems": round(10 ** chance.uniform(0, 3)), "items": schema}
    for node in schemas(schema):
        if (bound := BOUNDS.get(node.get("type"))) in node and chance.random() < 0.25:
            node[bound] = round((node[bound] + 1) * 10 ** chance.uniform(0, 2))
            if chance.random() < 0.4:
                del node[bound]
    return schema


def test_check_agrees_on_changed_rules_and_bounds(kube, tmp_path):
    """MORE_CRDS names a folder to take the rules from, in place of the corpus."""
    definitions = crds_in(CORPUS / os.environ["MORE_CRDS"]) if "MORE_CRDS" in os.environ else corpus_crds(CORPUS)
    roots = [version["schema"]["openAPIV3Schema"] for it in definitions for version in it["spec"]["versions"]]
    with_rules = {json.dumps(schema) for root in roots for schema in list(schemas(root))[1:] if schema.get(RULES)}
    originals = [json.loads(text) for text in sorted(with_rules) if len(text) < 30_000]
    originals += [with_rule(schema, rule, 50) for schema, rule in COSTLY]
    chance = random.Random(SEED)
    mutated = (crd("Rule", with_field("a", changed(chance.choice(originals), chance))) for _ in range(MUTATIONS))
    assert_same_verdicts(kube.url + CRDS, "admin", mutated, tmp_path, RELEASE)


def test_check_agrees_on_a_keyword_of_another_type_above_a_rule(kube, tmp_path):
    text = {"type": "string", "maxLength": 253}
    kinds = [{"type": name} for name in ("object", "array", "string")] + [{"x-kubernetes-int-or-string": True}]
    kinds += [kind | kinds[-1] for kind in kinds[:2]]
    strays = [{}, {"items": text}, {"items": text, "maxItems": 1}, {"additionalProperties": text}]
    parents = [with_rule({"properties": {"b": text}}, "self.b.matches('^[a-z]+$')")]
    for ruled in (with_rule(text, rule) for rule in ["self == oldSelf", "self.matches('^[a-z]+$')"]):
        parents += [{"properties": {"b": ruled}}, {"additionalProperties": ruled}, {"items": ruled}]
    mixed = [kind | stray | parent for kind in kinds for stray in strays for parent in parents]
    definitions = [crd("Stray", with_field("a", schema)) for schema in mixed]
    assert_same_verdicts(kube.url + CRDS, "admin", definitions, tmp_path, RELEASE)


def largest_bound(schema, rule):
    definition = crd("Advised", with_field("a", with_rule(schema, rule)))
    report = run(BINARY, "check", f"--kubernetes-version={RELEASE}", "-", input=json.dumps(definition), check=False)
    return int(re.search(r"fits with a maxItems on \S*a of at most (\d+)", report)[1])


@pytest.mark.parametrize(("schema", "rule"), COSTLY)
def test_the_advised_bound_is_the_largest_that_the_server_accepts(kube, schema, rule):
    largest = largest_bound(schema, rule)
    for bound, is_refused in [(largest, False), (largest + 1, True)]:
        definition = crd("Advised", with_field("a", with_rule(schema, rule, bound)))
        assert bool(refusal(kube.url + CRDS, "admin", definition, connect(kube.url))) == is_refused


@pytest.mark.parametrize("number", range(len(COSTLY)))
def test_a_rule_runs_out_of_budget_at_the_same_length(kube, tmp_path, number):
    schema, rule = COSTLY[number]
    largest = largest_bound(schema, rule)
    definition = crd(f"Costly{number}", with_field("a", with_rule(schema, rule, largest)))
    (file := tmp_path / "crd.json").write_text(json.dumps(definition))
    spec = definition["spec"]

    def having(count):
        items = [f"{index:060}" if schema is TEXTS else {"a": f"{index:060}", "n": index} for index in range(count)]
        return {
            "apiVersion": f"{spec['group']}/v1",
            "kind": spec["names"]["kind"],
            "metadata": {"name": "a"},
            "a": items,
        }

    low, high = 1, largest + 1
    while high - low > 1:
        middle = (low + high) // 2
        report = run(BINARY, "validate", f"--schemas={file}", "-", input=json.dumps(having(middle)), check=False)
        low, high = (middle, high) if "1 valid" in report else (low, middle)
    assert low < largest
    fetch(kube.url + CRDS, "admin", "POST", definition).json()
    try:
        path = f"/apis/{spec['group']}/v1/namespaces/default/{spec['names']['plural']}"
        kube.await_served(path)
        answers = [fetch(f"{kube.url}{path}?dryRun=All", "admin", "POST", having(count)) for count in (low, high)]
        assert [answer.status for answer in answers] == [201, 422], low
    finally:
        kube.delete_crds(definition["metadata"]["name"])
