"""The explorer in headless Chromium. With SPECGATE_UPDATE=1 it takes the manual's screenshot."""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import PROJECT, fetch, free_port, nginx, specgate
from samples import CRDS, crd, sample

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page, errors = browser.new_page(viewport={"width": 1360, "height": 820}), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "request",
            lambda request: request.url.startswith(("http://127.0.0.1:", "blob:")) or errors.append(request.url),
        )
        yield page
        browser.close()
        assert errors == []


def open_field(page, *names):
    holder = page.locator("#fields")
    for name in names:
        holder = holder.locator("details").filter(has=page.locator(f"> summary .name:text-is('{name}')")).first
        holder.locator("> summary").click()
    return holder


def test_a_user_finds_a_bound_kind_and_makes_a_request_behind_a_prefix(page, kube, tmp_path):
    open_schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    fetch(kube.url + CRDS, "admin", "POST", crd("Database", open_schema, "storage.example.com")).json()
    port, folder = free_port(), shutil.copytree(PROJECT / "config/demo", tmp_path / "demo")
    provider = folder / "providers/databases.yaml"
    provider.write_text(
        provider.read_text().replace("  endpoints: []", f"  endpoints: [url: 'http://127.0.0.1:{port}/backend']")
    )
    (tokens := tmp_path / "tokens.csv").write_text("admin,root:acme\n")
    with specgate("--manifests", folder, "--token-file", tokens) as server, nginx(port, f"""server {{
        listen 127.0.0.1:{port};
        location /k8s/ {{ proxy_pass {server.url}/; }}
        location /backend/clusters/root:acme/ {{ proxy_pass {kube.url}/; }}
    }}"""):  # fmt: skip
        page.goto(f"http://127.0.0.1:{port}/k8s/")
        page.get_by_text("Open the API explorer").click()
        page.get_by_label("Workspace").fill("root:acme")
        page.get_by_role("button", name="Load", exact=True).click()
        expect(page).to_have_url(f"http://127.0.0.1:{port}/k8s/clusters/root:acme/openapi/ui")
        expect(page.locator("#notice")).to_contain_text("Enter a token")
        page.get_by_label("Token").fill("admin")
        page.get_by_role("button", name="Load", exact=True).click()
        page.get_by_role("link", name="Database").click()
        expect(open_field(page, "spec", "engine")).to_contain_text("postgres")

        page.get_by_label("Operation").select_option(label="POST /namespaces/{namespace}/databases")
        page.get_by_label("Request body").fill(
            json.dumps(sample("storage.example.com/v1", "Database", "orders", engine="postgres"), indent=2)
        )
        page.get_by_role("button", name="Send").click()
        expect(page.locator("#response-status")).to_contain_text("201")
        expect(page.locator("#response")).to_contain_text('"uid": ')
        if os.environ.get("SPECGATE_UPDATE"):
            page.screenshot(path=PROJECT / "docs/explorer.png")
        page.get_by_label("API group").select_option("storage.example.com")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download bundle").click()
        assert "StorageExampleComDatabaseV1" in download.value.path().read_text()
    fetch(f"{kube.url}{CRDS}/databases.storage.example.com", "admin", "DELETE")


def test_a_description_is_shown_and_never_run(page, tmp_path):
    markup = "<img src=x onerror='document.title=1'><script>document.title=1</script>"
    schema = {"type": "object", "description": markup, "properties": {"<b>": {"type": "string", "description": markup}}}
    (tmp_path / "crd.json").write_text(json.dumps(crd("Hostile", schema)))
    with specgate("--manifests", tmp_path) as server:
        page.goto(f"{server.url}/clusters/root/openapi/ui/")
        expect(page.locator("#kind-description")).to_have_text(markup)
        expect(open_field(page, "<b>")).to_contain_text(markup)
        assert page.locator("main img, main script, main b").count() == 0


def test_the_largest_schema_is_rendered_only_as_far_as_it_is_opened(page, as_crds):
    page.goto(f"{as_crds.url}/clusters/root/openapi/ui")
    page.get_by_label("Find a kind").fill("prometheus")
    page.locator("a[href$='/Prometheus']").click()
    expect(page.locator("#kind-name")).to_have_text("Prometheus")
    expect(open_field(page, "spec", "containers")).to_contain_text("livenessProbe")
    assert page.locator("#fields details").count() < 300
