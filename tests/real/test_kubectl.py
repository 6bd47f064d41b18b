"""Real kubectl, against manifests."""

import json
import subprocess

import pytest

from harness import BINARY, fetch, kinds_in, kubectl, kubectl_command, process, run, specgate, write_kubeconfig
from samples import GADGETS, gadget


@pytest.mark.parametrize("program", ["kubectl", "kubectl-1.31"])
def test_get_raw_gives_the_workspaces_document_with_or_without_a_prefix(program, tmp_path):
    def kinds(server, path):
        document = kubectl(write_kubeconfig(tmp_path, server), "get", "--raw", path, program=program)
        return {kind for _, _, kind in kinds_in(json.loads(document))}

    with specgate() as demo:
        assert {"Workspace", "ConfigMap"} <= kinds(f"{demo.url}/clusters/root", "/openapi/v2")
        for prefix in ("", "/clusters/root:globex"):
            found = kinds(demo.url + prefix, "/clusters/root:globex/openapi/v2")
            assert "Database" in found and "Queue" not in found


def test_a_server_whose_certificate_is_its_own_ca_is_trusted_as_kubectl_trusts_it(tls, kube, tmp_path):
    with specgate("--tls-cert", tls[0], "--tls-key", tls[1]) as demo:
        trusting, other = (write_kubeconfig(tmp_path, demo.url, ca=ca) for ca in (tls[0], kube.ca))
        assert "workspacetypes" in kubectl(trusting, "api-resources")
        assert "WorkspaceType" in run(BINARY, "export", "--kubeconfig", trusting)
        assert "invalid peer certificate" in run(BINARY, "export", "--kubeconfig", other, check=False)


def test_the_self_signed_kubeconfig_is_ready_to_use(tmp_path):
    for _ in range(2):
        with specgate("--tls-self-signed", tmp_path / "kubeconfig"):
            assert "workspacetypes" in kubectl(tmp_path / "kubeconfig", "api-resources")


def test_client_go_gets_the_post_quantum_key_exchange(tmp_path):
    with specgate("--tls-self-signed", tmp_path / "kubeconfig"):
        assert run("goclient", "key-exchange", tmp_path / "kubeconfig") == "X25519MLKEM768\n"


@pytest.mark.parametrize("program", ["kubectl", "kubectl-1.31"])
def test_api_resources_and_explain(program, bound, tmp_path):
    config = write_kubeconfig(tmp_path, bound)
    listed = kubectl(config, "api-resources", "-o", "name", program=program).split()
    assert {"gadgets.shapes.example.com", "apibindings.apis.kcp.io", "configmaps"} <= set(listed)
    fields = {
        "awsmachines": "instanceType",
        "gd": "appProtocol",
        "ws": "initializers",
        "cm": "binaryData",
        "crd": "shortNames",
    }
    for resource, field in fields.items():
        for output in ("plaintext", "plaintext-openapiv2"):
            assert field in kubectl(config, "explain", resource, "--recursive", "--output", output, program=program)


def test_a_bound_resource_reaches_the_real_server_through_its_slice(bound, kube, tmp_path):
    config = write_kubeconfig(tmp_path, bound)
    assert "created" in kubectl(config, "apply", "-f", "-", input=json.dumps(gadget("sliced")))
    watch = kubectl_command(config, "get", "gadget", "sliced", "-w", "-o", 'jsonpath={.spec.colour}{"\\n"}')
    with process(*watch, stdout=subprocess.PIPE) as watcher:
        assert watcher.stdout.readline() == "red\n"
        assert "configured" in kubectl(config, "apply", "-f", "-", input=json.dumps(gadget("sliced", colour="on")))
        assert watcher.stdout.readline() == "on\n"
    assert "sliced" in kubectl(config, "get", "gadgets")
    assert fetch(f"{kube.url}{GADGETS}/sliced", "admin").json()["spec"]["colour"] == "on"
    kubectl(config, "delete", "gadget", "sliced")
    assert fetch(f"{kube.url}{GADGETS}/sliced", "admin").status == 404
