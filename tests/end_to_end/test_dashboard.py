"""The dashboard on real machines: a drain, and a sign-in while the platform is down."""

import re

import pytest
from playwright.sync_api import expect

from pai_formats.dashboard import PREFIX
from tests.support.admin import eventually
from tests.support.browser import chromium, confirm, press, review, sign_in, tab
from tests.support.job_texts import role
from tests.support.lab_jobs import await_service, patiently, platform_down, pods_of

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(900)]


@pytest.fixture
def page(admin):
    master = str(admin.config.platform_master.address)
    with (
        chromium(master) as browser,
        tab(browser, base_url=f"http://{master}:9090{PREFIX}/") as page,
    ):
        yield page


def sign_in_by_token(admin, page):
    token = re.search(r"eyJ\S+", admin.paictl("cluster", "token").stdout)[0]
    page.goto("/")
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")
    page.wait_for_url("map")
    return token


def test_a_drained_job_with_no_retries_runs_again_elsewhere(admin, researcher, page):
    researcher.submit("job", role("echo working; sleep 3600"), jobRetryCount=0)
    researcher.running("job")
    [pod] = pods_of(admin, researcher)
    node, job = pod["spec"]["nodeName"], f"{researcher.name}~job"

    sign_in_by_token(admin, page)
    page.locator(f'[data-id="job:{job}"]').click()
    expect(page.get_by_role("region", name=job).get_by_role("link", name=node)).to_be_visible()
    review(page, "lab-map")
    page.goto(f"pods/pai-jobs/{pod['metadata']['name']}")
    expect(page.locator("#output")).to_contain_text("working")
    review(page, "lab-pod")

    page.goto(f"nodes/{node}")
    try:
        press(page, "Drain")
        confirm(page)
        expect(page.locator("#done")).to_contain_text(f"{node} is cordoned")

        def runs_elsewhere():
            pods = (p for p in pods_of(admin, researcher) if p["status"]["phase"] == "Running")
            return any(p["spec"]["nodeName"] != node for p in pods)

        eventually(runs_elsewhere, 240)
        assert "This uses none of its retries" in str(researcher.events())
    finally:
        admin.kubectl("uncordon", node)


def test_a_token_gets_in_while_the_platform_is_down(admin, page):
    master = admin.config.platform_master.address
    with platform_down(admin):
        token = sign_in_by_token(admin, page)
        page.goto(f"http://{master}{PREFIX}/services")
        expect(page.get_by_role("row", name=re.compile("^k8s-dashboard"))).to_contain_text("Ready")
        # Scaled to nothing, it wants no pods and has none.
        server = page.get_by_role("row", name=re.compile("^rest-server"))
        expect(server.get_by_role("cell").last).to_have_text("\N{EN DASH}")
        expect(page.get_by_role("group", name="Latest runs")).to_be_visible()
        review(page, "lab-services")
        assert page.goto(f"nodes/{admin.config.platform_master.node_name}").ok
        expect(page.get_by_text("holds the platform")).to_be_visible()

    logs = admin.paictl("service", "logs", "-n", "k8s-dashboard", "pylon", "--tail", "500").stdout
    assert "log_in" in logs
    assert token.split(".")[2] not in logs
    await_service(admin, "scheduler")
    patiently(admin.client).close()

    page.goto(f"http://{master}/audit")
    sign_in(page, "admin", admin.password)
    page.get_by_role("link", name="Kubernetes", exact=True).wait_for()
    eventually(lambda: "(cluster token)" in page.reload().text())
