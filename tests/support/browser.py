"""Debian's Chromium, driven by Playwright."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import httpx
from playwright.sync_api import expect, sync_playwright

from tests.support.npm import npm_file

# It only ends a wait that is hopeless.
expect.set_options(timeout=30_000)

# Browsers trust loopback as they do TLS. Under this name it is an ordinary plain-HTTP site.
SITE = "cluster.test"
WIDE = {"width": 1280, "height": 800}
NARROW = {"width": 375, "height": 740}
AXE = ("axe-core", "4.14.1", "e6b0ce02b84d892e2e33e403485e7f3d6c29e2be6df65daf44d89ba564139745")
SERIOUS_FINDINGS = """async () => {
  const { violations } = await axe.run({ resultTypes: ["violations"] });
  return violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
}"""


@contextmanager
def chromium(address="127.0.0.1"):
    """A browser that can reach one address, the names under `localhost`, and nothing else."""
    program = shutil.which("chromium")
    assert program, "These tests need Chromium: apt-get install chromium"
    rules = f"MAP {SITE} {address}, MAP * ~NOTFOUND, EXCLUDE {address}, EXCLUDE *.localhost"
    arguments = ["--no-proxy-server", f"--host-resolver-rules={rules}"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=arguments) as browser,
    ):
        yield browser


@contextmanager
def tab(browser, **options):
    """With no cookies. A script's error or a breach of the content policy fails the test."""
    complaints = []
    with browser.new_context(**{"viewport": WIDE, **options}) as context:
        context.on("weberror", lambda error: complaints.append(error.error))
        context.on("console", lambda message: complaints.extend(_complaints(message)))
        yield context.new_page()
    assert complaints == [], complaints


def sign_in(page, username, password):
    """On the login page."""
    page.get_by_label("User name").fill(username)
    page.get_by_label("Password").fill(password)
    press(page, "Sign in")


def log_in(page, portal, username, password):
    """Quicker than `sign_in`, as it opens no page. `portal` is its address on loopback."""
    form = {"username": username, "password": password}
    with httpx.Client(trust_env=False, timeout=60, verify=False) as client:
        [(name, token)] = client.post(f"{portal}/login", data=form).cookies.items()
    cookie = {"name": name, "value": token, "url": f"http://{SITE}", "httpOnly": True}
    page.context.add_cookies([cookie])


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def confirm(page):
    """Answers yes to the question that is open."""
    page.get_by_role("alertdialog").get_by_role("button").last.click()


def review(page, name):
    """Fails if axe finds anything serious, light and wide or dark and narrow, or if a phone would
    have to scroll sideways. It saves screenshots if PAICTL_SCREENSHOTS names a folder."""
    until_loaded(page)
    if folder := os.environ.get("PAICTL_SCREENSHOTS"):
        _photograph(page, Path(folder) / name)
    if not page.evaluate("'axe' in window"):
        page.evaluate(npm_file(*AXE, "axe.min.js").decode())
    findings = page.evaluate(SERIOUS_FINDINGS)
    with _on_a_phone(page, "dark"):
        findings += page.evaluate(SERIOUS_FINDINGS)
        assert not findings, "\n".join(findings)
        page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def _photograph(page, stem):
    page.evaluate("scrollTo(0, 0)")
    page.screenshot(path=f"{stem}-wide.png", full_page=True)
    with _on_a_phone(page, "light"):
        page.screenshot(path=f"{stem}-narrow.png", full_page=True)
    options = {"locale": "zh-CN", "color_scheme": "dark", "viewport": WIDE}
    with page.context.browser.new_context(**options, ignore_https_errors=True) as context:
        context.add_cookies(page.context.cookies())
        chinese = context.new_page()
        chinese.goto(page.url)
        until_loaded(chinese)
        chinese.screenshot(path=f"{stem}-dark-zh.png", full_page=True)


@contextmanager
def _on_a_phone(page, theme):
    size = page.viewport_size
    page.set_viewport_size(NARROW)
    page.emulate_media(color_scheme=theme)
    try:
        yield
    finally:
        page.set_viewport_size(size)
        page.emulate_media(color_scheme="light")


def until_loaded(page):
    page.wait_for_load_state()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def _complaints(message):
    # Chromium also logs each refusal that a test provokes. A crash is never one.
    text = message.text
    is_refusal = text.startswith("Failed to load resource") and "status of 500" not in text
    return [text] if message.type == "error" and not is_refusal else []
