"""Clients generated from the served bundle, unedited, against a real kube-apiserver behind specgate."""

import json
import os
import shutil
import sys

import pytest

from generators import (
    CLIENTS,
    TSC,
    download,
    generate_python,
    openapi_generator,
    prepare_node,
    run_java,
    run_typescript,
)
from harness import eventually, fetch, kubectl, run
from samples import CRDS, crd, sample, with_field

SHORT = CLIENTS / "short"
KINDS = "kind=AWSMachine&kind=RolloutManager&kind=Gadget"
COUNTS = "/apis/probe.example.com/v1/namespaces/default/counts"
GO_OPTIONS = "--additional-properties=withGoMod=false"


@pytest.fixture(scope="module")
def root(kube, mirrored):
    """With a kind that has two fields which differ by an underscore, as Istio's do."""
    twins = {"type": "object", "properties": {name: {"type": "integer"} for name in ("copyPercent", "copy_percent")}}
    fetch(kube.url + CRDS, "admin", "POST", crd("Twin", with_field("spec", twins))).json()
    kube.await_served("/apis/probe.example.com/v1/twins")
    eventually(lambda: fetch(f"{mirrored.url}/openapi/bundle?kind=Twin", "admin").status == 200)
    yield f"{mirrored.url}/clusters/root"
    kube.delete_crds("twins.probe.example.com")
    eventually(lambda: b"Twin" not in fetch(f"{kube.url}/openapi/v2", "admin").body)


@pytest.fixture(scope="module")
def older_bundle(kube, root, tmp_path_factory):
    """A bundle with short names. After it is made, the server's Count gains a field at each of two levels."""
    spec = with_field("total", {"type": "integer"}) | {"required": ["total"]}
    # In Go, these two would collide with generated methods.
    spec["properties"] |= {"get": with_field("path"), "set": {"type": "array", "items": with_field("name")}}
    definition = crd("Count", schema := with_field("spec", spec))
    fetch(kube.url + CRDS, "admin", "POST", definition).json()
    eventually(lambda: fetch(f"{root}/openapi/bundle?kind=Count", "admin").status == 200)
    query = f"{KINDS}&kind=ConfigMap,Certificate,Twin,Count&names=short"
    bundle = download(root, tmp_path_factory.mktemp("older"), query)
    spec["properties"]["unit"], schema["properties"]["owner"] = {"type": "string"}, with_field("team")
    kubectl(kube.kubeconfig, "replace", "-f", "-", input=json.dumps(definition))
    yield bundle
    kube.delete_crds("counts.probe.example.com")
    eventually(lambda: b"probe.v1.Count" not in fetch(f"{kube.url}/openapi/v2", "admin").body)


@pytest.fixture
def short(kube, older_bundle, tmp_path):
    """The older bundle, for a program that must read the Count `newer`, raise its total and lose no field."""
    count = sample("probe.example.com/v1", "Count", "newer", total=1, unit="kg", set=[]) | {"owner": {"team": "a"}}
    eventually(lambda: fetch(f"{kube.url}{COUNTS}?fieldValidation=Strict", "admin", "POST", count).status == 201)
    yield shutil.copy(older_bundle, tmp_path / "api.json")
    stored = fetch(f"{kube.url}{COUNTS}/newer", "admin").json()
    fetch(f"{kube.url}{COUNTS}/newer", "admin", "DELETE").json()
    assert (stored["spec"], stored.get("owner")) == ({"total": 2, "unit": "kg", "set": []}, {"team": "a"})


def run_python(program, bundle, root):
    generate_python(bundle)
    run(sys.executable, program, root, "admin", env={**os.environ, "PYTHONPATH": str(bundle.parent)})


def test_python(root, tmp_path):
    run_python(CLIENTS / "client.py", download(root, tmp_path, KINDS), root)


def test_python_with_short_names(root, short):
    run_python(SHORT / "client.py", short, root)


