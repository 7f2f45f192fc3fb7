"""A newcomer's first minutes in the portal, through the gateway."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, press, sign_in, tab

pytestmark = [pytest.mark.lab, pytest.mark.long]

JOB_MS = 180_000


@pytest.fixture
def page(admin):
    """Signed in, at the editor."""
    master = str(admin.config.platform_master.address)
    with chromium(master) as browser, tab(browser, base_url=f"http://{master}") as page:
        page.goto("/submit.html")
        sign_in(page, "admin", admin.password)
        page.wait_for_url("/submit")
        yield page


def test_the_example_runs_and_its_log_reads_back(page):
    press(page, "Submit")
    expect(page.locator("#heading")).to_contain_text("Succeeded", timeout=JOB_MS)
    expect(page.locator("#output")).to_contain_text("Hello from Python 3.")
    expect(page.locator("#output")).to_contain_text("Step 5 of 5")

    name = page.get_by_role("heading", level=1).inner_text()
    page.goto(f"/jobs?search={name}")
    expect(page.locator("tbody tr")).to_contain_text(["Succeeded"])


def test_a_running_job_shows_its_output_and_can_be_stopped(page):
    text = page.get_by_label("Job file")
    text.fill(f"{text.input_value()}      - sleep 3600\n")
    press(page, "Submit")
    expect(page.locator("#output")).to_contain_text("Step 5 of 5", timeout=JOB_MS)
    press(page, "Stop")
    press(page, "Stop the job")
    expect(page.locator("#heading")).to_contain_text("Stopped", timeout=JOB_MS)
