"""Clients generated from the served bundle, unedited, against a real kube-apiserver behind specgate."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from harness import fetch, run

CLIENTS = Path(__file__).parent / "clients"
KINDS = "kind=AWSMachine&kind=RolloutManager&kind=Gadget"


@pytest.fixture
def root(mirrored):
    return f"{mirrored.url}/clusters/root"


def download(root, folder, query=KINDS):
    answer = fetch(f"{root}/openapi/bundle?{query}", "admin")
    assert answer.status == 200
    (folder / "api.json").write_bytes(answer.body)
    return folder / "api.json"


def test_python(root, tmp_path):
    report = run(
        "openapi-python-client",
        "generate",
        "--path",
        download(root, tmp_path),
        "--meta=none",
        "--fail-on-warning",
        cwd=tmp_path,
    )
    assert "arning" not in report
    run(sys.executable, CLIENTS / "client.py", root, "admin", env={**os.environ, "PYTHONPATH": str(tmp_path)})


def test_typescript(root, tmp_path):
    (tmp_path / "node_modules").symlink_to(Path(shutil.which("tsx")).parents[1])
    (tmp_path / "package.json").write_text('{"type": "module"}')
    for patch, kinds in [("merge", KINDS), ("apply", "kind=Gadget"), ("json", "kind=Gadget")]:
        run("openapi-ts", "-i", download(root, tmp_path, f"{kinds}&patch={patch}"), "-o", patch, cwd=tmp_path)
    shutil.copy(CLIENTS / "client.ts", tmp_path)
    run(
        *["tsc", "--strict", "--noEmit", "--skipLibCheck", "--target", "es2022", "--module", "preserve", "client.ts"],
        cwd=tmp_path,
    )
    run("tsx", "client.ts", root, "admin", cwd=tmp_path)


def test_java(root, tmp_path):
    generator = Path(shutil.which("goclient")).with_name("openapi-generator-cli.jar")
    options = ["-g", "java", "--additional-properties=useSingleRequestParameter=true"]
    run("java", "-jar", generator, "generate", *options, "-i", download(root, tmp_path), "-o", tmp_path)
    list_jars = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
    run("mvn", "-q", "-B", "compile", list_jars, "-Dmdep.outputFile=jars", cwd=tmp_path)
    run(
        "java",
        "-ea",
        "-cp",
        f"target/classes:{(tmp_path / 'jars').read_text()}",
        CLIENTS / "Client.java",
        root,
        "admin",
        cwd=tmp_path,
    )
