"""A first day in the portal, in Chromium, through the gateway."""

import re
import secrets
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from pai_platform.portal.pages.submit import STARTERS
from tests.support.browser import chromium, confirm, press, review, sign_in, tab
from tests.support.students import log_in, remove_users

pytestmark = pytest.mark.lab

JOB_MS = 180_000
PASSWORD = "a first day's pass&word"
COUNTING = 'for step in $(seq 3600); do echo "$GREETING $step"; sleep 1; done'


@pytest.fixture(scope="module")
def signed_in(admin):
    master = str(admin.config.platform_master.address)

    @contextmanager
    def signed_in(user, password):
        with tab(browser, base_url=f"http://{master}") as page:
            page.goto("/")
            sign_in(page, user, password)
            expect(page.get_by_role("button", name="Sign out")).to_be_visible()
            yield page

    with chromium(master) as browser:
        yield signed_in


@pytest.fixture(scope="module")
def newcomer(admin, signed_in, tmp_path_factory):
    """The name of a user whom the admin has added in the portal."""
    user = f"newcomer-{secrets.token_hex(3)}"
    with signed_in("admin", admin.password) as page:
        go_to(page, "Users")
        page.get_by_role("link", name="Add user").click()
        page.get_by_label("User name").fill(user)
        page.get_by_label("Password").fill(PASSWORD)
        press(page, "Add user")
        expect(page.get_by_role("heading", level=1)).to_have_text(user)
        review(page, "lab-user")
    yield user
    with admin.client() as client:
        for experiment in client.experiments.search(user=user):
            client.experiments.cancel(experiment.id)
            client.experiments.wait(experiment.id, timeout=180)
            client.experiments.delete(experiment.id)
    laptop = log_in(admin, tmp_path_factory.mktemp("laptop") / "admin", "admin", admin.password)
    remove_users(admin, laptop, [user])


@pytest.fixture
def page(signed_in, newcomer):
    with signed_in(newcomer, PASSWORD) as page:
        yield page


def go_to(page, name):
    page.get_by_role("navigation", name="Main").get_by_role("link", name=name, exact=True).click()


def test_a_new_user_submits_by_form_watches_the_log_and_stops_the_job(page):
    go_to(page, "Submit")
    page.get_by_label("Job name").fill("counting")
    page.get_by_label("Commands").fill(COUNTING)
    page.get_by_label("Variables").fill("GREETING=<b>step</b>")
    expect(page.get_by_label("Job file")).to_have_value(re.compile("GREETING: <b>step</b>"))
    review(page, "lab-submit")
    press(page, "Submit")

    output = page.locator("#output")
    expect(output).to_contain_text("<b>step</b> 1", timeout=JOB_MS)
    seen = len(output.inner_text().strip().splitlines())
    expect(output).to_contain_text(f"<b>step</b> {seen + 2}")
    expect(page.locator("#heading .state")).to_have_text("Running")
    review(page, "lab-job")

    press(page, "Stop")
    confirm(page)
    expect(page.locator("#heading .state")).to_have_text("Stopped", timeout=JOB_MS)
    expect(page.locator("#log-status")).to_have_text("The log has ended.")


def test_an_experiments_curves_grow_as_it_runs(page):
    page.goto("/experiments/new")
    editor = page.get_by_label("Experiment file")
    endless = editor.input_value().replace("max_trials: 4", "max_trials: 1")
    editor.fill(endless.replace("epochs: 20", "epochs: 2000"))
    press(page, "Create")

    chart = page.locator("#curves")
    expect(chart).to_have_attribute("data-state", "ready", timeout=JOB_MS)
    latest = chart.locator(".chart-legend")
    expect(latest).not_to_have_text(latest.text_content())
    review(page, "lab-experiment")


def test_an_admin_finds_and_deletes_a_pod_that_is_stuck_on_a_missing_image(admin, signed_in):
    pod, image = f"stuck-{secrets.token_hex(3)}", "pai.internal/no-such-image"
    admin.kubectl("run", pod, f"--image={image}", "-n", "default")
    try:
        with signed_in("admin", admin.password) as page:
            page.goto("/kubernetes-dashboard/#!/pod?namespace=default")
            stuck = page.get_by_role("region", name="Stuck on an image")
            expect(stuck).to_contain_text(pod, timeout=JOB_MS)
            expect(stuck).to_contain_text(image)
            review(page, "lab-stuck-pod")
            press(page, f"Delete {pod}")
            confirm(page)
            expect(page.locator("#done")).to_contain_text(pod)
            admin.kubectl("wait", "--for=delete", f"pod/{pod}", "-n", "default", "--timeout=90s")
    finally:
        admin.kubectl("delete", "pod", pod, "-n", "default", "--ignore-not-found", "--wait=false")


@pytest.mark.long
@pytest.mark.timeout(900)
def test_every_template_runs_as_it_is(page):
    for template in STARTERS:
        page.goto(f"/submit?template={template}")
        press(page, "Submit")
        expect(page.locator("#heading .state")).to_have_text("Succeeded", timeout=JOB_MS)
        expect(page.locator("#output")).to_contain_text(re.compile("Hello from|greeting|Wrote"))

    page.goto("/files?path=results")
    page.get_by_role("link", name=re.compile(r"home-\w+\.txt")).click()
    expect(page.get_by_role("region", name="Preview")).to_have_text("1 2 3 4 5 6 7 8 9 10")
    page.get_by_role("link", name="results").click()
    press(page, "Rename")
    page.get_by_label("New name").fill("counted.txt")
    page.keyboard.press("Enter")
    expect(page.locator("#listing tbody th")).to_have_text(["counted.txt"])
