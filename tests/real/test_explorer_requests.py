"""The request panel against a real kube-apiserver: it must not mislead or destroy."""

import json
import os
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from playwright.sync_api import expect

from explorer import GADGET, box, open_as, prepare, press, send
from harness import fetch, run, specgate, write_kubeconfig
from samples import gadget

BIG = 9007199254740993


@pytest.fixture
def gadgets(kube):
    """The URL of the Gadgets in a namespace of the test's own."""
    namespace = f"explorer-{uuid.uuid4()}"
    fetch(f"{kube.url}/api/v1/namespaces", "admin", "POST", {"metadata": {"name": namespace}}).json()
    url = f"{kube.url}/apis/shapes.example.com/v1/namespaces/{namespace}/gadgets"
    yield url
    fetch(url, "admin", "DELETE").json()


@pytest.fixture(scope="module")
def secure(kube, tls):
    with specgate("--kubeconfig", kube.kubeconfig, "--tls-cert", tls[0], "--tls-key", tls[1]) as server:
        yield server


@pytest.fixture
def panel(page, secure, gadgets):
    open_as(page, f"{secure.url}/clusters/root", "admin", GADGET)
    box(page, "Namespace").fill(gadgets.split("/")[-2])
    return page


def create(gadgets, name, labels=None, **spec):
    manifest = gadget(name, **spec)
    manifest["metadata"]["labels"] = labels
    fetch(gadgets, "admin", "POST", manifest).json()


def names(gadgets):
    return [item["metadata"]["name"] for item in fetch(gadgets, "admin").json()["items"]]


def hold_requests(page):
    held = []
    page.route("**/gadgets**", lambda route: held.append(route))
    return held


def test_no_name_makes_one_deletion_hit_the_collection(panel, gadgets):
    create(gadgets, "kept")
    for name in [".", "..", " . ", "%2e", "kept/..", "/", ""]:
        prepare(panel, "delete", name=name)
        press(panel, "Send")
        expect(panel.locator(".outcome")).to_contain_text(re.compile("cannot be a name|Enter a name"))
    for name in ["?", "#", "\\"]:
        prepare(panel, "delete", name=name)
        press(panel, "Send")
        press(panel.get_by_role("dialog"), "Delete")
        expect(panel.locator(".answer .status")).to_contain_text("404")
    prepare(panel, "delete-all", namespace="")
    press(panel, "Send")
    expect(panel.locator(".outcome")).to_contain_text("Enter a namespace")
    assert names(gadgets) == ["kept"]


def test_deleting_a_collection_shows_its_query_and_its_victims_and_must_be_typed(panel, gadgets):
    create(gadgets, "doomed", {"a": "b"})
    create(gadgets, "kept")
    prepare(panel, "delete-all", query="labelSelector=a=b")
    press(panel, "Send")
    dialog = panel.get_by_role("dialog")
    expect(dialog).to_contain_text("gadgets?labelSelector=a=b")
    expect(dialog).to_contain_text("It matches 1 object: doomed")
    expect(dialog.get_by_role("button", name="Delete all")).to_be_disabled()
    dialog.get_by_role("textbox").fill("gadgets")
    press(dialog, "Delete all")
    expect(panel.locator(".answer .status")).to_contain_text("200")
    assert names(gadgets) == ["kept"]
    panel.get_by_role("link", name="ConfigMap", exact=True).click()
    expect(panel.locator("h1")).to_have_text("ConfigMap")
    prepare(panel, "delete-all")
    expect(box(panel, "Query")).to_have_value("")


def test_an_answer_is_shown_only_under_its_own_request(panel, gadgets):
    send(panel, "create", "201 Created")
    held = hold_requests(panel)
    panel.get_by_role("button", name="Send").dblclick()
    expect(panel.locator(".answer .status")).to_have_text("Waiting…")
    panel.get_by_role("button", name="Send").click(force=True)
    panel.wait_for_timeout(200)
    (only,) = held
    only.abort()
    expect(panel.locator(".answer")).to_contain_text(re.compile("No answer.*may still have carried"))

    send(panel, "list", "Waiting…")
    with panel.expect_event("requestfailed"):
        prepare(panel, "delete")
    expect(panel.locator(".outcome")).to_be_empty()
    send(panel, "create", "Waiting…")
    prepare(panel, "get")
    expect(panel.locator(".outcome")).to_contain_text(re.compile("POST .* may have been carried out"))


def test_a_watch_can_be_stopped_and_ends_with_its_operation(panel, gadgets, secure):
    answer = send(panel, "watch", 200)
    create(gadgets, "seen")
    expect(answer).to_contain_text(re.compile("ADDED.*seen"))
    press(panel, "Stop")
    expect(answer).to_contain_text("Stopped.")
    send(panel, "watch", 200)
    with panel.expect_event("requestfailed"):
        prepare(panel, "get")
    create(gadgets, "unseen")
    expect(panel.locator(".outcome")).to_be_empty()


def test_warnings_large_numbers_and_causes_are_shown(panel):
    answer = send(panel, "create", 201, body=yaml.safe_dump(gadget("a", anything=BIG, replicsa=1)))
    expect(answer).to_contain_text('Warning: unknown field "spec.replicsa"')
    expect(answer).to_contain_text(f"anything: {BIG}")
    answer = send(panel, "create", 422, body=json.dumps(gadget("b", ratio=0.25, source={})))
    expect(answer.locator(".causes li").filter(has_text="spec.ratio")).to_contain_text("greater than 0.5")
    assert answer.evaluate("answer => answer.scrollWidth <= answer.clientWidth")


