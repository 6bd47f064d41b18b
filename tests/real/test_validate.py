"""`validate` and the JSON Schemas beside the real server, on samples and seeded mutations of them."""

import copy
import json
import os
import re
from pathlib import Path

import pytest
import yaml

from conftest import ALL_CRDS
from harness import BINARY, CORPUS, connect, fetch, kinds_in, kubectl, require_program, run, specgate, write_kubeconfig
from mutations import ODD_VALUES, corpus_crds, places
from verdicts import LAYOUT, RELEASE, ask_server, disagreements, validate

HERE = Path(__file__).parent
SEED = int(os.environ.get("SEED", "15"))
SCHEMAS = [f"--schemas={path}" for path in ALL_CRDS]
OF_THE_SERVER = ("--builtins=kubernetes", f"--kubernetes-version={RELEASE}")


@pytest.fixture(
    scope="module", params=[(CORPUS / "objects", 15), (HERE / "objects/custom.yaml", 250)], ids=["corpus", "own"]
)
def judged(request, kube, tmp_path_factory):
    samples, mutations = request.param
    folder = tmp_path_factory.mktemp("objects")
    verdicts = ask_server(kube, folder, samples, mutations=mutations, seed=SEED)
    refused = sum(map(bool, verdicts.values()))
    print(f"{len(verdicts)} objects, {refused} refused")
    assert refused > 500 and len(verdicts) - refused > 200
    return folder, verdicts


@pytest.fixture(scope="module")
def json_schemas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schemas")
    run(BINARY, "export", *ALL_CRDS, *OF_THE_SERVER, "--document=jsonschema", "--out", folder)
    return folder / "jsonschema"


def refused_by_validators(schemas, objects):
    modules = Path(require_program("tsc")).parents[1]
    by_ajv = json.loads(
        run("node", HERE / "node/ajv.mjs", schemas, objects, env=os.environ | {"NODE_MODULES": str(modules)})
    )
    report = run("kubeconform", "-strict", "-output=json", f"-schema-location={schemas}/{LAYOUT}", objects, check=False)
    return by_ajv, {Path(one["filename"]).name: one["msg"] for one in json.loads(report)["resources"]}


def test_validate_agrees_on_every_object(judged):
    folder, verdicts = judged
    assert disagreements(verdicts, validate(*SCHEMAS, folder)) == {}


def test_with_the_servers_own_schemas_it_misses_only_what_is_not_published(judged, kube):
    folder, verdicts = judged
    wrong = disagreements(verdicts, validate(f"--kubeconfig={kube.kubeconfig}", folder))
    unpublished = re.compile(r"metadata\.name: Too long| \.spec\.replicas: Invalid")
    assert {name: why for name, why in wrong.items() if not unpublished.search(str(why))} == {}


def test_json_schemas_compile_in_ajv_and_refuse_nothing_that_the_server_takes(judged, json_schemas):
    folder, verdicts = judged
    for refused in refused_by_validators(json_schemas, folder):
        assert {name: why for name, why in refused.items() if not verdicts[name]} == {}
        print(f"{len(refused)} of {sum(map(bool, verdicts.values()))} caught")
        assert len(refused) > 0.85 * sum(map(bool, verdicts.values()))


def built_in_mutations():
    """Each sample, and each of its fields left out or given each odd value."""
    for original in yaml.safe_load_all((HERE / "objects/built-in.yaml").read_text()):
        yield original
        for position, (_, key) in enumerate(places(original)):
            for value in [..., "250ms", 2**31, "2024-01-01", *ODD_VALUES[:4], *ODD_VALUES[7:]]:
                manifest = copy.deepcopy(original)
                container, _ = list(places(manifest))[position]
                if container is manifest and key in ("apiVersion", "kind"):
                    break
                container.pop(key) if value is ... else container.__setitem__(key, value)
                yield manifest


def test_built_in_kinds_are_refused_if_they_do_not_decode_and_never_if_the_server_takes_them(
    kube, json_schemas, tmp_path
):
    via, answers = connect(kube.url), {}
    for number, manifest in enumerate(built_in_mutations()):
        version, kind = manifest["apiVersion"], manifest["kind"]
        root = f"{kube.url}/{'apis' if '/' in version else 'api'}/{version}"
        resource = next(one for one in fetch(root, "admin", via=via).json()["resources"] if one["kind"] == kind)
        url = f"{root}{'/namespaces/default' * resource['namespaced']}/{resource['name']}"
        answers[f"{number}.json"] = fetch(
            f"{url}?dryRun=All&fieldValidation=Strict", "admin", "POST", manifest, via=via
        )
        (tmp_path / f"{number}.json").write_text(json.dumps(manifest))
    taken = {name for name, answer in answers.items() if answer.status == 201}
    undecoded = {name for name, answer in answers.items() if answer.status == 400}
    assert len(taken) > 500 and len(undecoded) > 500
    offline, live = validate(tmp_path), validate(f"--kubeconfig={kube.kubeconfig}", tmp_path)
    print(f"{len(answers)} objects, {len(answers) - len(taken)} refused, {len(offline)} of them by validate")
    for refused in (offline, live, *refused_by_validators(json_schemas, tmp_path)):
        assert {name: refused[name] for name in taken & refused.keys()} == {}
    for refused in (offline, live):
        assert {name: answers[name].body for name in undecoded - refused.keys()} == {}


