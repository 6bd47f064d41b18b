"""The Helm chart: a real server takes what it renders, and the real binary starts from that."""

import json

import pytest
import yaml

from chart import MONITORED, SIMPLEST, helm, mount, render
from harness import BINARY, PROJECT, fetch, kubectl, run, specgate, write_kubeconfig
from replay import Replay

KUBECONFIG = {"kubeconfig": {"secretName": "access"}}
ISSUED = {"host": "api.example.com", "tls": {"issuerRef": {"name": "ca", "kind": "ClusterIssuer"}}}
ROUTE = {"enabled": True, "parentRefs": [{"name": "public"}]}


@pytest.fixture(scope="module")
def accept(kube):
    """With no warning, in a namespace that is held to the restricted pod security standard."""
    namespace = {"metadata": {"name": "gate", "labels": {"pod-security.kubernetes.io/warn": "restricted"}}}
    fetch(f"{kube.url}/api/v1/namespaces", "admin", "POST", namespace).json()

    def accept(objects):
        stream = "".join(map(json.dumps, objects.values()))
        kubectl(kube.kubeconfig, "create", "--dry-run=server", "--warnings-as-errors", "-f=-", input=stream)
        return objects

    return accept


@pytest.fixture
def secrets(tls):
    return {"tls": {"tls.crt": tls[0].read_text(), "tls.key": tls[1].read_text()}}


def assert_serves(arguments, workspace, token):
    assert run(BINARY, "serve", *arguments, "--dry-run") == "0 problems\n"
    with specgate(*arguments) as server:
        assert server.url.startswith("https://")
        assert b"Gadget" in fetch(f"{server.url}/clusters/{workspace}/openapi/v2", token).body
        assert fetch(f"{server.url}/clusters/{workspace}/openapi/v2").status != 200


@pytest.mark.parametrize("mode", ["onDemand", "mirror", "export"])
def test_each_source_of_kcp(mode, accept, secrets, tmp_path):
    with Replay("v0.32.3") as kcp:
        if mode == "export":
            source, workspace, token = KUBECONFIG | {"endpointSlice": "shapes"}, kcp.clusters["alpha"], "user-3-token"
            config = write_kubeconfig(tmp_path, f"{kcp.front}/clusters/root:provider", token)
        else:
            source, workspace, token = {"upstream": kcp.front}, "root:alpha", "user-1-token"
            source |= KUBECONFIG if mode == "mirror" else {}
            config = write_kubeconfig(tmp_path, kcp.root_shard, "admin-token")
        objects = accept(render({"source": {"mode": mode, **source}}))
        assert "ClusterRole" not in objects
        assert not objects["Deployment"]["spec"]["template"]["spec"]["automountServiceAccountToken"]
        secrets["access"] = {"kubeconfig": config.read_text()}
        assert_serves(mount(objects, secrets, tmp_path), workspace, token)


def test_clusters_with_a_ca_and_a_token_file(accept, kube, secrets, tmp_path):
    secrets["access"] = {"kubeconfig": write_kubeconfig(tmp_path, kube.url, "admin").read_text()}
    secrets["trust"] = {"root.pem": kube.ca.read_text()}
    secrets["tokens"] = {"tokens.csv": "sesame,root:it"}
    source = {"mode": "clusters", "upstreamCA": {"secretName": "trust", "key": "root.pem"}, **KUBECONFIG}
    values = {
        "source": source,
        "secrets": [{"name": "tokens"}],
        "config": {"token-file": "../secrets/tokens/tokens.csv"},
    }
    assert_serves(mount(accept(render(values)), secrets, tmp_path), "root:it", "sesame")


