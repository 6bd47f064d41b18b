"""A client-go controller that follows its slice, with two real kube-apiservers as the shards.

Its kubeconfig trusts only specgate's certificate, so it could not use a shard's own URL.
"""

import contextlib
import json
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from harness import (
    BINARY,
    CORPUS,
    Kube,
    certificate,
    eventually,
    fetch,
    free_port,
    kubectl,
    nginx,
    run,
    specgate,
    write_kubeconfig,
)
from informer import informer
from samples import GADGETS, gadget, sample

EXPORT = "/services/apiexport/cprovider/shapes"
SLICES = "/apis/apis.kcp.io/v1alpha1/apiexportendpointslices"
SHARDS = ("one", "two")


@dataclass
class Installation:
    kubes: list[Kube]
    # Each shard's virtualWorkspaceURL. The first shard also has the provider's workspace.
    urls: list[str]
    port: int
    flags: list[object]
    public: str
    kubeconfig: Path

    def start(self):
        return specgate(*self.flags, port=self.port)

    def publish(self, *shards):
        status = {"status": {"endpoints": [{"url": self.urls[shard] + EXPORT} for shard in shards]}}
        return fetch(f"{self.kubes[0].url}{SLICES}/shapes/status", "admin", "PATCH", status).json()

    def create(self, shard, name):
        body = gadget(name)
        body["metadata"]["annotations"] = {"kcp.io/cluster": f"c{SHARDS[shard]}"}
        fetch(self.kubes[shard].url + GADGETS, "admin", "POST", body).json()

    def await_reconciled(self, shard, name, seconds=60):
        url = f"{self.kubes[shard].url}{GADGETS}/{name}"
        eventually(lambda: "labels" in fetch(url, "admin").json()["metadata"], seconds)


@pytest.fixture(scope="module")
def installation(tmp_path_factory, tls):
    folder = tmp_path_factory.mktemp("public-host")
    cert, key = certificate(folder, "shards")
    with contextlib.ExitStack() as running:
        kubes = [running.enter_context(Kube(folder / shard)) for shard in SHARDS]
        urls = []
        for kube in kubes:
            kube.install(
                CORPUS / "edge/shapes.yaml", CORPUS / "kcp/v0.32.3/crds/apis.kcp.io_apiexportendpointslices.yaml"
            )
            kube.await_served(GADGETS)
            kube.await_served(SLICES)
            port = free_port()
            as_shard = f"""server {{
                listen 127.0.0.1:{port} ssl; ssl_certificate {cert}; ssl_certificate_key {key};
                location / {{
                    rewrite ^(?:{EXPORT})?/clusters/[^/]+(/.*)$ $1 break;
                    proxy_pass {kube.url}; proxy_buffering off; proxy_read_timeout 1h;
                }}
            }}"""
            running.enter_context(nginx(port, as_shard))
            urls.append(f"https://127.0.0.1:{port}")
        shapes = sample("apis.kcp.io/v1alpha1", "APIExportEndpointSlice", "shapes", export={"name": "shapes"})
        shapes["metadata"]["annotations"] = {"kcp.io/cluster": "cprovider"}
        fetch(kubes[0].url + SLICES, "admin", "POST", shapes).json()
        port = free_port()
        public = f"https://127.0.0.1:{port}/k8s"
        flags = ["--upstream", urls[0], "--upstream-ca", cert, "--public-url", public, "--path-prefix=/k8s"]
        flags += ["--tls-cert", tls[0], "--tls-key", tls[1]]
        flags += [f"--shard={name}={url}" for name, url in zip(SHARDS, urls, strict=True)]
        kubeconfig = write_kubeconfig(folder, f"{public}/clusters/cprovider", "admin", tls[0])
        yield Installation(kubes, urls, port, flags, public, kubeconfig)


@pytest.mark.parametrize("streams_lists", [False, True])
def test_a_controller_gains_a_shard_outlives_a_stopped_one_and_survives_a_restart(installation, streams_lists):
    first, during_stop, during_restart = (f"{step}-{streams_lists}".lower() for step in ("first", "stop", "restart"))
    installation.publish(0)
    with contextlib.ExitStack() as running:
        server = running.enter_context(installation.start())
        controller = running.enter_context(informer(installation.kubeconfig, streams_lists, "shapes"))
        for shard in (0, 1):
            installation.create(shard, first)
        installation.await_reconciled(0, first)
        installation.publish(0, 1)
        installation.await_reconciled(1, first)
        assert controller.endpoints() == [f"{installation.public}/shards/{name}{EXPORT}" for name in SHARDS]

        os.kill(installation.kubes[1].pid(), signal.SIGSTOP)
        try:
            installation.create(0, during_stop)
            installation.await_reconciled(0, during_stop)
        finally:
            os.kill(installation.kubes[1].pid(), signal.SIGCONT)

        server.child.kill()
        server.child.wait()
        for shard in (0, 1):
            installation.create(shard, during_restart)
            fetch(f"{installation.kubes[shard].url}{GADGETS}/{first}", "admin", "DELETE").json()
        time.sleep(1)
        running.enter_context(installation.start())
        for shard in (0, 1):
            installation.await_reconciled(shard, during_restart)
        eventually(lambda: not any(key.endswith(first) for key in controller.objects()))
        assert len(controller.endpoints()) == 2


def test_kubectl_sees_only_public_urls_and_writing_them_back_changes_nothing(installation):
    stored = installation.publish(0, 1)
    expected = [{"url": f"{installation.public}/shards/{name}{EXPORT}"} for name in SHARDS]
    url, config = f"{installation.public}/clusters/cprovider{SLICES}", installation.kubeconfig
    with installation.start():
        as_yaml = fetch(url, "admin", Accept="application/yaml").body
        assert yaml.safe_load(as_yaml)["items"][0]["status"]["endpoints"] == expected
        table = fetch(f"{url}?includeObject=Object", "admin", Accept="application/json;as=Table;v=v1;g=meta.k8s.io")
        assert table.json()["rows"][0]["object"]["status"]["endpoints"] == expected
        read = kubectl(config, "get", "apiexportendpointslice", "shapes", "-o=json")
        assert json.loads(read)["status"]["endpoints"] == expected
        kubectl(config, "replace", "--subresource=status", "-f=-", input=read)
        replace_all = [{"op": "replace", "path": "/status/endpoints", "value": expected}]
        for kind, patch in [("json", replace_all), ("merge", {"status": {"endpoints": expected}})]:
            patching = ["--subresource=status", f"--type={kind}", "-p", json.dumps(patch)]
            assert "no change" in kubectl(config, "patch", "apiexportendpointslice", "shapes", *patching)
    assert fetch(f"{installation.kubes[0].url}{SLICES}/shapes", "admin").json() == stored


def test_kubectl_and_validate_work_at_a_shards_address(installation, tls, tmp_path):
    config = write_kubeconfig(tmp_path, f"{installation.public}/shards/two{EXPORT}/clusters/ctwo", "admin", tls[0])
    with installation.start():
        for output in ("plaintext", "plaintext-openapiv2"):
            assert "colour" in kubectl(config, "explain", "gadgets.spec", "--output", output)
        assert "GadgetList" in kubectl(config, "get", "--raw", GADGETS)
        verdict = run(
            BINARY, "validate", "--kubeconfig", config, "-", input=json.dumps(gadget("a", colour=1)), check=False
        )
        assert "spec.colour" in verdict
        run(BINARY, "validate", "--kubeconfig", config, "-", input=json.dumps(gadget("a")))