def test_a_map_is_a_dict_in_pydantic(older_bundle, tmp_path):
    options = ["--input-file-type=openapi", "--output-model-type=pydantic_v2.BaseModel", "--output=models.py"]
    options += ["--enum-field-as-literal=one", "--use-one-literal-as-default"]
    run("datamodel-codegen", "--input", older_bundle, *options, cwd=tmp_path)
    program = "import models; it = models.ConfigMap(data={'k': 'v'}); print(it.data['k'], it.model_dump_json())"
    printed = run(sys.executable, "-c", program, cwd=tmp_path)
    assert printed.startswith("v ") and '"kind":"ConfigMap"' in printed
    assert run(sys.executable, "-c", "import models; print(models.Twin().kind)", cwd=tmp_path) == "Twin\n"
    assert "kg" in run(sys.executable, "-c", "import models; print(models.CountSpec(total=1, unit='kg'))", cwd=tmp_path)


def test_typescript(root, tmp_path):
    prepare_node(tmp_path)
    for patch, kinds in [("merge", KINDS), ("apply", "kind=Gadget"), ("json", "kind=Gadget")]:
        run("openapi-ts", "-i", download(root, tmp_path, f"{kinds}&patch={patch}"), "-o", patch, cwd=tmp_path)
    run_typescript(CLIENTS / "client.ts", tmp_path, root, "admin")


@pytest.mark.parametrize(
    ("program", "generator"),
    [("hey-api.ts", "openapi-ts -i ./api.json -o api"), ("openapi-fetch.ts", "openapi-typescript api.json -o api.ts")],
)
def test_typescript_with_short_names(root, short, tmp_path, program, generator):
    prepare_node(tmp_path)
    run(*generator.split(), cwd=tmp_path)
    run_typescript(SHORT / program, tmp_path, root, "admin")


def test_typescript_gets_exact_types_if_only_preserving_objects_are_open(root, tmp_path):
    prepare_node(tmp_path)
    run(
        "openapi-ts",
        "-i",
        download(root, tmp_path, "kind=Gadget&names=short&open=preserving"),
        "-o",
        "api",
        cwd=tmp_path,
    )
    run(*TSC, shutil.copy(SHORT / "exact.ts", tmp_path), cwd=tmp_path)


def test_java(root, tmp_path):
    twins = "--name-mappings=copy_percent=copyPercentSnake"
    run_java(CLIENTS / "Client.java", download(root, tmp_path, f"{KINDS}&kind=Twin"), root, "admin", options=[twins])


def test_java_with_short_names(root, short):
    run_java(SHORT / "Client.java", short, root, "admin")


@pytest.fixture
def go_module(tmp_path):
    return shutil.copytree(SHORT, tmp_path / "module")


def test_oapi_codegen(root, short, go_module):
    (go_module / "oapi/api").mkdir()
    options = ["-package=api", "-generate=types,client", "-o=oapi/api/api.go"]
    run("oapi-codegen", *options, short, cwd=go_module)
    run("go", "vet", "./oapi", cwd=go_module)
    run("go", "run", "./oapi", root, "admin", cwd=go_module)


def test_go(root, short, go_module):
    openapi_generator("go", short, go_module / "go/api", GO_OPTIONS)
    run("go", "vet", "./go", cwd=go_module)
    run("go", "run", "./go", root, "admin", cwd=go_module)


def test_go_compiles_with_long_names_and_one_option(root, go_module):
    openapi_generator("go", download(root, go_module, KINDS), go_module / "long", f"{GO_OPTIONS},enumClassPrefix=true")
    run("go", "build", "./long", cwd=go_module)


@pytest.mark.slow
def test_rust(root, short, tmp_path):
    crate = shutil.copytree(SHORT / "rust", tmp_path / "rust")
    options = "--additional-properties=supportMiddleware=true"
    openapi_generator("rust", short, crate / "api", options)
    run("cargo", "run", "--quiet", "--example=client", "--target-dir=target", root, "admin", cwd=crate)
