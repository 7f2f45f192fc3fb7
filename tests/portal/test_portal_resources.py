"""The cluster, the virtual clusters, the queue and usage."""

import csv
import re
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from pai_platform.store.job_tables import UsageRow
from tests.support.browser import confirm, press, review
from tests.support.prometheus import Series, running_prometheus
from tests.support.stored_agents import store_agents
from tests.support.stored_jobs import add_machine


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def follow(page, name):
    page.get_by_role("main").get_by_role("link", name=name, exact=True).click()


class TestWithPrometheus:
    @pytest.fixture
    def prometheus_lifetime(self):
        with ExitStack() as lifetime:
            yield lifetime

    @pytest.fixture
    def changes(self, tmp_path, prometheus_lifetime):
        machine = {"machine": "gpu-0003"}
        card = machine | {"index": "0", "uuid": "GPU-3-0"}
        series = [
            Series("pai_machine_cpu_ratio", machine, [0.41]),
            Series("pai_gpu_utilization_ratio", card, [0.87]),
            Series("pai_gpu_temperature_celsius", card, [71]),
            Series("pai_machine_cpu_ratio", {"machine": "gpu-0030"}, [0.13]),
        ]
        server = prometheus_lifetime.enter_context(running_prometheus(tmp_path, series))
        return {"monitoring": server.settings.model_dump()}

    def test_an_admin_finds_a_faulty_card_and_who_holds_the_others(
        self, api, admin, admin_page, prometheus_lifetime
    ):
        page = admin_page
        page.goto("/cluster")
        expect(page.get_by_text("No agents yet")).to_be_visible()
        review(page, "cluster-empty")

        store_agents(api.database, 30)
        page.reload()
        expect(row(page, "gpu-0003")).to_contain_text("87%")
        expect(row(page, "gpu-0004")).to_contain_text("Takes no tasks")
        expect(page.locator(".stat strong")).to_have_text(["44", "30", "2", "300"])
        review(page, "cluster-full")
        asked = admin.get("/api/v2/load", params={"machine": "gpu-0030"}).json()
        assert [machine["name"] for machine in asked] == ["gpu-0030"]
        follow(page, "Next")
        expect(row(page, "gpu-0030")).to_contain_text("13%")

        follow(page, "In trouble")
        expect(page.locator("#agents tbody tr")).to_have_count(2)
        follow(page, "gpu-0003")
        expect(row(page, "GPU-3-7")).to_contain_text("It has fallen off the bus.")
        expect(row(page, "GPU-3-0")).to_contain_text(re.compile("train-3-0.*87%.*71 °C", re.S))
        review(page, "agent")

        prometheus_lifetime.close()
        page.reload()
        expect(page.locator(".unavailable")).to_contain_text("Prometheus")
        expect(row(page, "GPU-3-0")).to_contain_text("train-3-0")


def test_a_researcher_sees_the_cluster_and_the_queue_but_only_their_own_jobs(api, page, owner):
    page.goto("/queue")
    expect(page.get_by_text("None of your jobs is waiting")).to_be_visible()
    review(page, "queue-empty")
    store_agents(api.database, 5)
    add_machine(api.database, "cores-1", gpus=0)

    page.goto("/queue")
    expect(page.locator("tbody td:first-child")).to_have_text(["1", "2", "3", "37", "38", "39"])
    expect(row(page, "waiting-37")).to_contain_text("too few free GPUs")
    expect(page.get_by_role("link", name="default · 50")).to_be_visible()
    review(page, "queue-full")
    row(page, "waiting-37").get_by_role("link", name="default").click()
    expect(page.locator("tbody td:first-child")).to_have_text(["1", "37"])

    page.goto("/cluster")
    holders = row(page, "gpu-0001").locator(".holder")
    expect(holders).to_have_text(["owner"] * 3 + ["In use"] * 4 + ["Free"])
    expect(row(page, "cores-1")).to_contain_text("0 of 32 slots in use")
    assert "user1" not in page.content()
    review(page, "cluster-researcher")
    for keyword, count in (("OWNER~", 1), ("user1~", 0)):
        found = owner.get("/api/v2/cluster/overview", params={"keyword": keyword}).json()
        assert found["totalCount"] == count

    page.goto("/virtual-clusters/vision")
    expect(page.get_by_text("30 guaranteed, 40 at most")).to_be_visible()
    expect(page.get_by_text("Members")).to_have_count(0)
    for address in ("/users", "/groups", "/audit", "/new-virtual-cluster", "/import-users"):
        assert page.goto(address).status == 403


