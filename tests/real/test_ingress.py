"""Real clients, through nginx with TLS, then specgate with TLS, then a real kube-apiserver."""

import contextlib
import itertools
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect as open_websocket
from websockets.sync.server import serve as serve_websockets

from harness import (
    UNVERIFIED,
    connect,
    eventually,
    fetch,
    free_port,
    kubectl,
    kubectl_command,
    process,
    specgate,
    write_kubeconfig,
)
from informer import informer
from ingress import in_front
from installers import assert_helm_manages_a_gadget, assert_opentofu_manages_a_gadget
from samples import GADGETS, crd, gadget, machine, rollout_manager, with_field


@pytest.fixture(scope="module")
def root(kube, tls):
    inner, port = free_port(), free_port()
    flags = ["--kubeconfig", kube.kubeconfig, "--tls-cert", tls[0], "--tls-key", tls[1], "--path-prefix=/k8s"]
    with specgate(*flags, port=inner), in_front(port, tls, "https", [inner]):
        yield f"https://127.0.0.1:{port}/k8s/clusters/root"


@pytest.fixture
def config(root, tls, tmp_path):
    return write_kubeconfig(tmp_path, root, "admin", tls[0])


def test_kubectl(config):
    def send(*command, check=True, **spec):
        return kubectl(config, *command, "-f", "-", input=json.dumps(gadget("front", **spec)), check=check)

    assert "created" in send("apply")
    watch = kubectl_command(config, "get", "gadget", "front", "-w", "-o", 'jsonpath={.spec.replicas}{"\\n"}')
    with process(*watch, stdout=subprocess.PIPE) as watcher:
        assert watcher.stdout.readline() == "1\n"
        kubectl(config, "scale", "gadget/front", "--replicas=3")
        assert watcher.stdout.readline() == "3\n"
    kubectl(config, "wait", "gadget/front", "--for=jsonpath={.spec.replicas}=3")
    assert "+  ratio: 0.75" in send("diff", check=False, ratio=0.75)
    assert "configured" in send("apply", ratio=0.75)
    assert "serverside-applied" in send("apply", "--server-side", "--force-conflicts", ratio=1.25)
    assert 'User "alice" cannot get' in kubectl(config, "get", "gadget", "front", "--as=alice", check=False)
    assert "Unauthorized" in kubectl(config, "get", "--raw=/apis", "--token=wrong", check=False)
    assert "deleted" in kubectl(config, "delete", "gadget", "front")


def test_opentofu(config, tmp_path):
    assert_opentofu_manages_a_gadget(config, tmp_path)


def test_helm(config, tmp_path):
    assert_helm_manages_a_gadget(config, tmp_path)


def test_a_client_go_informer(config, root):
    with informer(config) as running:
        for event, method, path, body in [
            ("added", "POST", "", gadget("informed")),
            ("updated", "PATCH", "/informed", {"spec": {"replicas": 2}}),
            ("deleted", "DELETE", "/informed", None),
        ]:
            fetch(root + GADGETS + path, "admin", method, body).json()
            eventually(lambda event=event: [event, "default/informed"] in [line[:2] for line in running.lines])


def test_a_websocket_watch(root):
    url = f"{root.replace('https', 'wss')}{GADGETS}?watch=true&resourceVersion=0&fieldSelector=metadata.name=socket"
    with open_websocket(
        url, ssl=UNVERIFIED, origin="https://127.0.0.1", additional_headers={"Authorization": "Bearer admin"}
    ) as watch:
        fetch(root + GADGETS, "admin", "POST", gadget("socket")).json()
        assert json.loads(watch.recv(30))["type"] == "ADDED"
    with pytest.raises(InvalidStatus, match="403"):
        open_websocket(url, ssl=UNVERIFIED, additional_headers={"Authorization": "Bearer alice"})


def test_a_tunnel_to_a_real_websocket_server_carries_both_ways(tmp_path):
    def echo(socket):
        socket.send(socket.request.path)
        for message in socket:
            socket.send(message)

    with serve_websockets(echo, "127.0.0.1", 0, subprotocols=["v5.channel.k8s.io"], max_size=None) as backend:
        threading.Thread(target=backend.serve_forever, daemon=True).start()
        with specgate(
            "--manifests", tmp_path, f"--upstream=http://127.0.0.1:{backend.socket.getsockname()[1]}"
        ) as server:
            path = "/clusters/root/api/v1/namespaces/n/pods/p/exec?command=a&command=b"
            with open_websocket(
                server.url.replace("http", "ws") + path, subprotocols=["v5.channel.k8s.io"], max_size=None
            ) as shell:
                assert (shell.subprotocol, shell.recv(30)) == ("v5.channel.k8s.io", path)
                shell.send(payload := bytes(range(256)) * 20_000)
                assert shell.recv(30) == payload