def test_an_installed_release_has_the_rights_for_its_own_cluster(accept, kube, secrets, tmp_path):
    helm("install", f"--kubeconfig={kube.kubeconfig}", "specgate", values=SIMPLEST)
    token = kubectl(kube.kubeconfig, "create", "token", "specgate", "-n", "gate").strip()
    objects = render(SIMPLEST)
    assert objects["Deployment"]["spec"]["template"]["spec"]["automountServiceAccountToken"]
    assert "kubeconfig: in-cluster" in objects["ConfigMap"]["data"]["specgate.yaml"]
    own_account = ["--kubeconfig", write_kubeconfig(tmp_path, kube.url, token, kube.ca)]
    assert_serves([*mount(objects, secrets, tmp_path), *own_account], "root", "alice")
    run("helm", "uninstall", "specgate", "--namespace=gate", f"--kubeconfig={kube.kubeconfig}")


def test_the_ways_in_suit_watches_and_only_the_named_reach_the_admin_port(accept):
    everything = SIMPLEST | ISSUED | MONITORED | {"ingress": {"enabled": True}, "httpRoute": ROUTE}
    helm("lint", "--strict", values=everything)
    objects = accept(render(everything | {"tolerations": [{"operator": "Exists"}], "podLabels": {"a": "b"}}))
    assert {"BackendTLSPolicy", "PodMonitor", "PrometheusRule"} <= objects.keys()
    assert objects["Certificate"]["spec"]["secretName"] == objects["Ingress"]["spec"]["tls"][0]["secretName"]
    assert objects["Ingress"]["metadata"]["annotations"]["nginx.ingress.kubernetes.io/proxy-buffering"] == "off"
    assert objects["HTTPRoute"]["spec"]["rules"][0]["timeouts"]["request"] == "0s"
    open_to_all = {"ports": [{"port": 8443}]}
    monitoring = {"ports": [{"port": 9090}], "from": MONITORED["networkPolicy"]["adminFrom"]}
    assert objects["NetworkPolicy"]["spec"]["ingress"] == [open_to_all, monitoring]

    plain = accept(render(SIMPLEST | {"host": "a.example.com", "tls": {"enabled": False}, "httpRoute": ROUTE}))
    assert plain["NetworkPolicy"]["spec"]["ingress"] == [open_to_all] and "BackendTLSPolicy" not in plain
    assert "tls-cert" not in yaml.safe_load(plain["ConfigMap"]["data"]["specgate.yaml"])


def test_an_ingress_that_ends_tls_has_the_certificate(accept):
    values = SIMPLEST | {"host": "a.example.com", "ingress": {"enabled": True}}
    objects = accept(render(values | {"tls": ISSUED["tls"] | {"enabled": False}}))
    assert objects["Ingress"]["spec"]["tls"][0]["secretName"] == objects["Certificate"]["spec"]["secretName"]


def test_a_digest_ipv6_and_the_rights_for_services(accept):
    image = {"repository": "example.com/specgate", "tag": "1.0", "digest": f"sha256:{'0' * 64}"}
    config = {"listen": "[::]:8443", "services-kubeconfig": "in-cluster"}
    objects = accept(render({"source": {"upstream": "https://kcp"}, "image": image, "config": config}))
    (container,) = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"example.com/specgate:1.0@{image['digest']}"
    assert "[::]:8443" in objects["ConfigMap"]["data"]["specgate.yaml"]
    assert [rule["resources"] for rule in objects["ClusterRole"]["rules"]] == [["services"], ["endpointslices"]]


def test_a_key_that_is_left_empty_is_as_if_left_out():
    values = SIMPLEST | ISSUED | {"ingress": {"enabled": True}}
    emptied = {"source": "contexts", "tls": "dnsNames", "ingress": "annotations"}
    empty = {key: values[key] | {inner: None} for key, inner in emptied.items()}
    assert render(values | empty | {"config": None, "podLabels": None, "secrets": None}) == render(values)