def test_a_long_list_is_whole_or_says_that_it_is_not(panel, gadgets):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: create(gadgets, f"g{number:03}"), range(900)))
    answer = send(panel, "list", 200)
    expect(answer.locator("li")).to_have_count(900)
    expect(answer).to_contain_text("900 objects")
    expect(send(panel, "list", 200, query="limit=10")).to_contain_text("This is one page. The server has 890 more")


def test_a_dry_run_stores_nothing_and_the_draft_survives_a_reload(panel, gadgets):
    prepare(panel, "create", body=(draft := yaml.safe_dump(gadget("drafted"))))
    panel.get_by_label("Dry run").check()
    expect(send(panel, "create", 201)).to_contain_text("nothing was changed")
    expect(send(panel, "apply", 201)).to_contain_text("nothing was changed")
    assert names(gadgets) == []
    prepare(panel, "create")
    panel.reload()
    panel.get_by_label("Token").fill("admin")
    press(panel, "Load")
    expect(box(panel, "Body")).to_have_value(draft)
    assert "admin" not in panel.evaluate("JSON.stringify([sessionStorage, localStorage, history.state, location])")


def test_replacing_an_object_with_itself_changes_nothing(panel, gadgets):
    texts = ["on", "1.0", "0x10", "", " a", "a: b", "a #b", "a\nb", "a\n\n", "\n a", "~", "1:2", "é\u0085", "- a", "<<"]
    odd = {"values": [*texts, BIG, 1.5, None, [], {}, [[1], [{}]]], **dict.fromkeys(texts, True)}
    create(gadgets, "odd", anything=odd | {"block": "a\n b\n", "stripped": "a\n\n#b"})
    before = fetch(f"{gadgets}/odd", "admin").json()
    prepare(panel, "replace", name="odd")
    press(panel, "Load the stored object")
    expect(box(panel, "Body")).to_have_value(re.compile("resourceVersion"))
    send(panel, "replace", 200, query="fieldValidation=Strict")
    assert fetch(f"{gadgets}/odd", "admin").json() == before


@pytest.mark.parametrize("tool", ["curl", "kubectl"])
def test_commands_do_what_the_panel_would(tool, panel, gadgets, tls, tmp_path):
    config = write_kubeconfig(tmp_path, "https://127.0.0.1:1", ca=tls[0])
    variables = {"TOKEN": "admin", "CURL_CA_BUNDLE": str(tls[0]), "KUBECONFIG": str(config), "HOME": str(tmp_path)}

    def run_copied(operation, **boxes):
        prepare(panel, operation, **boxes)
        press(panel, tool)
        command = panel.locator(".panel pre").first.inner_text()
        assert "admin" not in command
        return run("sh", "-c", command, env=os.environ | variables, cwd=tmp_path)

    hostile = "'$(touch made)`touch made`\nEOF\n\""
    run_copied("create", query="fieldValidation=Strict", body=yaml.safe_dump(gadget("a", anything=hostile)))
    run_copied("apply", name="b", body=yaml.safe_dump(gadget("b")))
    run_copied(
        "merge-patch", name="b", body=json.dumps({"metadata": {"labels": {"a": "b"}}, "spec": {"anything": hostile}})
    )
    run_copied("merge-patch/scale", name="b", body='{"spec": {"replicas": 7}}')
    stored = [item["spec"] for item in fetch(gadgets, "admin").json()["items"]]
    assert [(spec["anything"], spec["replicas"]) for spec in stored] == [(hostile, 1), (hostile, 7)]
    assert '"remainingItemCount":1' in run_copied("list", query="limit=1").replace(" ", "")
    run_copied("delete-all", query="labelSelector=a=b")
    assert names(gadgets) == ["a"] and not (tmp_path / "made").exists()


def test_no_kubectl_command_is_offered_that_would_write_elsewhere(panel):
    for operation, boxes in [
        ("create", {"body": "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}"}),
        ("apply", {"body": yaml.safe_dump(gadget("b")), "name": "a"}),
    ]:
        prepare(panel, operation, **boxes)
        press(panel, "kubectl")
        expect(panel.get_by_role("alert")).to_contain_text("kubectl goes by the body")


def test_an_eviction_is_confirmed(panel):
    panel.get_by_role("link", name="Pod", exact=True).click()
    expect(panel.locator("h1")).to_have_text("Pod")
    prepare(panel, "create/eviction", name="a")
    press(panel, "Send")
    expect(panel.get_by_role("dialog")).to_contain_text("Delete the Pod a")


def test_the_real_server_takes_the_body_that_each_kind_starts_from(mirrored):
    def refusal(kind):
        file = f"{kind['group']}/{kind['name'].lower()}_{kind['version']}.json"
        example = fetch(f"{mirrored.url}/openapi/ui/kinds/{file}", "admin").json()["example"]
        prefix = "api" if kind["group"] == "core" else "apis"
        namespace = "/namespaces/default" if kind["isNamespaced"] else ""
        url = f"{mirrored.url}/{prefix}/{kind['apiVersion']}{namespace}/{kind['plural']}"
        answer = fetch(f"{url}?dryRun=All&fieldValidation=Strict", "admin", "POST", example)
        return None if answer.status == 201 else json.loads(answer.body)["message"]

    kinds = fetch(f"{mirrored.url}/openapi/ui/kinds.json", "admin").json()["kinds"]
    refused = {kind["name"]: cause for kind in kinds if "create" in kind["verbs"] and (cause := refusal(kind))}
    # One needs a Pod to exist, and the other a key of the user's.
    assert len(kinds) > 120 and refused.keys() == {"Binding", "CertificateSigningRequest"}, json.dumps(
        refused, indent=1
    )
