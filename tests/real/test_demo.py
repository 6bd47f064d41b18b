"""The demo with kubectl and the explorer, as the README shows it."""

import json
import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from explorer import box, field, heading, load, prepare, press, send
from harness import PROJECT, fetch, run, specgate

DATABASES = "apis/storage.example.com/v1/namespaces/default/databases"
PROVIDER = "services/apiexport/root:providers/databases/clusters/*"


@pytest.fixture
def demo():
    with specgate() as server:
        yield server.url


def database(name="a", labels=None, **spec):
    metadata = {"name": name, "labels": labels or {}}
    return {
        "apiVersion": "storage.example.com/v1",
        "kind": "Database",
        "metadata": metadata,
        "spec": {"engine": "mysql"} | spec,
    }


def environment(folder):
    return os.environ | {"HOME": str(folder), "KUBECONFIG": "/dev/null", "KUBE_EDITOR": "sed -i s/mysql/postgres/"}


def test_the_readmes_commands_work_as_printed(demo, tmp_path):
    script = re.search(r"```bash\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)[1]
    said = run("bash", "-ec", script.replace("http://127.0.0.1:8080", demo), cwd=tmp_path, env=environment(tmp_path))
    assert said.count("orders created") == 2 and sorted(re.findall(r"(\w+)1 +orders", said)) == ["acme", "globex"]


def test_kubectl_manages_each_tenants_objects_and_the_provider_watches_both(demo, tmp_path):
    def kubectl(tenant, command, manifest=None):
        words = ["kubectl", "-s", f"{demo}/clusters/root:{tenant}", *command.split()]
        return run(*words, input=json.dumps(manifest), env=environment(tmp_path), check=False)

    columns = r"jsonpath={.type} {.object.metadata.annotations.kcp\.io/cluster} {.object.spec.engine}{'\n'}"
    watching = [
        "timeout",
        "60",
        "kubectl",
        "-s",
        f"{demo}/{PROVIDER}",
        "get",
        "db",
        "-Aw",
        "--output-watch-events",
        "-o",
        columns,
    ]
    assert "created" in kubectl("acme", "apply -f -", database())
    with subprocess.Popen(watching, stdout=subprocess.PIPE, text=True, env=environment(tmp_path)) as watch:
        try:
            assert watch.stdout.readline() == "ADDED acme1 mysql\n"
            assert "No resources" in kubectl("globex", "get db")
            assert "spec.replicas: must be at least 1" in kubectl("globex", "apply -f -", database(replicas=0))
            assert "spec.colour" in kubectl("globex", "apply -f -", database(colour=1))
            assert "dry run" in kubectl("globex", "apply --dry-run=server -f -", database())
            assert "created" in kubectl("globex", "apply -f -", database())
            assert "unchanged" in kubectl("globex", "apply -f -", database())
            assert kubectl("globex", "get db a -o jsonpath={.spec.replicas}") == "1"
            assert "edited" in kubectl("globex", "edit db a")
            assert "dry run" in kubectl("globex", "delete db a --dry-run=server")
            assert "deleted" in kubectl("globex", "delete db a")
            events = [watch.stdout.readline() for _ in range(3)]
            assert events == ["ADDED globex1 mysql\n", "MODIFIED globex1 postgres\n", "DELETED globex1 postgres\n"]
        finally:
            watch.terminate()
    assert kubectl("acme", "get db a -o jsonpath={.spec.engine}") == "mysql"
    assert "the demo lacks" in kubectl("acme", "get configmaps")


def test_selectors_pages_conflicts_and_limits(demo):
    url = f"{demo}/clusters/root:acme/{DATABASES}"
    first, *_ = [fetch(url, None, "POST", database(name, {"tier": name})).json() for name in "abc"]
    for selector, names in [("tier=a", "a"), ("tier!=a", "bc"), ("tier+in+(a,c),!other", "ac"), ("other", "")]:
        items = fetch(f"{url}?labelSelector={selector}").json()["items"]
        assert "".join(item["metadata"]["name"] for item in items) == names
    page = fetch(f"{url}?limit=2").json()
    fetch(f"{url}/c", None, "DELETE").json()
    assert len(fetch(f"{url}?continue={page['metadata']['continue']}").json()["items"]) == 1
    assert fetch(f"{url}/a", None, "DELETE", {"dryRun": "All"}).status == 400
    queues = f"{demo}/services/apiexport/root:providers/queues/clusters"
    assert fetch(f"{queues}/acme1/{DATABASES}/a", None, "DELETE").status == 404
    assert fetch(f"{queues}/*/{DATABASES}").status == 404
    changed = first | {"spec": {"engine": "postgres"}}
    assert [fetch(f"{url}/a", None, "PUT", changed).status for _ in range(2)] == [200, 409]
    for odd in [[], {"metadata": 1}, database() | {"metadata": {"annotations": 1, "name": []}}]:
        assert fetch(url, None, "POST", odd).status in (400, 422)
    assert fetch(f"{url}?fieldValidation=strict", None, "POST", database("d")).status == 400
    assert fetch(f"{url}?resourceVersion=1000").status == 410
    held = database("held")
    held["metadata"]["finalizers"] = ["example.com/a"]
    fetch(url, None, "POST", held).json()
    held = fetch(f"{url}/held", None, "DELETE").json()
    held["metadata"]["finalizers"].append("example.com/b")
    assert fetch(f"{url}/held", None, "PUT", held).status == 422
    statuses = [fetch(url, None, "POST", database(f"big{number}", size="x" * 1_000_000)).status for number in range(5)]
    assert statuses == [201] * 4 + [507]
    mistyped = fetch(f"{demo}/clusters/root:acme/openapi/v22")
    assert mistyped.status == 404 and b"v2, v3, bundle" in mistyped.body


@pytest.fixture
def explorer(page, demo):
    page.goto(f"{demo}/clusters/root:acme/openapi/ui#storage.example.com/v1/Database")
    expect(heading(page)).to_have_text("Database")
    return page


def test_the_explorer_sends_only_when_asked_and_says_what_happened(explorer, demo):
    waiting = database()
    waiting["metadata"]["finalizers"] = ["example.com/backup"]
    prepare(explorer, "create", body=json.dumps(waiting))
    for control in (explorer.get_by_label("Dry run"), box(explorer, "Query")):
        control.press("Enter")
        assert explorer.locator(".answer").count() == 0
    box(explorer, "Query").press("Control+Enter")
    expect(explorer.locator(".answer .status")).to_contain_text("201")
    prepare(explorer, "replace")
    expect(box(explorer, "Body")).to_have_value(re.compile("resourceVersion"))
    for engines in [("mysql", "postgres"), ("postgres", "mysql")]:
        send(explorer, "replace", 200, body=box(explorer, "Body").input_value().replace(*engines))
        expect(explorer.locator(".answer")).to_contain_text(engines[1])
    prepare(explorer, "delete")
    press(explorer, "Send")
    press(explorer.get_by_role("dialog"), "Delete")
    expect(explorer.get_by_text("waits for its finalizers: example.com/backup")).to_be_in_viewport()
    prepare(explorer, "delete-all")
    press(explorer, "Send")
    explorer.get_by_role("dialog").get_by_role("textbox").fill("databases")
    explorer.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(explorer.get_by_text("1 object waits for its finalizers")).to_be_in_viewport()
    explorer.route("**/databases", lambda route: route.fulfill(status=504))
    expect(send(explorer, "create", 504)).to_contain_text("may have been applied")
    for operation, flag in [("create", "--validate=warn"), ("watch", "--output-watch-events")]:
        prepare(explorer, operation)
        press(explorer, "kubectl")
        expect(explorer.locator(".panel pre").first).to_contain_text(flag)


def test_a_draft_outlasts_a_failed_load_but_not_another_token(explorer):
    prepare(explorer, "replace", name="missing", body="mine: true")
    press(explorer, "Load the stored object")
    expect(explorer.get_by_role("alert")).to_contain_text("there is no Database")
    expect(box(explorer, "Body")).to_have_value("mine: true")
    load(explorer, token="another")
    expect(box(explorer, "Body")).to_have_value("")


def test_the_field_search_opens_what_it_finds(explorer):
    for choose in (lambda: explorer.keyboard.press("Enter"), lambda: explorer.locator(".found").first.dblclick()):
        explorer.get_by_label("Find a field").fill("databases.spec.backup.keepDays --api-version=a.io/v1")
        choose()
        expect(field(explorer, "spec", "backup", "keepDays").locator(".about")).to_be_in_viewport()
        expect(field(explorer, "spec", "backup", "keepDays").locator("> summary")).to_be_focused()
        expect(explorer).to_have_url(re.compile(r"field=spec\.backup\.keepDays"))


def test_a_replace_of_a_kind_that_the_demo_lacks_says_so(page, demo):
    page.goto(f"{demo}/clusters/root:acme/openapi/ui#v1/ConfigMap")
    prepare(page, "replace", name="a")
    for action in ("Load the stored object", "Send"):
        press(page, action)
        expect(page.get_by_role("alert")).to_contain_text("the demo lacks")
