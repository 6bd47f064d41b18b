"""Getting into the explorer, by any road and on any screen. SPECGATE_UPDATE=1 retakes the manual's screenshot."""

import os
import re

import pytest
from playwright.sync_api import expect

from explorer import (
    GADGET,
    PHONE,
    heading,
    load,
    open_as,
    open_field,
    prepare,
    press,
    send,
    serious_accessibility_faults,
)
from harness import PROJECT, free_port, specgate
from ingress import in_front
from replay import Replay


def test_behind_nginx_with_a_prefix_and_https(page, kube, tls):
    inner, port = free_port(), free_port()
    flags = ["--kubeconfig", kube.kubeconfig, "--path-prefix=/k8s"]
    with specgate(*flags, port=inner) as server, in_front(port, tls, "http", [inner]):
        for top in [f"{server.url}/k8s", f"https://127.0.0.1:{port}/k8s"]:
            page.goto(top)
            page.get_by_role("link", name="Open the API explorer").click()
            expect(page).to_have_url(f"{top}/clusters/root/openapi/ui")
            expect(heading(page)).to_have_text("A token is needed")
        load(page, token="admin")
        page.get_by_role("navigation").get_by_role("link", name="Gadget").click()
        prepare(page, "create")
        page.get_by_label("Dry run").check()
        expect(send(page, "create", "201 Created")).to_contain_text("uid: ")
        with page.expect_download() as download:
            press(page, "OpenAPI bundle")
        assert "listGadgets" in download.value.path().read_text()


def test_a_wrong_token_is_told_from_none_and_takes_the_kinds_away(page, mirrored):
    open_as(page, f"{mirrored.url}/clusters/root", "admin", GADGET)
    expect(heading(page)).to_have_text("Gadget")
    load(page, token="wrong")
    expect(heading(page)).to_have_text("The token was not accepted")
    expect(page.get_by_text("Gadget")).to_have_count(0)


def test_in_front_of_kcp_the_box_names_the_workspace_that_is_asked(page):
    with Replay("v0.32.3") as kcp, specgate("--upstream", kcp.front) as server:
        page.goto(f"{server.url}/clusters/root:beta/openapi/ui")
        load(page, token="user-1-token")
        expect(heading(page)).to_have_text("No access to root:beta")
        page.reload()
        load(page, "root:alpha", "user-1-token")
        expect(heading(page)).to_have_text("root:alpha")
        page.get_by_role("navigation").get_by_role("link", name="Gadget").click()
        expect(open_field(page, "spec", "colour")).to_contain_text("red")
        for mistyped, told in [
            ("root:missing", "No access to root:missing"),
            ("Root/alpha", "That could not be opened"),
        ]:
            load(page, mistyped)
            expect(heading(page)).to_have_text(told)
        page.go_back()
        expect(heading(page)).to_have_text("Gadget")
        expect(page.get_by_label("Workspace")).to_have_value("root:alpha")
        with page.expect_request("**/gadgets") as sent:
            press(page, "Send")
        assert "/clusters/root:alpha/apis/" in sent.value.url


def test_the_demo_offers_its_workspaces_and_the_keyboard_keeps_its_place(page):
    with specgate() as demo:
        page.goto(demo.url)
        page.get_by_role("link", name="root:acme").click()
        page.get_by_role("navigation").get_by_role("link", name="Database").focus()
        page.keyboard.press("Enter")
        expect(heading(page)).to_have_text("Database")
        expect(heading(page)).to_be_focused()
        open_field(page, "spec", "engine")
        prepare(page, "create")
        if os.environ.get("SPECGATE_UPDATE"):
            page.screenshot(path=PROJECT / "docs/explorer.png")
        load(page, "root:acem")
        expect(page.get_by_role("alert")).to_contain_text("root:acme")


def tour(page, server):
    """Stops at each sort of screen."""
    page.goto(server.url)
    yield "landing"
    page.get_by_role("link", name="Open the API explorer").click()
    expect(heading(page)).to_have_text("A token is needed")
    yield "no token"
    load(page, token="admin")
    expect(heading(page)).to_have_text("root")
    yield "overview"
    page.get_by_role("main").get_by_role("link", name="Gadget").click()
    open_field(page, "spec", "source")
    expect(send(page, "create", 422, body="{apiVersion: shapes.example.com/v1, kind: Gadget}")).to_contain_text("name")
    yield "kind"
    page.get_by_label("Find a field").fill("port")
    yield "search"
    page.get_by_role("link", name="Changes from v1beta1").click()
    expect(page.locator("#changes")).to_contain_text("added")
    yield "changes"
    prepare(page, "delete-all")
    press(page, "Send")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("It matches"))
    yield "confirmation"


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_nothing_serious(page, mirrored, scheme):
    page.emulate_media(color_scheme=scheme)
    assert {stop: faults for stop in tour(page, mirrored) if (faults := serious_accessibility_faults(page))} == {}


def test_nothing_is_cut_off_on_a_phone(page, mirrored):
    page.set_viewport_size(PHONE)
    jutting = """[...document.querySelectorAll("body *")]
        .filter((each) => each.getBoundingClientRect().right > innerWidth + 1)
        .map((each) => each.outerHTML.slice(0, 80))"""
    assert {stop: cut for stop in tour(page, mirrored) if (cut := page.evaluate(jutting))} == {}
