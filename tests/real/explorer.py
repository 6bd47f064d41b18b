"""The explorer in headless Chromium, as a user drives it."""

import contextlib
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from harness import require_program

DESKTOP, PHONE = {"width": 1360, "height": 820}, {"width": 390, "height": 800}
GADGET = "shapes.example.com/v1/Gadget"
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=30_000)


@contextlib.contextmanager
def browser_page():
    """Fails at the end if a script has thrown, or anything was loaded from elsewhere."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_program("chromium"), args=OFFLINE)
        page, errors = browser.new_page(viewport=DESKTOP, ignore_https_errors=True), []
        here = ("http://127.0.0.1:", "https://127.0.0.1:", "blob:")
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: request.url.startswith(here) or errors.append(request.url))
        yield page
        browser.close()
        assert errors == []


def press(holder, label):
    holder.get_by_role("button", name=label, exact=True).click()


def box(page, label):
    return page.get_by_role("textbox", name=label)


def heading(page):
    return page.locator("h1")


def load(page, workspace=None, token=None):
    if workspace is not None:
        page.get_by_label("Workspace").fill(workspace)
    if token is not None:
        page.get_by_label("Token").fill(token)
    press(page, "Load")


def open_as(page, workspace_url, token, place=""):
    page.goto(f"{workspace_url}/openapi/ui#{place}")
    expect(heading(page)).to_have_text("A token is needed")
    load(page, token=token)
    expect(page.get_by_label("Find a kind")).to_be_visible()


def field(page, *names):
    holder = page.locator("#fields")
    for name in names:
        holder = holder.locator(f"details:has(> summary .name:text-is('{name}'))").first
    return holder


def open_field(page, *names):
    for depth in range(len(names)):
        holder = field(page, *names[: depth + 1])
        if holder.get_attribute("open") is None:
            holder.locator("> summary").click()
    return holder.locator("> div > .about")


def prepare(page, operation, **boxes):
    page.get_by_label("Operation").select_option(operation)
    for label, text in boxes.items():
        box(page, "Name" if label == "name" else label.title()).last.fill(text)


def send(page, operation, status, **boxes):
    prepare(page, operation, **boxes)
    press(page, "Send")
    expect(page.locator(".answer .status")).to_contain_text(str(status))
    return page.locator(".answer")


def serious_accessibility_faults(page):
    page.evaluate((Path(require_program("tsc")).parents[1] / "axe-core/axe.min.js").read_text())
    violations = page.evaluate("axe.run()")["violations"]
    serious = [each for each in violations if each["impact"] in ("serious", "critical")]
    return [(each["id"], node["html"], node["failureSummary"]) for each in serious for node in each["nodes"]]
