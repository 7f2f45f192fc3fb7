"""The first page."""

from datetime import timedelta

from playwright.sync_api import expect

from pai_platform.jobs import Outcome
from tests.support.browser import review
from tests.support.prometheus import running_prometheus
from tests.support.stored_agents import store_agents
from tests.support.stored_jobs import StoredJob, v2_job


def test_a_user_sees_their_jobs_what_is_free_and_their_share(api, owner, page):
    page.goto("/")
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    expect(page.locator("#free")).to_contain_text("No machines")
    review(page, "home-empty")

    store_agents(api.database, 12, queued=2)
    owner.post("/api/v2/jobs", json=v2_job("broken", gpus=2)).raise_for_status()
    StoredJob(api, "owner", "broken").start(ago=timedelta(hours=3)).end(Outcome.FAILED, 1)
    page.reload()
    running = len(owner.get("/api/v2/jobs?state=RUNNING").json())
    [pool] = owner.get("/api/v2/pools").json()
    used = owner.get("/api/v2/virtual-clusters/default").json()["resourcesUsed"]["gpu"]
    assert min(running, pool["freeSlotCount"], used) > 0
    expect(page.locator(".stat").nth(0)).to_have_text(f"Running {running}")
    expect(page.locator(".stat").nth(1)).to_have_text("Waiting 2")
    expect(page.locator("#free")).to_contain_text(f"{pool['freeSlotCount']} of 96 free")
    expect(page.locator("#share")).to_contain_text(f"{used} GPUs in use")
    expect(page.locator("#share")).not_to_contain_text("vision")
    expect(page.locator("tbody th a").last).to_have_text("broken")
    expect(page.get_by_text("Administration")).to_have_count(0)
    review(page, "home-full")
    assert page.goto("/home/alerts").status == 403


def test_an_admin_hears_of_alerts_or_that_nothing_is_watching(request, values, tmp_path):
    alert = {"alertname": "MachineDown", "severity": "critical", "machine": "m1", "fix": "Look."}
    with running_prometheus(tmp_path, [], alerts=[alert | {"summary": "m1 is down."}]) as server:
        values["monitoring"] = server.settings
        page = request.getfixturevalue("admin_page")
        page.goto("/")
        expect(page.get_by_role("region", name="Alerts")).to_have_text(
            "1 alert is firing m1 is down."
        )
        review(page, "home-admin")
    page.reload()
    expect(page.locator("#alerts .unavailable")).to_contain_text("Prometheus")
    expect(page.get_by_text("No jobs yet")).to_be_visible()
