"""Clients generated from the served bundle, unedited, against a real kube-apiserver behind specgate."""

import os
import shutil
import sys

import pytest

from generators import CLIENTS, download, generate_python, openapi_generator, prepare_node, run_java, run_typescript
from harness import eventually, fetch, run
from samples import CRDS, crd, with_field

SHORT = CLIENTS / "short"
KINDS = "kind=AWSMachine&kind=RolloutManager&kind=Gadget"
WITH_SHORT_NAMES = f"{KINDS}&kind=ConfigMap,Certificate,Twin&names=short"
GO_OPTIONS = "--additional-properties=withGoMod=false"


@pytest.fixture(scope="module")
def root(kube, mirrored):
    """With a kind that has two fields which differ by an underscore, as Istio's do."""
    twins = {"type": "object", "properties": {name: {"type": "integer"} for name in ("copyPercent", "copy_percent")}}
    fetch(kube.url + CRDS, "admin", "POST", crd("Twin", with_field("spec", twins))).json()
    kube.await_served("/apis/probe.example.com/v1/twins")
    eventually(lambda: fetch(f"{mirrored.url}/openapi/bundle?kind=Twin", "admin").status == 200)
    yield f"{mirrored.url}/clusters/root"
    fetch(f"{kube.url}{CRDS}/twins.probe.example.com", "admin", "DELETE").json()
    eventually(lambda: b"Twin" not in fetch(f"{kube.url}/openapi/v2", "admin").body)


@pytest.mark.parametrize(("query", "programs"), [(KINDS, CLIENTS), (WITH_SHORT_NAMES, SHORT)], ids=["long", "short"])
def test_python(root, tmp_path, query, programs):
    generate_python(download(root, tmp_path, query))
    run(sys.executable, programs / "client.py", root, "admin", env={**os.environ, "PYTHONPATH": str(tmp_path)})


def test_a_map_is_a_dict_in_pydantic(root, tmp_path):
    options = ["--input-file-type=openapi", "--output-model-type=pydantic_v2.BaseModel", "--output=models.py"]
    options += ["--enum-field-as-literal=one", "--use-one-literal-as-default"]
    run("datamodel-codegen", "--input", download(root, tmp_path, WITH_SHORT_NAMES), *options, cwd=tmp_path)
    program = "import models; it = models.ConfigMap(data={'k': 'v'}); print(it.data['k'], it.model_dump_json())"
    printed = run(sys.executable, "-c", program, cwd=tmp_path)
    assert printed.startswith("v ") and '"kind":"ConfigMap"' in printed
    assert run(sys.executable, "-c", "import models; print(models.Twin().kind)", cwd=tmp_path) == "Twin\n"


def test_typescript(root, tmp_path):
    prepare_node(tmp_path)
    for patch, kinds in [("merge", KINDS), ("apply", "kind=Gadget"), ("json", "kind=Gadget")]:
        run("openapi-ts", "-i", download(root, tmp_path, f"{kinds}&patch={patch}"), "-o", patch, cwd=tmp_path)
    run_typescript(CLIENTS / "client.ts", tmp_path, root, "admin")


@pytest.mark.parametrize(
    ("program", "generator"),
    [("hey-api.ts", "openapi-ts -i ./api.json -o api"), ("openapi-fetch.ts", "openapi-typescript api.json -o api.ts")],
)
def test_typescript_with_short_names(root, tmp_path, program, generator):
    prepare_node(tmp_path)
    download(root, tmp_path, WITH_SHORT_NAMES)
    run(*generator.split(), cwd=tmp_path)
    run_typescript(SHORT / program, tmp_path, root, "admin")


def test_java(root, tmp_path):
    twins = "--name-mappings=copy_percent=copyPercentSnake"
    run_java(CLIENTS / "Client.java", download(root, tmp_path, f"{KINDS}&kind=Twin"), root, "admin", options=[twins])


def test_java_with_short_names(root, tmp_path):
    run_java(SHORT / "Client.java", download(root, tmp_path, WITH_SHORT_NAMES), root, "admin")


@pytest.fixture
def go_module(tmp_path):
    return shutil.copytree(SHORT, tmp_path / "module")


def test_oapi_codegen(root, go_module):
    (go_module / "oapi/api").mkdir()
    options = ["-package=api", "-generate=types,client", "-o=oapi/api/api.go"]
    run("oapi-codegen", *options, download(root, go_module, WITH_SHORT_NAMES), cwd=go_module)
    run("go", "vet", "./oapi", cwd=go_module)
    run("go", "run", "./oapi", root, "admin", cwd=go_module)


def test_go(root, go_module):
    openapi_generator("go", download(root, go_module, WITH_SHORT_NAMES), go_module / "go/api", GO_OPTIONS)
    run("go", "vet", "./go", cwd=go_module)
    run("go", "run", "./go", root, "admin", cwd=go_module)


def test_go_compiles_with_long_names_and_one_option(root, go_module):
    openapi_generator("go", download(root, go_module, KINDS), go_module / "long", f"{GO_OPTIONS},enumClassPrefix=true")
    run("go", "build", "./long", cwd=go_module)


@pytest.mark.slow
def test_rust(root, tmp_path):
    crate = shutil.copytree(SHORT / "rust", tmp_path / "rust")
    options = "--additional-properties=supportMiddleware=true"
    openapi_generator("rust", download(root, tmp_path, WITH_SHORT_NAMES), crate / "api", options)
    run("cargo", "run", "--quiet", "--target-dir=target", root, "admin", cwd=crate)
