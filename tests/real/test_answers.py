"""What a real server answers, against the bundle and the Python client made from it."""

import base64
import json
import re
import sys
from pathlib import Path

import pytest
from openapi_schema_validator import OAS30Validator

from generators import download, generate_python
from harness import BINARY, CORPUS, GVK, Kube, eventually, fetch, kubectl, run, specgate
from samples import CRDS, sample

OBJECTS = Path(__file__).parent / "objects"
# The server lists these, but no client can make one.
NOT_CREATED = {"ComponentStatus"}
# Go would write null, but the server refuses an object that lacks them.
NOT_SENT = re.compile(
    r"(Spec\.selector|ScaleIO\w+\.secretRef|Webhook\.(sideEffects|admissionReviewVersions)|HTTPIngress\w+\.\w+"
    r"|PodSpec\.containers|PolicyRule\.(verbs|apiGroups|resources|nonResourceURLs)|Subjects\.subjects|\.monitors"
    r"|Endpoint\.addresses|\.nodeSelectorTerms|Requirement\.values|SuccessPolicy\.rules|RequestSpec\.request|List\.items)$"
)
DECODER = """
import json, sys
from workspace_api_client import models
classes = {name.lower(): getattr(models, name) for name in models.__all__}
for name, answer in json.load(sys.stdin).items():
    print(len(classes[name.lower()].from_dict(answer).to_dict()["items"]))
"""


def lists_in(bundle):
    """By schema name, the path that lists a kind in all namespaces, and the kind."""
    lists = {}
    for path, item in bundle["paths"].items():
        if "{" not in path and "get" in item:
            answer = item["get"]["responses"]["200"]["content"]["application/json"]["schema"]
            lists[answer["$ref"].split("/")[-1]] = (path, item["get"][GVK]["kind"])
    return lists


@pytest.fixture(scope="module")
def populated(tmp_path_factory):
    """A server of its own, as it gets an object of every kind."""
    with Kube(tmp_path_factory.mktemp("answers")) as kube:
        kube.install(CORPUS / "crds", CORPUS / "edge")
        kubectl(kube.kubeconfig, "create", "-f", OBJECTS / "sparse.yaml")
        request_certificate(kube)
        with specgate("--kubeconfig", kube.kubeconfig) as server:
            for crd in fetch(kube.url + CRDS, "admin").json()["items"]:
                create_one(server.url, crd["spec"])
            yield f"{server.url}/clusters/root"


def create_one(server, spec):
    """From the explorer's example."""
    version = next(version["name"] for version in spec["versions"] if version["storage"])
    page = f"{server}/openapi/ui/kinds/{spec['group']}/{spec['names']['kind'].lower()}_{version}.json"
    namespace = "/namespaces/default" if spec["scope"] == "Namespaced" else ""
    path = f"/apis/{spec['group']}/{version}{namespace}/{spec['names']['plural']}"
    fetch(server + path, "admin", "POST", fetch(page, "admin").json()["example"]).json()


def request_certificate(kube):
    command = "openssl req -new -newkey ed25519 -nodes -subj /CN=a -keyout key.pem -out request.pem"
    run(*command.split(), cwd=kube.folder)
    request = base64.b64encode((kube.folder / "request.pem").read_bytes()).decode()
    spec = {"request": request, "signerName": "example.com/a", "usages": ["client auth"]}
    manifest = sample("certificates.k8s.io/v1", "CertificateSigningRequest", "sparse", **spec)
    kubectl(kube.kubeconfig, "create", "-f=-", input=json.dumps(manifest))


@pytest.fixture(scope="module")
def answers(populated):
    def answer(path):
        return eventually(lambda: (listed := fetch(populated + path, "admin")).status == 200 and listed).json()

    bundle = fetch(f"{populated}/openapi/bundle", "admin").json()
    return {path: answer(path) for path, _ in lists_in(bundle).values()}


@pytest.mark.parametrize("names", ["long", "short"])
def test_the_list_of_every_kind_is_valid(populated, answers, names):
    bundle = fetch(f"{populated}/openapi/bundle?names={names}", "admin").json()
    lists = lists_in(bundle)
    assert len(lists) > 120
    assert {kind for path, kind in lists.values() if not answers[path]["items"]} <= NOT_CREATED
    validator = OAS30Validator(bundle)
    faults = [
        f"{path} {list(error.path)}: {error.message[:200]}"
        for name, (path, _) in lists.items()
        for error in validator.evolve(schema={"$ref": f"#/components/schemas/{name}"}).iter_errors(answers[path])
    ]
    assert faults == []


@pytest.mark.parametrize("names", ["long", "short"])
def test_the_python_client_decodes_the_list_of_every_kind(populated, answers, names, tmp_path):
    file = download(populated, tmp_path, f"names={names}")
    generate_python(file)
    lists = {name: answers[path] for name, (path, _) in lists_in(json.loads(file.read_text())).items()}
    decoded = run(sys.executable, "-B", "-c", DECODER, input=json.dumps(lists), cwd=tmp_path)
    assert decoded.split() == [str(len(answer["items"])) for answer in lists.values()]


def test_the_nullable_fields_are_those_that_go_writes_as_null_and_the_server_does_not_refuse():
    bundle = json.loads(run(BINARY, "export", "--builtins=kubernetes", "--document=bundle"))["components"]["schemas"]

    def takes_null(schema):
        target = schema.get("allOf", [schema])[0].get("$ref")
        return takes_null(bundle[target.split("/")[-1]]) if target else OAS30Validator(schema).is_valid(None)

    compared = 0
    for definition, nulls in json.loads(run("goclient", "nulls")).items():
        if not definition.startswith("io.k8s.api."):
            continue
        *_, package, version, name = definition.split(".")
        package = {"rbac": "rbac(authorization)?", "flowcontrol": "flowcontrol(apiserver)?"}.get(package, package)
        for key in filter(re.compile(f"{package}{name}{version}", re.IGNORECASE).fullmatch, bundle):
            for field, schema in bundle[key].get("properties", {}).items():
                is_sent = field in nulls and not NOT_SENT.search(f"{name}.{field}")
                is_a_time = "Time" in json.dumps(schema.get("allOf", "")) or "RawExtension" in json.dumps(
                    schema.get("allOf", "")
                )
                assert takes_null(schema) == (is_sent or is_a_time), (definition, field)
                compared += 1
    assert compared > 1500