def test_an_admin_adds_changes_and_removes_a_virtual_cluster(api, admin, owner, admin_page):
    page = admin_page
    store_agents(api.database, 5)
    page.goto("/virtual-clusters")
    follow(page, "Add virtual cluster")
    page.get_by_label("Name").fill("course")
    page.get_by_label("Description").fill("<b>Deep learning</b> 101")
    page.get_by_label("Guarantee").fill("60")
    page.get_by_label("Limit").fill("50")
    press(page, "Add virtual cluster")
    expect(page.get_by_role("alert")).to_contain_text("more than the limit of 50%")
    review(page, "virtual-cluster-form")
    page.get_by_label("Guarantee").fill("20")
    press(page, "Add virtual cluster")
    expect(page.get_by_text("<b>Deep learning</b> 101")).to_be_visible()

    press(page, "Add member")
    page.get_by_label("User name").select_option("owner")
    press(page, "Add")
    expect(page.get_by_text("owner is now in course.")).to_be_visible()
    assert "course" in owner.get("/api/v2/users/me").json()["virtualCluster"]
    review(page, "virtual-cluster")

    follow(page, "Edit")
    expect(page.get_by_label("Guarantee")).to_have_value(re.compile("^20"))
    page.get_by_label("Limit").fill("75")
    press(page, "Save")
    press(page, "Disable")
    confirm(page)
    expect(page.get_by_text("course takes no new jobs.")).to_be_visible()
    stored = admin.get("/api/v2/virtual-clusters/course").json()
    assert (stored["capacity"], stored["maxCapacity"], stored["status"]) == (20, 75, "STOPPED")
    follow(page, "Virtual clusters")
    expect(row(page, "vision")).to_contain_text("60%")
    review(page, "virtual-clusters")

    follow(page, "course")
    press(page, "Remove")
    confirm(page)
    expect(page.get_by_text("course is removed.")).to_be_visible()
    follow(page, "vision")
    expect(page.get_by_text("services-configuration.yaml")).to_be_visible()
    expect(page.get_by_role("button", name="Remove")).to_have_count(0)


def test_usage_is_cut_at_midnight_charted_and_exported(api, owner_http, admin_http, admin_page):
    page, march = admin_page, "since=2025-03-01&until=2025-03-03"
    page.goto("/usage")
    expect(page.get_by_text("Nothing was used in this period")).to_be_visible()
    review(page, "usage-empty")
    with api.database.transaction() as session:
        for gpus, user in enumerate(["=cmd()", *"abcdefg", "owner"], 1):
            since, until = (datetime(2025, 3, day, 18, tzinfo=UTC) for day in (2, 5))
            place = {"job_name": "j", "virtual_cluster": "vision", "pool": "default", "node": "n"}
            amounts = {"gpus": gpus, "cpus": 1, "memory_mib": 1024}
            session.add(UsageRow(username=user, since=since, until=until, **place, **amounts))

    series = admin_http.get(f"/usage/chart?{march}").json()["series"]
    assert [each["name"] for each in series] == ["owner", *"gfedcb", "All others"]
    assert (series[0]["y"], series[-1]["y"]) == ([0, 9 * 6, 9 * 24], [0, 3 * 6, 3 * 24])
    assert [each["name"] for each in owner_http.get(f"/usage/chart?{march}").json()["series"]] == [
        "owner"
    ]
    exported = list(csv.reader(admin_http.get(f"/usage.csv?{march}").text.splitlines()))
    assert exported[1] == ["'=cmd()", "30.0", "30.0", "30.0"]
    for address in ("/usage?since=soon", "/usage?until=9999-12-31", "/usage?by=moon"):
        assert admin_http.get(address).status_code == 400

    page.get_by_label("First day").fill("2025-02-20")
    page.get_by_label("Last day").fill("2025-03-10")
    press(page, "Show")
    expect(page.locator("figure.chart[data-state=ready]")).to_be_visible()
    expect(page.locator(".table tbody tr").first).to_contain_text(re.compile("owner.*648", re.S))
    review(page, "usage-full")
    page.get_by_label("Group by").select_option("team")
    press(page, "Show")
    expect(page.locator(".table tbody tr")).to_contain_text([re.compile("vision.*3,240", re.S)])
