import os
import shutil

import pytest

from explorer import browser_page
from fleet import make_fleet
from harness import CORPUS, Kube, certificate, free_port, nginx, require_corpus, specgate
from verdicts import RELEASE

ALL_CRDS = (CORPUS / "crds", CORPUS / "edge")
collect_ignore = ["clients"] if os.environ.get("KCP_BIN") else ["clients", "test_kcp.py", "test_kcp_public_host.py"]


def pytest_configure():
    """The parts without a public source are checked where they are read, so that the other tests run without them."""
    releases = [f"kcp/{release}/{part}" for release in ("v0.27.1", "v0.32.3") for part in ("crds", "root")]
    try:
        require_corpus(*(CORPUS / part for part in ("crds", "evolution", "objects", *releases)))
    except FileNotFoundError as error:
        raise pytest.UsageError(str(error)) from None


def pytest_report_header():
    return [
        f"corpus: {CORPUS}",
        f"kcp: {os.environ.get('KCP_BIN') or 'KCP_BIN is not set, so test_kcp*.py are left out'}",
    ]


@pytest.fixture(scope="session")
def kube(tmp_path_factory):
    require_corpus(*ALL_CRDS)
    with Kube(tmp_path_factory.mktemp("kube")) as server:
        server.install(*ALL_CRDS)
        yield server


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="session")
def as_crds(tmp_path_factory):
    """Serves the corpus as the CRDs of `root`."""
    require_corpus(*ALL_CRDS)
    folder = tmp_path_factory.mktemp("crds")
    for file in (file for source in ALL_CRDS for file in source.rglob("*.yaml")):
        shutil.copyfile(file, folder / file.name)
    with specgate("--manifests", folder, f"--kubernetes-version={RELEASE}") as server:
        yield server


@pytest.fixture(scope="session")
def bound(tmp_path_factory, kube):
    """The URL of a workspace that binds the corpus, whose slices lead through nginx to the real server as admin."""
    port = free_port()
    fleet = tmp_path_factory.mktemp("bound")
    make_fleet(fleet, *ALL_CRDS, workspaces=1, bindings=None, endpoint=f"http://127.0.0.1:{port}")
    endpoint = f"""server {{ listen 127.0.0.1:{port}; location /services/apiexport/ {{
        rewrite ^.*/clusters/root:tenants:w0(/.*)$ $1 break;
        proxy_pass {kube.url}; proxy_buffering off; proxy_set_header Authorization "Bearer admin";
    }} }}"""
    with nginx(port, endpoint), specgate("--manifests", fleet, f"--kubernetes-version={RELEASE}") as server:
        yield f"{server.url}/clusters/root:tenants:w0"


@pytest.fixture(scope="session")
def mirrored(kube):
    """Stands in front of the real server, which decides who gets in."""
    with specgate("--kubeconfig", kube.kubeconfig) as server:
        yield server


@pytest.fixture
def page():
    with browser_page() as page:
        yield page