def test_lists_and_watches_are_what_the_backend_answers(root, bound, kube):
    machines, managers = "/apis/infrastructure.cluster.x-k8s.io/v1beta2", "/apis/argoproj.io/v1alpha1"
    for namespace, pool in [("default", "blue"), ("kube-public", "green")]:
        labelled = machine(pool) | {"metadata": {"name": pool, "labels": {"cluster.x-k8s.io/pool-name": pool}}}
        fetch(f"{root}{machines}/namespaces/default/awsmachines", "admin", "POST", labelled).json()
        fetch(f"{root}{managers}/namespaces/{namespace}/rolloutmanagers", "admin", "POST", rollout_manager(pool)).json()
    for front, (path, names) in itertools.product([root, bound], [
        (f"{machines}/awsmachines?labelSelector=cluster.x-k8s.io%2Fpool-name%3Dblue&", ["blue"]),
        (f"{managers}/rolloutmanagers?", ["blue", "green"]),
        (f"{managers}/namespaces/kube-public/rolloutmanagers?", ["green"]),
    ]):  # fmt: skip
        items = fetch(front + path, "admin").json()["items"]
        assert items == fetch(kube.url + path, "admin").json()["items"]
        assert [item["metadata"]["name"] for item in items] == names
        through, direct = (
            sorted(fetch(f"{server}{path}watch=1&resourceVersion=0&timeoutSeconds=1", "admin").body.splitlines())
            for server in (front, kube.url)
        )
        assert through == direct and len(direct) == len(names)


def test_a_rolling_restart_fails_no_request(kube, tls):
    ports, port, stop, statuses = [free_port(), free_port()], free_port(), threading.Event(), []
    root = f"https://127.0.0.1:{port}/k8s/clusters/root"

    def load(method, path, body):
        via = connect(root)
        while not stop.is_set():
            statuses.append(fetch(root + path, "admin", method, body, via).status)

    def replica(port):
        return running.enter_context(specgate("--kubeconfig", kube.kubeconfig, "--path-prefix=/k8s", port=port))

    with contextlib.ExitStack() as running, in_front(port, tls, "http", ports), ThreadPoolExecutor() as pool:
        replicas = [replica(port) for port in ports]
        work = [("GET", "/apis", None), ("GET", GADGETS, None), ("POST", f"{GADGETS}?dryRun=All", gadget("dry"))]
        loads = [pool.submit(load, *request) for request in work]
        try:
            for old, port in zip(replicas, ports, strict=True):
                old.child.terminate()
                assert old.child.wait() == 0
                # nginx leaves a server that has refused a connection alone for a while.
                eventually(lambda new=replica(port): new.metric('requests_total{route="proxy"') > 20)  # noqa: B008
        finally:
            stop.set()
        [load.result() for load in loads]
    assert len(statuses) > 100 and set(statuses) == {200, 201}


def test_replicas_that_disagree_never_send_a_client_round(tls, tmp_path):
    ports, port = [free_port(), free_port()], free_port()
    with contextlib.ExitStack() as running, in_front(port, tls, "http", ports):
        for own in ports:
            (file := tmp_path / f"{own}.json").write_text(json.dumps(crd("Thing", with_field(f"field{own}"))))
            running.enter_context(specgate("--manifests", file, "--path-prefix=/k8s", port=own))
        root = f"https://127.0.0.1:{port}/k8s/clusters/root"
        for _ in range(4):
            url = root + fetch(f"{root}/openapi/v3").json()["paths"]["apis/probe.example.com/v1"]["serverRelativeURL"]
            moved = fetch(url)
            served = fetch(urljoin(url, moved.headers["location"]))
            assert (moved.status, served.status, served.headers["cache-control"]) == (301, 200, "no-store")
        assert "field" in kubectl(write_kubeconfig(tmp_path, root, ca=tls[0]), "explain", "things")
