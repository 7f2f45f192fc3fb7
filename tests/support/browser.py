"""Debian's Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

# It only ends a wait that is hopeless.
expect.set_options(timeout=30_000)

# Browsers trust loopback as they do TLS. Under this name it is an ordinary plain-HTTP site.
SITE = "cluster.test"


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
    with browser.new_context(**options) as context:
        context.on("weberror", lambda error: complaints.append(error.error))
        context.on("console", lambda message: complaints.extend(_complaints(message)))
        yield context.new_page()
    assert complaints == []


def sign_in(page, username, password):
    """On the login page."""
    page.get_by_label("User name").fill(username)
    page.get_by_label("Password").fill(password)
    press(page, "Sign in")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def _complaints(message):
    # Chromium also logs each refusal that a test provokes.
    is_refusal = message.text.startswith("Failed to load resource")
    return [message.text] if message.type == "error" and not is_refusal else []