def test_the_documented_values_for_a_front_proxy(accept, secrets, tmp_path):
    page = (PROJECT / "docs/kcp-front-proxy.md").read_text()
    values = yaml.safe_load(page.split("### With specgate's chart")[1].split("```yaml")[1].split("```")[0])
    objects = accept(render(values))
    port = objects["Service"]["spec"]["ports"][0]["port"]
    assert f"backend: https://specgate.kcp.svc:{port}\n" in page
    mounted = ["specgate-tls", "specgate-proxy", "kcp-ca", "kcp-requestheader-client-ca"]
    secrets = dict.fromkeys(mounted, secrets["tls"])
    secrets["shards"] = {"kubeconfig": write_kubeconfig(tmp_path, "https://127.0.0.1:1", "a").read_text()}
    assert run(BINARY, "serve", *mount(objects, secrets, tmp_path), "--dry-run") == "0 problems\n"
    assert {key.parent.name for key in tmp_path.glob("etc/**/tls.key")} == {"tls", "specgate-proxy"}


def test_the_documented_values_and_policy_for_one_public_host(accept, secrets, tmp_path):
    page = (PROJECT / "docs/public-host.md").read_text()
    values, policy = (yaml.safe_load(block.split("```")[0]) for block in page.split("```yaml")[1:])
    objects = accept(render(values))
    accept({"policy": policy | {"metadata": policy["metadata"] | {"namespace": "gate"}}})
    allowed = [
        peer["podSelector"]["matchLabels"] for peer in policy["spec"]["ingress"][0]["from"] if "podSelector" in peer
    ]
    assert any(
        labels.items() <= objects["Deployment"]["spec"]["template"]["metadata"]["labels"].items() for labels in allowed
    )
    assert objects["HTTPRoute"]["spec"]["hostnames"] == [values["publicURL"].removeprefix("https://")]
    config = yaml.safe_load(objects["ConfigMap"]["data"]["specgate.yaml"])
    assert dict(shard.split("=") for shard in config["shard"]) == values["source"]["shards"]
    secrets = {"specgate-tls": secrets["tls"], "kcp-trust": {"ca.crt": secrets["tls"]["tls.crt"]}}
    assert run(BINARY, "serve", *mount(objects, secrets, tmp_path), "--dry-run") == "0 problems\n"
    mirror = render({"source": {"mode": "mirror", **KUBECONFIG}, "publicURL": values["publicURL"]})
    assert yaml.safe_load(mirror["ConfigMap"]["data"]["specgate.yaml"])["public-url"] == config["public-url"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"source": {}}, "needs source.upstream"),
        ({"source": {"mode": "mirror"}}, "needs source.kubeconfig.secretName"),
        ({"source": {"mode": "export", **KUBECONFIG}}, "one of source.endpointSlice and source.apiExport"),
        ({"source": {"mode": "miror"}}, "onDemand"),
        ({"publicURL": "https://a.example.com"}, "publicURL needs kcp"),
        ({"publicURL": "https://a.example.com", "source": {"upstream": "https://kcp"}}, "needs source.shards"),
        ({"source": {"upstream": "https://kcp", "shards": {"root": "https://root"}}}, "nothing else takes"),
        ({"tls": {}}, "tls.secretName or tls.issuerRef"),
        ({"ingres": {}}, "ingres"),
        ({"image": {"repository": "a", "tag": 1.0}}, "tag"),
        ({"ingress": {"annotations": {"a": True}}}, "annotations"),
        ({"config": {"listen": "0.0.0.0:443"}}, "must be 0.0.0.0:8443"),
        ({"config": {"admin-listen": "127.0.0.1:9090"}}, "must be 0.0.0.0:9090"),
        ({"alerts": {"errorRatio": None}}, "missing property 'errorRatio'"),
        ({"ingress": None}, "missing property 'ingress'"),
        ({"host": "*.example.com", "httpRoute": ROUTE}, "no wildcard"),
        ({"podMonitor": {"enabled": True}}, "networkPolicy.adminFrom"),
    ],
)
def test_values_that_cannot_work_are_refused(values, cause):
    said = helm("template", values=SIMPLEST | values, check=False)
    assert said.startswith("Error") and cause in said
