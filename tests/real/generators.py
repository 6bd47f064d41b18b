"""Runs the real client generators, and the compilers of what they write."""

import shutil
from pathlib import Path

from harness import fetch, require_program, run

CLIENTS = Path(__file__).parent / "clients"
TSC = ["tsc", "--strict", "--noEmit", "--skipLibCheck", "--target", "es2022", "--module", "preserve"]


def download(root, folder, query):
    answer = fetch(f"{root}/openapi/bundle?{query}", "admin")
    assert answer.status == 200 and not answer.headers["warning"], answer.body
    (folder / "api.json").write_bytes(answer.body)
    return folder / "api.json"


def generate_python(bundle):
    # Formatting the code takes longer than making it.
    (config := bundle.with_name("generator.yaml")).write_text("post_hooks: []")
    options = ["--path", bundle, "--meta=none", "--fail-on-warning", "--config", config]
    assert "arning" not in run("openapi-python-client", "generate", *options, cwd=bundle.parent)


def openapi_generator(language, bundle, out, *options):
    jar = Path(require_program("goclient")).with_name("openapi-generator-cli.jar")
    only_code = "--global-property=apiTests=false,modelTests=false,apiDocs=false,modelDocs=false"
    run(
        "java",
        "-XX:TieredStopAtLevel=1",
        "-jar",
        jar,
        "generate",
        "-g",
        language,
        "-i",
        bundle,
        "-o",
        out,
        only_code,
        *options,
    )


def prepare_node(folder):
    (folder / "node_modules").symlink_to(Path(require_program("tsx")).parents[1])
    (folder / "package.json").write_text('{"type": "module"}')


def run_typescript(program, folder, *arguments):
    shutil.copy(program, folder)
    run(*TSC, program.name, cwd=folder)
    run("tsx", program.name, *arguments, cwd=folder)


def run_java(program, bundle, *arguments, options=()):
    folder = bundle.parent
    openapi_generator("java", bundle, folder, "--additional-properties=useSingleRequestParameter=true", *options)
    list_jars = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
    run("mvn", "-q", "-B", "compile", list_jars, "-Dmdep.outputFile=jars", cwd=folder)
    run("java", "-ea", "-cp", f"target/classes:{(folder / 'jars').read_text()}", program, *arguments, cwd=folder)
