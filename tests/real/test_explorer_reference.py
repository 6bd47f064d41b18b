"""The explorer as an API reference, live and as a static site."""

import json
import os
import re
import shutil

import pytest
import yaml
from playwright.sync_api import expect

from explorer import DESKTOP, GADGET, PHONE, field, heading, load, open_as, open_field, press
from harness import BINARY, CORPUS, fetch, free_port, nginx, run, specgate
from samples import CRDS, crd, with_field


@pytest.fixture
def reference(page, mirrored):
    open_as(page, f"{mirrored.url}/clusters/root", "admin")
    return page


def go_to(page, place):
    page.goto(f"{page.url.split('#')[0]}#{place}")


def rules_in(schema):
    return schema.get("x-kubernetes-validations", []) + schema.get("items", {}).get("x-kubernetes-validations", [])


def test_every_constraint_is_shown_as_what_it_is(reference, kube):
    go_to(reference, GADGET)
    expect(open_field(reference, "spec", "ratio")).to_contain_text(re.compile("Greater than0.5Multiple of0.25"))
    expect(open_field(reference, "spec", "replicas")).to_contain_text("At least0")
    expect(open_field(reference, "spec", "maybe")).to_contain_text("Nullable")
    expect(open_field(reference, "spec", "source")).to_contain_text("Exactly one ofhas githas image")
    expect(open_field(reference, "spec")).to_contain_text("not negativeself.replicas >= 0")
    expect(open_field(reference, "metadata", "name")).to_contain_text("Max length20")
    reference.get_by_role("link", name="v1beta1 (deprecated)", exact=True).click()
    expect(reference.locator(".introduction")).to_contain_text("This version is deprecated")

    go_to(reference, "gateway.networking.k8s.io/v1/HTTPRoute")
    route = fetch(f"{kube.url}{CRDS}/httproutes.gateway.networking.k8s.io", "admin").json()
    spec = route["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    rules = rules_in(spec["properties"]["rules"]["items"]["properties"]["filters"])
    expect(heading(reference)).to_have_text("HTTPRoute")
    about = open_field(reference, "spec", "rules", "filters")
    expect(about.locator("dt", has_text="Rule")).to_have_count(len(rules))
    for rule in rules:
        expect(about).to_contain_text(rule["message"])


def test_kinds_and_fields_are_found_as_one_types(reference):
    links = reference.get_by_role("navigation").get_by_role("link")
    for typed, first in [("gd", "Gadget"), ("httproutes", "HTTPRoute"), ("shapes.ex", "Blob"), ("prom", "Prometheus")]:
        reference.get_by_label("Find a kind").fill(typed)
        expect(links.first).to_have_text(re.compile(f"^{first}[a-z]"))
    reference.keyboard.press("Enter")
    expect(heading(reference)).to_have_text("Prometheus")
    assert reference.locator("#fields details").count() < 10
    reference.get_by_label("Find a field").fill("secret")
    press(reference, "Show more")
    reference.locator("a.found").last.click()
    reference.go_back()
    expect(reference.locator("a.found")).to_have_count(80)
    reference.get_by_label("Find a field").clear()
    reference.get_by_label("Find a field").press_sequentially("remotewrite.oauth2.tokenu")
    expect(reference.locator("a.found .name")).to_have_text(["spec.remoteWrite.oauth2.tokenUrl"])
    reference.keyboard.press("Enter")
    expect(field(reference, "spec", "remoteWrite", "oauth2", "tokenUrl").locator("> summary")).to_be_in_viewport()
    reference.go_back()
    expect(reference.get_by_label("Find a field")).to_have_value("remotewrite.oauth2.tokenu")


def test_a_place_comes_back_by_link_by_back_and_by_reload(page, as_crds):
    page.goto(f"{as_crds.url}/clusters/root/openapi/ui#{GADGET}")
    open_field(page, "status")
    open_field(page, "spec", "ports", "name")
    expect(page).to_have_url(re.compile(r"Gadget\?field=spec.ports.name$"))
    link, opened = page.url, page.locator("#fields details[open] > summary .name")
    page.get_by_role("link", name="Blob").click()
    expect(heading(page)).to_have_text("Blob")
    for come_back in [page.go_back, page.reload]:
        come_back()
        expect(opened).to_have_text(["spec", "ports", "name", "status"])
    page.goto("about:blank")
    page.goto(link)
    expect(opened).to_have_text(["spec", "ports", "name"])
    go_to(page, f"{GADGET}?field=spec.nope")
    expect(page.get_by_role("alert")).to_contain_text("Gadget has no field spec.nope")
    go_to(page, "shapes.example.com/v9/Gadget")
    expect(heading(page)).to_have_text("No such kind")


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_linked_field_is_in_view_with_or_without_a_token(page, mirrored, as_crds, size):
    path = ["spec", "remoteWrite", "oauth2", "tlsConfig", "cert", "secret", "name"]
    place = f"monitoring.coreos.com/v1/Prometheus?field={'.'.join(path)}"
    page.set_viewport_size(size)
    other_size = PHONE if size is DESKTOP else DESKTOP

    def come_back_at_the_first_size():
        link = page.url
        page.locator(".about").last.get_by_text("kubectl explain").click()  # A click saves the position.
        page.goto("about:blank")
        page.set_viewport_size(size)
        page.go_back()
        assert page.url == link

    for arrive in (
        lambda: page.goto(f"{as_crds.url}/clusters/root/openapi/ui#{place}"),
        lambda: page.set_viewport_size(other_size),
        come_back_at_the_first_size,
        lambda: open_as(page, f"{mirrored.url}/clusters/root", "admin", place),
        lambda: load(page, token="alice"),
    ):
        arrive()
        expect(field(page, *path).locator("> summary")).to_be_in_viewport(ratio=1)
    page.get_by_label("Path of the field").last.get_by_role("link", name="oauth2").click()
    expect(field(page, *path[:3]).locator("> summary")).to_be_in_viewport(ratio=1)


def test_the_first_tab_stop_skips_to_the_content(page, as_crds):
    page.goto(f"{as_crds.url}/clusters/root/openapi/ui#{GADGET}")
    expect(heading(page)).to_have_text("Gadget")
    page.keyboard.press("Tab")
    expect(page.locator(":focus", has_text="Skip to the content")).to_be_in_viewport()
    page.keyboard.press("Enter")
    expect(heading(page)).to_be_focused()


def test_a_deprecated_version_is_marked_wherever_it_is_listed(page, as_crds):
    def expect_mark(region):
        expect(page.get_by_role(region).get_by_role("link", name="v1beta1 (deprecated)").first).to_be_visible()

    page.goto(f"{as_crds.url}/clusters/root/openapi/ui")
    expect_mark("main")
    for place in ["shapes.example.com/v9/Gadget", GADGET]:
        go_to(page, place)
        expect_mark("main")
    page.get_by_label("Find a kind").fill("gadget v1beta1")
    expect_mark("navigation")


def test_the_explain_command_of_a_field_runs(reference, kube, tmp_path):
    go_to(reference, GADGET)
    command = open_field(reference, "spec", "ports", "appProtocol").locator(".explain code").inner_text()
    variables = {"KUBECONFIG": str(kube.kubeconfig), "HOME": str(tmp_path)}
    assert "FIELD: appProtocol <string>" in run("sh", "-c", command, env=os.environ | variables)


def test_versions_are_compared_and_the_roots_rules_are_shown(page, tmp_path):
    old = {"gone": {"type": "string"}, "size": {"type": "integer", "maximum": 9}, "same": {"type": "string"}}
    new = {
        "added": with_field("inner"),
        "size": {"type": "integer", "maximum": 5, "description": "In GiB"},
        "same": {"type": "string"},
    }
    definition = crd("Thing", {"type": "object", "properties": new})
    versions = definition["spec"]["versions"]
    versions[0]["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] = [{"rule": "true", "message": "at the root"}]
    older = {"name": "v1beta1", "storage": False, "schema": {"openAPIV3Schema": {"type": "object", "properties": old}}}
    versions.append(versions[0] | older)
    (tmp_path / "crd.json").write_text(json.dumps(definition))
    with specgate("--manifests", tmp_path) as server:
        page.goto(f"{server.url}/clusters/root/openapi/ui#probe.example.com/v1/Thing")
        expect(page.locator(".introduction")).to_contain_text("at the root")
        page.get_by_role("link", name="Changes from v1beta1").click()
        expected = ["^removedgone", "^addedadded", "^changedThing.*at the root", "^changedsize.*At most: 9At most: 5"]
        expect(page.locator("#changes li")).to_have_text([re.compile(each) for each in expected])
        expect(page.locator("#changes")).to_contain_text("1 reworded description")


def test_a_large_bound_keeps_its_digits(page, tmp_path):
    bounded = {"type": "integer", "minimum": -(2**53) - 1, "maximum": 2**63 - 1}
    (tmp_path / "crd.json").write_text(json.dumps(crd("Thing", with_field("size", bounded))))
    with specgate("--manifests", tmp_path) as server:
        page.goto(f"{server.url}/clusters/root/openapi/ui#probe.example.com/v1/Thing")
        expect(open_field(page, "size")).to_contain_text("At least-9007199254740993At most9223372036854775807")


def test_a_description_is_shown_and_never_run(page, tmp_path):
    markup = "<img src=x onerror='document.title=1'><script>document.title=1</script>"
    schema = {"type": "object", "description": markup, "properties": {"<b>": {"type": "string", "description": markup}}}
    (tmp_path / "crd.json").write_text(json.dumps(crd("Hostile", schema)))
    with specgate("--manifests", tmp_path) as server:
        page.goto(f"{server.url}/clusters/root/openapi/ui/#probe.example.com/v1/Hostile")
        expect(page.locator(".introduction")).to_contain_text(markup)
        expect(open_field(page, "<b>")).to_contain_text(markup)
        assert page.locator("main img, main script, main b").count() == 0


def test_a_site_works_from_a_plain_file_server_under_any_path(page, tmp_path):
    title, port = "Shapes & <Things>", free_port()
    run(BINARY, "export", CORPUS / "edge", "--document=site", "--title", title, "--out", tmp_path / "a b/v1")
    shutil.copy("/etc/nginx/mime.types", tmp_path)
    with nginx(port, f"include {tmp_path}/mime.types; server {{ listen 127.0.0.1:{port}; root {tmp_path}; }}"):
        page.goto(f"http://127.0.0.1:{port}/a b/v1")
        expect(heading(page)).to_have_text(title)
        expect(page.get_by_role("link", name="ConfigMap")).to_have_count(0)
        with page.expect_download() as download:
            press(page, "CRDs")
        assert "kind: Gadget" in download.value.path().read_text()
        page.goto(f"http://127.0.0.1:{port}/a b/v1/index.html#{GADGET}?field=spec.ratio")
        expect(field(page, "spec", "ratio")).to_contain_text("Greater than")
        assert yaml.safe_load(page.locator(".panel pre").inner_text())["spec"]["colour"] == "red"
        expect(page.get_by_label("Token")).to_have_count(0)
