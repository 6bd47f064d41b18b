"""Installing, deploying and operating."""

import json
import os
import shutil
import signal
import tarfile
from pathlib import Path

import pytest
import yaml

from harness import (
    BINARY,
    PROJECT,
    TARGET,
    certificate,
    eventually,
    fetch,
    free_port,
    kubectl,
    process,
    run,
    specgate,
    write_kubeconfig,
)
from image import CHROOT, Buildah
from samples import crd, with_field

# Unoptimised, and in the project's own target folder, so that the dependencies are not compiled again.
INSTALL = ["cargo", "install", "--locked", "--profile=test", "--target-dir", TARGET]


def assert_serves_the_demo(binary, folder):
    with specgate(launcher=(binary,), cwd=folder) as demo:
        assert b"com.example.storage.v1.Database" in fetch(f"{demo.url}/clusters/root:acme/openapi/v2").body
        assert b"ui.js" in fetch(f"{demo.url}/openapi/ui").body


@pytest.fixture(scope="module", autouse=True)
def forget_foreign_builds():
    yield
    # Cargo must not take a build of a copy for one of the working tree.
    run("cargo", "clean", "--package=specgate", "--profile=test", cwd=PROJECT)


def test_install_from_git(tmp_path):
    run(*INSTALL, "--root", tmp_path, "--git", PROJECT.as_uri(), cwd=tmp_path)
    assert_serves_the_demo(tmp_path / "bin/specgate", "/")


def test_install_from_the_package(tmp_path):
    run("cargo", "package", "--locked", "--allow-dirty", "--no-verify", cwd=PROJECT)
    name = run(BINARY, "--version").strip().replace(" ", "-")
    with tarfile.open(TARGET / f"package/{name}.crate") as package:
        package.extractall(tmp_path, filter="data")
    run(*INSTALL, "--root", tmp_path, "--path", tmp_path / name)
    shutil.rmtree(tmp_path / name)
    assert_serves_the_demo(tmp_path / "bin/specgate", "/")


def test_the_image_builds_and_serves_the_demo_as_its_own_user(tmp_path):
    buildah, address = Buildah(tmp_path), f"127.0.0.1:{free_port()}"
    image = buildah.build()
    command = [word.replace("0.0.0.0:8080", address) for word in buildah.default_command(image)]
    assert address in command
    with process(*buildah.command, "run", CHROOT, buildah("from", "--pull-never", image), "--", *command):
        eventually(lambda: fetch(f"http://{address}/readyz").status == 200)
        pid = int(run("pgrep", "--full", "--exact", " ".join(command)))
        try:
            assert b"com.example.storage.v1.Database" in fetch(f"http://{address}/clusters/root:acme/openapi/v2").body
            assert "Uid:\t65532\t65532" in Path(f"/proc/{pid}/status").read_text()
        finally:
            os.kill(pid, signal.SIGKILL)


def test_a_real_server_accepts_the_deployment_and_its_rights_suffice(kube, tmp_path):
    assert "Warning" not in kubectl(kube.kubeconfig, "apply", "-k", PROJECT / "config/deploy")
    token = kubectl(kube.kubeconfig, "create", "token", "specgate", "-n", "specgate").strip()
    config = write_kubeconfig(tmp_path, kube.url, token, kube.ca)
    assert "no" in kubectl(config, "auth", "can-i", "get", "secrets", "-n", "specgate", check=False)
    settings = yaml.safe_load((PROJECT / "config/deploy/specgate.yaml").read_text())
    assert settings.pop("kubeconfig") == "in-cluster"
    cert, key = certificate(tmp_path)
    (file := tmp_path / "specgate.yaml").write_text(yaml.safe_dump(settings))
    with specgate("--config", file, "--kubeconfig", config, "--tls-cert", cert, "--tls-key", key) as server:
        assert b"Gadget" in fetch(f"{server.url}/clusters/root/openapi/v2", "alice").body
        assert server.metric("source_staleness_seconds") == 0 and "WARN" not in server.log.read_text()


def test_schemathesis_finds_nothing_in_the_status_api(tmp_path):
    with specgate() as demo:
        run(
            "schemathesis",
            "run",
            PROJECT / "openapi/status-api.json",
            "--url",
            demo.admin,
            "--checks=all",
            "--seed=1",
            cwd=tmp_path,
        )


@pytest.mark.parametrize("watches", [0, 2])
def test_changes_show_when_the_kernels_watches_have_run_out(watches, tmp_path):
    """The limit is lowered in a user namespace of the test's own: with 2, it is reached only after the start."""
    script = f'echo {watches} >/proc/sys/user/max_inotify_watches && exec "$0" "$@"'
    with specgate(
        "--manifests", tmp_path, launcher=("unshare", "--map-root-user", "sh", "-c", script, BINARY)
    ) as server:
        os.makedirs(folder := tmp_path / "a/b/c/d")
        eventually(lambda: "polled instead" in server.log.read_text())
        for field in ("firstField", "otherField"):
            (folder / "crd.json").write_text(json.dumps(crd("Thing", with_field(field))))
            eventually(
                lambda field=field: field.encode() in fetch(f"{server.url}/clusters/root:a:b:c:d/openapi/v2").body
            )


def test_the_release_workflow_packages_the_binary_and_a_chart_that_names_the_image(tmp_path):
    jobs = yaml.safe_load((PROJECT / ".github/workflows/release.yaml").read_text())["jobs"]
    scripts = {step.get("name"): step.get("run") for job in jobs.values() for step in job["steps"]}
    version = run(BINARY, "--version").split()[1]
    shutil.copy(BINARY, tmp_path / "specgate")
    shutil.copy(PROJECT / "LICENSE", tmp_path)
    shutil.copytree(PROJECT / "config/chart", tmp_path / "config/chart")

    def step(name, tag=f"v{version}", **options):
        variables = os.environ | {"GITHUB_REF_NAME": tag, "GITHUB_REPOSITORY": "Example/specgate", "ARCH": "amd64"}
        return run("bash", "-eo", "pipefail", "-c", scripts[name], cwd=tmp_path, env=variables, **options)

    assert "not the version" in step("Package the binary", "v0.0.0", check=False)
    step("Package the binary")
    step("Package the chart")
    assert run("sha256sum", "--check", "SHA256SUMS", cwd=tmp_path / "dist").count(": OK") == 2
    values = "--set=source.mode=clusters,tls.secretName=tls"
    rendered = run("helm", "template", tmp_path / f"dist/specgate-{version}.tgz", values)
    assert f"ghcr.io/example/specgate:{version}" in rendered