def test_every_object_that_a_server_stores_is_valid(kube, tmp_path):
    kinds = "namespaces,services,clusterroles,clusterrolebindings,flowschemas,apiservices,leases,configmaps,crds"
    for form in ("yaml", "json"):
        dump = kubectl(kube.kubeconfig, "get", kinds, "--all-namespaces", "--show-managed-fields", f"--output={form}")
        summary = run(BINARY, "validate", "-", input=dump)
        assert ", 0 invalid" in summary and int(summary.split(" objects:")[0].split()[-1]) > 200


def test_the_built_ins_of_kubernetes_are_those_of_the_server(kube, tmp_path):
    def resources(url, token, path):
        return sorted(fetch(f"{url}/{path}", token).json()["resources"], key=lambda resource: resource["name"])

    def merging(document):
        return {
            (name, field, key): value
            for name, schema in document["definitions"].items()
            for field, declared in schema.get("properties", {}).items()
            for key, value in declared.items()
            if name.startswith("io.k8s.")
            and key
            in (
                "type",
                "$ref",
                "x-kubernetes-patch-merge-key",
                "x-kubernetes-patch-strategy",
                "x-kubernetes-list-map-keys",
            )
        }

    with specgate("--manifests", tmp_path, *OF_THE_SERVER) as server:
        own = f"{server.url}/clusters/root"
        groups = fetch(f"{own}/apis").json()["groups"]
        real = fetch(f"{kube.url}/apis", "admin").json()["groups"][: len(groups)]
        assert groups == real and len(groups) == 20
        for path in [
            "api/v1",
            *(f"apis/{version['groupVersion']}" for group in groups for version in group["versions"]),
        ]:
            assert resources(own, None, path) == resources(kube.url, "admin", path), path
        ours, theirs = fetch(f"{own}/openapi/v2").json(), fetch(f"{kube.url}/openapi/v2", "admin").json()
        assert ("apps", "v1", "Deployment") in kinds_in(ours)
        assert merging(ours) == {key: value for key, value in merging(theirs).items() if key[0] in ours["definitions"]}
        assert "imagePullPolicy" in kubectl(
            write_kubeconfig(tmp_path, own), "explain", "deploy.spec.template.spec.containers"
        )


def test_a_user_with_no_rights_exports_and_compares_through_specgate(kube, tmp_path):
    (files := tmp_path / "files").mkdir()
    for folder in ALL_CRDS:
        (files / folder.name).symlink_to(folder)
    with specgate("--kubeconfig", kube.kubeconfig, f"--tls-self-signed={tmp_path}/own") as server:
        config = yaml.safe_load((tmp_path / "own").read_text())
        config["users"][0]["user"] = {"token": "alice"}
        (through := tmp_path / "through").write_text(json.dumps(config))
        directly = write_kubeconfig(tmp_path, kube.url, "alice", kube.ca)
        served = fetch(
            f"{server.url}/clusters/root/openapi/jsonschema/shapes.example.com/gadget_v1.json", "alice"
        ).json()
        # A mirror reads the CRD, and OpenAPI lacks its constraints on the name.
        assert served["allOf"].pop()["properties"]["metadata"]["properties"]["name"]["maxLength"] == 20
        for kubeconfig in (through, directly):
            out = tmp_path / f"{kubeconfig.name}.out"
            run(BINARY, "export", f"--kubeconfig={kubeconfig}", "--document=jsonschema", "--kind=Gadget", "--out", out)
            assert json.loads((out / "jsonschema/shapes.example.com/gadget_v1.json").read_text()) == served
            groups = ",".join({definition["spec"]["group"] for definition in corpus_crds(CORPUS)})
            environment = os.environ | {"KUBECONFIG": str(kubeconfig)}
            assert run(BINARY, "diff", "kube:", files, f"--group={groups}", env=environment).startswith("0 changes")
    refused = run(
        BINARY,
        "validate",
        f"--kubeconfig={write_kubeconfig(tmp_path, kube.url, 'wrong', kube.ca)}",
        HERE / "objects",
        check=False,
    )
    assert "401 Unauthorized" in refused
