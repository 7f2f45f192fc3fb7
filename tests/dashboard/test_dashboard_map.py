"""The map, in Chromium, with the real Prometheus and without."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import review
from tests.support.dashboard import (
    add_fleet,
    add_node,
    add_pod_of,
    add_task,
    install_dashboard,
    roll_out,
    serving_dashboard,
    start_service,
)
from tests.support.kubernetes import control_plane
from tests.support.prometheus import Series, running_prometheus


def part(page, id):
    return page.locator(f'[data-id="{id}"]')


def add_small_cluster(plane, config):
    add_node(plane, "master", is_master=True)
    for name in ("gpu-1", "gpu-2", "gpu-3"):
        add_node(plane, name, gpus=8)
    for name in ("postgresql", "rest-server", "webportal", "pylon"):
        for workload in start_service(plane, config, name):
            roll_out(plane, workload)
            add_pod_of(plane, workload, "master")
    [firewall] = start_service(plane, config, "job-firewall")
    roll_out(plane, firewall, 4, 4)
    for name in ("master", "gpu-1", "gpu-2", "gpu-3"):
        add_pod_of(plane, firewall, name)
    add_task(plane, "ada~resnet", "gpu-1", 0, gpus=6)
    add_task(plane, "ada~resnet", "gpu-2", 1, gpus=2)
    add_task(plane, "lin~notebook", "gpu-3")
    add_task(plane, "lin~ended", "gpu-3", exit_code=0)


def test_without_prometheus_it_says_so_stays_live_and_keeps_the_keyboards_place(
    plane, config, page
):
    page.goto("map")
    expect(page.get_by_text("No machines")).to_be_visible()
    expect(page.get_by_text("Prometheus is not running")).to_be_visible()
    review(page, "map-empty")

    add_small_cluster(plane, config)
    expect(part(page, "job:lin~notebook")).to_be_visible()
    expect(part(page, "machine:gpu-1")).to_contain_text("75%")
    expect(part(page, "job:lin~ended")).to_have_count(0)

    part(page, "machine:master").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    expect(part(page, "machine:gpu-2")).to_be_focused()
    expect(page.locator("a.near b")).to_have_text(["job-firewall", "gpu-2", "ada~resnet"])
    assert page.locator(".lines .near").get_attribute("d").count("M") == 2

    plane.set_status(
        "/api/v1/nodes/gpu-2", {"conditions": [{"type": "Ready", "status": "Unknown"}]}
    )
    expect(part(page, "machine:gpu-2")).to_have_attribute("data-health", "down")
    expect(part(page, "machine:gpu-2")).to_contain_text("Down")
    expect(part(page, "job:ada~resnet")).to_contain_text("On a machine that is down")
    page.keyboard.press("Enter")
    chosen = page.get_by_role("region", name="gpu-2")
    expect(chosen).to_contain_text(re.compile(r"Runs here:\s+job-firewall\s+ada~resnet"))
    review(page, "map-chosen")


class TestWithPrometheus:
    @pytest.fixture
    def changes(self, tmp_path):
        loads = {"master": 0.2, "gpu-1": 0.35, "gpu-2": 0.5}
        card = {"machine": "gpu-1", "pod": "resnet-0", "index": "0", "uuid": "GPU-1"}
        series = [
            *(Series("pai_machine_cpu_ratio", {"machine": m}, [v]) for m, v in loads.items()),
            Series("pai_gpu_utilization_ratio", card, [0.9]),
            Series("pai_task_cpu_cores", {"pod": "notebook-0"}, [1.0]),
        ]
        down = {"alertname": "MachineDown", "severity": "critical", "machine": "gpu-3"}
        filling = {"alertname": "DiskFilling", "severity": "warning", "machine": "gpu-2"}
        alerts = [
            down | {"summary": "gpu-3 does not answer.", "fix": "Check its power."},
            filling | {"summary": "/data on gpu-2 is 91% full.", "fix": "Free some space."},
        ]
        with running_prometheus(tmp_path, series, alerts=alerts) as server:
            yield {"monitoring": server.settings}

    def test_measured_loads_and_firing_alerts_colour_it(self, plane, config, page):
        add_small_cluster(plane, config)
        page.goto("map")
        expect(page.get_by_role("region", name="Firing alerts")).to_contain_text("MachineDown")
        expect(part(page, "machine:gpu-1")).to_contain_text("90%")
        expect(part(page, "job:lin~notebook")).to_contain_text("25%")
        expect(part(page, "machine:gpu-2")).to_have_attribute("data-health", "warning")
        # Kubernetes has not noticed yet. What was not measured is no load of 0.
        expect(part(page, "machine:gpu-3")).to_have_attribute("data-health", "down")
        expect(part(page, "machine:gpu-3")).not_to_contain_text("%")
        review(page, "map")
        part(page, "machine:gpu-3").click()
        expect(page.get_by_role("region", name="gpu-3")).to_contain_text("Check its power.")


def test_many_machines_become_squares(plane, config, page):
    add_fleet(plane, config, machines=64)
    page.goto("map?focus=machine:gpu-0063")
    expect(page.locator(".machines .tiles a")).to_have_count(64)
    review(page, "map-dense")
    for number in range(36):
        add_node(plane, f"cpu-{number}")
    expect(page.locator(".squares a")).to_have_count(100)
    expect(page.get_by_role("link", name="gpu-0050 · Down")).to_be_visible()
    expect(page.locator(".squares a[tabindex='0']")).to_have_count(1)
    expect(page.locator("[data-id^=job]")).to_have_count(30)
    expect(page.locator("a.near b")).to_have_text(["job-firewall", "ada~train-15", "lin~tune-15"])
    review(page, "map-squares")
    page.get_by_role("searchbox").fill("gpu-005")
    page.keyboard.press("Enter")
    expect(page.locator(".machines .tiles a")).to_have_count(10)


@pytest.mark.long
def test_when_kubernetes_goes_away_an_admin_sees_what_was_last_known(api, values, config, browser):
    session = api.as_user("admin").headers["Authorization"].split()[1]
    with control_plane() as own:
        install_dashboard(own, config)
        add_node(own, "one")
        add_task(own, "ada~stuck", "one", waiting="ErrImagePull")
        with serving_dashboard(own, values) as url, browser.new_context() as context:
            context.add_cookies([{"name": "pai-pai-session", "value": session, "url": url}])
            context.add_cookies([{"name": "pai-pai-dashboard", "value": "long.ago", "url": url}])
            page = context.new_page()
            page.goto(url)
            expect(part(page, "machine:one")).to_be_visible()
            own.process.kill()
            expect(page.get_by_text("so this is what was last known")).to_be_visible()
            page.reload()
            expect(part(page, "machine:one")).to_be_visible()
            assert page.goto(f"{url}/kubernetes-dashboard/nodes/one").status == 503
            expect(page.get_by_text("Kubernetes is not answering")).to_be_visible()
