"""CEL rules, formats and patterns: each fault that the real server finds, and no other."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
import yaml

from harness import CORPUS, connect, fetch
from mutations import corpus_crds, nodes
from samples import CRDS, crd, sample
from verdicts import validate

STRING = {"type": "string", "maxLength": 40}
INTEGER = {"type": "integer"}


def list_of(items, **more):
    return {"type": "array", "maxItems": 5, "items": items, **more}


def object_of(properties, **more):
    return {"type": "object", "properties": properties, **more}


KEYED = list_of(
    object_of({"name": STRING}, required=["name"]),
    **{"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
)
FIELDS = {
    "text": (STRING, "héllo"),
    "count": (INTEGER, 7),
    "ratio": ({"type": "number"}, 2),
    "port": ({"x-kubernetes-int-or-string": True, "maxLength": 9}, "http"),
    "namespace": (STRING, "n"),
    "nothing": (STRING | {"nullable": True}, None),
    "missing": (STRING, None),
    "data": (STRING | {"format": "byte"}, "YWJj"),
    "wait": (STRING | {"format": "duration"}, "1h30m"),
    "days": (STRING | {"format": "duration"}, "2 days"),
    "day": (STRING | {"format": "date"}, "2024-02-29"),
    "time": (STRING | {"format": "date-time"}, "2024-02-29T12:30:00+01:00"),
    "object": (object_of({"inner": STRING, "gone": STRING}), {"inner": "i"}),
    "labels": ({"type": "object", "maxProperties": 5, "additionalProperties": STRING}, {"a": "x", "b": "y"}),
    "numbers": (list_of(INTEGER), [3, 1, 2]),
    "set": (list_of(STRING, **{"x-kubernetes-list-type": "set"}), ["a", "b"]),
    "keyed": (KEYED, [{"name": "a"}, {"name": "b"}]),
    **{name: (INTEGER, value) for value, name in enumerate(["a-b", "c.d", "e/f", "g__h", "i_j"], 1)},
}
FORMATS = [
    "bsonobjectid",
    "uri",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "cidr",
    "mac",
    "uuid",
    "uuid3",
    "uuid4",
    "uuid5",
    "isbn",
    "isbn10",
    "isbn13",
    "creditcard",
    "ssn",
    "hexcolor",
    "rgbcolor",
    "byte",
    "password",
    "date",
    "duration",
    "date-time",
    "datetime",
    "k8s-short-name",
    "k8s-long-name",
    "int32",
    "unknown",
]
TEXTS = r"""|a|ab-c|a-b|a.b|a.example.com|A.example.COM|example.c0m|-a.io|a..io|é.io|a.io.|/path|*|a:b|1:b|//a/b
    |/a%zz|https://a.io:80/b?c#d|https://a b/|https://a.io:x|https://u:p@[::1]:1/|https://[a]/|http://%41/
    |a@b|a.b@c.io|@a|a@|A B <a@b.io>|"a b"@c|a@b (c)|a..b@c|a@[1.2.3.4]|1.2.3.4|01.2.3.004|1.2.3.256|1.2.3
    |::1|::ffff:1.2.3.4|1::2::3|::00001|fe80::1%eth0|1:2:3:4:5:6:7::|10.0.0.1/8|010.0.0.0/08|10.0.0.0/33
    |::/128|00:1a:2B:3c:4d:5e|00-1a-2b-3c-4d-5e-6f-70|001a.2b3c.4d5e|001a2b3c4d5e|507f1f77bcf86cd799439011
    |123e4567-e89b-32d3-a456-426614174000|0-321-75104-3|080442957X|123E4567E89B42D3B456426614174000
    |123e4567-e89b-52d3-c456-426614174000|978-0321751041|978-0321751042|123-45-6789|123456789
    |4111 1111 1111 1111|4111111111111112|378282246310005|#fff|A0b1C2|#ffff|rgb(0, 128,255)|rgb(01,2,3)|YQ==
    |YR==|YQ=|YWJj|YW Jj|2024-02-29|2023-02-29|2024-2-9|2024-02-29T23:59:59Z|2024-02-29t23:59:59.5z
    |2024-02-29T24:00:00Z|2024-02-29T23:59:60Z|2024-02-29T23:59:59|2024-02-29T23:59:59+99:99
    |2024-02-29 23:59:59Z|1h30m|-1.5s|0|1|3 days|1y|x2wk|.s|1.h|5µs|99999999999999999999s""".replace(
    "\n    ", ""
).split("|")
PATTERNS = [
    r"^\w+$",
    r"^[\w-.]+$",
    r"\d{4}\b",
    r"^\S+\s",
    r"(?i)^A\.",
    r"^\pL\.",
    r"^[^\PL]\.",
    r"[[:upper:]]{3}",
    r"\Q//\E",
    r"[[]",
    r"[]/]",
    r"^.{3}\z",
    r"a{,2}",
    r"\x{e9}",
    r"\056",
    r"^[+--]",
    r"[a&&b]",
    r"(?s:.)@(?P<n>b)",
    r"^(a|)$",
    r"\:\/",
    r"^[^a-z]*?$",
    r"\B\d",
]


@pytest.fixture
def probe(kube, tmp_path):
    """Installs a kind with these fields, and compares the faults in each of the objects, by field."""
    installed = []

    def compare(kind, fields, specs):
        definition = crd(kind, object_of({"spec": object_of(fields)}))
        fetch(kube.url + CRDS, "admin", "POST", definition).json()
        installed.append(definition["metadata"]["name"])
        path = f"/apis/probe.example.com/v1/namespaces/default/{kind.lower()}s"
        kube.await_served(path)
        (folder := tmp_path / kind).mkdir()
        (folder / "crd.json").write_text(json.dumps(definition))
        via, expected = connect(kube.url), {}
        for number, spec in enumerate(specs):
            manifest = sample("probe.example.com/v1", kind, "a") | {"spec": spec}
            (folder / f"{number}.json").write_text(json.dumps(manifest))
            answer = fetch(f"{kube.url}{path}?dryRun=All", "admin", "POST", manifest, via=via)
            assert answer.status in (201, 422), answer.body
            expected[f"{number}.json"] = json.loads(answer.body).get("details", {}).get("causes", [])
        found = validate(folder)
        assert "crd.json" not in found
        return [(causes, found.get(name, [])) for name, causes in expected.items()]

    yield compare
    for name in installed:
        fetch(f"{kube.url}{CRDS}/{name}", "admin", "DELETE")


def test_each_expression_is_true_false_or_an_error_as_on_the_server(probe):
    lines = (Path(__file__).parent / "probes/rules.cel").read_text().splitlines()[1:]
    # CEL compares only what has one type, and one schema has one type.
    lines = [line.replace("self.reversed", "[self.keyed[1], self.keyed[0]]") for line in lines]
    schemas = {name: schema for name, (schema, _) in FIELDS.items()}
    value = {name: value for name, (_, value) in FIELDS.items() if name != "missing"}
    rules = {"x-kubernetes-validations": [{"rule": line, "message": f"<{n}>"} for n, line in enumerate(lines)]}
    [(causes, faults)] = probe("Expression", {"it": object_of(schemas, **rules)}, [{"it": value}])

    def outcomes(messages):
        told = {int(message.rsplit("<", 1)[1].split(">")[0]): message for message in messages}
        return [
            n in told and ("error" if "evaluat" in told[n] or "did not match" in told[n] else "false")
            for n in range(len(lines))
        ]

    expected, found = outcomes(cause["message"] for cause in causes), outcomes(fault["cause"] for fault in faults)
    wrong = [f"{want} {got}: {line}" for line, want, got in zip(lines, expected, found, strict=True) if want != got]
    assert not wrong, "\n".join(wrong)
    assert Counter(expected)["error"] > 15 and Counter(expected)[False] > 60


def test_formats_and_patterns_take_what_the_server_takes(probe):
    schemas = [{"format": name} for name in FORMATS] + [{"pattern": pattern} for pattern in PATTERNS]
    fields = {f"f{number}": {"type": "string", **schema} for number, schema in enumerate(schemas)}
    results = probe("Text", fields, [dict.fromkeys(fields, text) for text in TEXTS])
    wrong, refusing = [], Counter()
    for text, (causes, faults) in zip(TEXTS, results, strict=True):
        expected, found = ({one["field"].removeprefix("spec.") for one in side} for side in (causes, faults))
        wrong += [f"{text!r} {fields[name]} refused={name in expected}" for name in expected ^ found]
        refusing.update(expected)
    assert not wrong, "\n".join(wrong)
    assert len(refusing) > len(fields) - 8


def instance(schema, chance, words):
    """A value that is well-formed, so that the rules run."""
    formatted = {"date-time": "2024-01-01T00:00:00Z", "duration": "1h", "byte": "YQ==", "uri": "/a", "cidr": "::/0"}
    kind = schema.get("type", "integer")
    if "enum" in schema:
        return chance.choice(schema["enum"])
    if kind == "object":
        optional = chance.random() ** 2
        properties = schema.get("properties", {})
        wanted = [name for name in properties if name in schema.get("required", []) or chance.random() < optional]
        if isinstance(values := schema.get("additionalProperties"), dict):
            return {chance.choice(words): instance(values, chance, words)}
        return {name: instance(properties[name], chance, words) for name in wanted}
    if kind == "array":
        return [
            instance(schema["items"], chance, words) for _ in range(min(chance.randrange(4), schema.get("maxItems", 9)))
        ]
    if kind == "string":
        return formatted.get(schema.get("format")) or chance.choice(words)[: schema.get("maxLength")]
    return chance.choice([True, False]) if kind == "boolean" else chance.choice([0, 1, 80, 443])


def test_every_rule_of_the_corpus_is_evaluated_as_on_the_server(probe):
    holders = {}
    for node in (node for definition in corpus_crds(CORPUS) for node in nodes(definition["spec"])):
        if isinstance(node.get("x-kubernetes-validations"), list):
            holders.setdefault(json.dumps(node["x-kubernetes-validations"]), node)
    chance, words = random.Random(15), ["a", "b", "", "/a", "/a//b", "*.a.io", "HTTP", "HTTPS", "TCP", "1s", "1.2.3.4"]
    fields = {}
    for number, holder in enumerate(holders.values()):
        fields[f"f{number}"] = without(holder, {"default", "description", "oneOf", "anyOf"})
    specs = [{name: instance(schema, chance, words)} for name, schema in fields.items() for _ in range(25)]
    messages = {rule["message"].strip() for holder in holders.values() for rule in holder["x-kubernetes-validations"]}
    wrong, seen = [], set()
    for spec, (causes, faults) in zip(specs, probe("Corpus", fields, specs), strict=True):
        expected = {message for message in messages if any(cause["message"].endswith(message) for cause in causes)}
        found = {message for message in messages if any(fault["cause"].endswith(message) for fault in faults)}
        seen |= expected
        if expected != found or bool(causes) != bool(faults):
            wrong.append(yaml.dump([spec, causes, faults]))
    assert not wrong, wrong[0]
    print(f"{len(specs)} objects broke {len(seen)} of {len(messages)} rules")
    assert len(seen) > len(messages) / 2


def without(schema, keywords):
    """`default` stays where a list needs it for a key."""
    kept = {key: value for key, value in schema.items() if key not in keywords}
    for key in ("items", "additionalProperties"):
        if isinstance(kept.get(key), dict):
            kept[key] = without(kept[key], keywords)
    if "properties" in kept:
        kept["properties"] = {
            name: without(child, keywords - {"default"}) for name, child in kept["properties"].items()
        }
    return kept
