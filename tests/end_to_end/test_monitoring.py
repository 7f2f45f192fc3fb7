"""Prometheus, node-exporter and Alertmanager on the lab."""

import json
import re
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import httpx
import pytest
import yaml
from playwright.sync_api import expect

from pai_management.lab import start_machine, stop_machine
from pai_management.progress import Progress
from tests.support import webhook
from tests.support.admin import eventually
from tests.support.browser import chromium, sign_in, tab
from tests.support.job_texts import role
from tests.support.lab import in_lab_network
from tests.support.services import copy_of, states
from tests.support.stand_in_gpus import UUIDS, gpu_machine

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(900)]

UP = re.compile("ok|warning")
BURN = "python3 -c 'held = bytes([1]) * 100 * 2**20; any(iter(int, 1))'"


@pytest.fixture
def as_admin(admin):
    """At the gateway."""
    gateway = f"http://{admin.config.platform_master.address}"
    with closing(httpx.Client(base_url=gateway, trust_env=False, timeout=60)) as http:
        form = {"username": "admin", "password": admin.password}
        token = http.post("/rest-server/api/v2/authn/basic/login", data=form).json()["token"]
        http.headers["Authorization"] = f"Bearer {token}"
        yield http


@pytest.fixture
def calls(admin, lab, tmp_path):
    """What Alertmanager has sent to a webhook on the host."""
    received = []
    command = in_lab_network(sys.executable, webhook.__file__, lab.gateway)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as server:
        url = f"{server.stdout.readline().strip()}/sesame"
        reader = threading.Thread(target=lambda: [received.append(line) for line in server.stdout])
        reader.start()
        changed = copy_of(admin, tmp_path)
        file = changed.folder / "services-configuration.yaml"
        sections = yaml.safe_load(file.read_text()) or {}
        file.write_text(yaml.safe_dump(sections | {"alert-manager": {"webhook-url": url}}))
        try:
            changed.paictl("service", "start", "-n", "alert-manager")
            yield lambda: [json.loads(line) for line in received]
        finally:
            server.stdin.close()
            reader.join()
            admin.paictl("service", "start", "-n", "alert-manager")


@contextmanager
def switched_off(machine):
    stop_machine(machine, Progress())
    try:
        yield
    finally:
        start_machine(machine, Progress())


def query(as_admin, expression):
    answer = as_admin.get("/prometheus/api/v1/query", params={"query": expression})
    return answer.raise_for_status().json()["data"]["result"]


def await_health(admin):
    eventually(lambda: set(states(admin).values()) <= {"ready", "off"}, 300)


def test_a_stopped_machine_raises_an_alert_at_the_webhook_and_on_the_map(admin, lab, calls):
    master, worker = str(lab.machines[0].address), lab.machines[-1]

    def told():
        alerts = (alert for call in calls() for alert in call["alerts"])
        return [alert for alert in alerts if alert["labels"]["alertname"] == "MachineDown"]

    with chromium(master) as browser, tab(browser, base_url=f"http://{master}") as page:
        page.goto("/alerts")
        sign_in(page, "admin", admin.password)
        page.wait_for_url("/alerts")
        page.goto("/kubernetes-dashboard/map")
        on_the_map = page.locator(f'[data-id="machine:{worker.name}"]')
        firing = page.get_by_role("region", name="Firing alerts").filter(has_text="MachineDown")
        expect(on_the_map).to_have_attribute("data-health", UP)
        expect(firing).to_have_count(0)

        with switched_off(worker):
            alert = eventually(told, 180)[0]
            assert (alert["status"], alert["labels"]["machine"]) == ("firing", worker.name)
            assert "Check its power" in alert["annotations"]["fix"]
            expect(on_the_map).to_have_attribute("data-health", "down")
            expect(firing).to_contain_text(worker.name)

        expect(firing).to_have_count(0, timeout=120_000)
        expect(on_the_map).to_have_attribute("data-health", UP, timeout=120_000)
    await_health(admin)


def test_every_target_is_scraped_and_the_platform_tells_its_own_health(as_admin, lab):
    count = 2 * len(lab.machines) + 1
    eventually(lambda: len(query(as_admin, 'up{job!="alert-manager"} == 1')) == count)
    assert query(as_admin, "pai_certificate_end_timestamp_seconds - time() > 300 * 86400")
    eventually(lambda: query(as_admin, "pai_end_to_end_test_passed == 1"), 400)
    eventually(lambda: len(query(as_admin, "pai_machine_cpu_ratio")) == len(lab.machines))
    loads = as_admin.get("/rest-server/api/v2/load").json()
    assert [load["name"] for load in loads] == [machine.name for machine in lab.machines]
    assert all(load["isUp"] and 0 < load["memory"] < 1 and 0 < load["disk"] < 1 for load in loads)
    groups = as_admin.get("/prometheus/api/v1/rules").json()["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}


def test_a_job_reaches_none_of_them(researcher, lab):
    master = lab.machines[0].address
    knock = "timeout 3 bash -c '< /dev/tcp/{}/{}' && echo open {} || echo closed {}".format
    ports = (9186, 9091, 9093, 9100)
    researcher.run(role(*(knock(master, port, port, port) for port in ports)))
    lines = [line for line in researcher.log().splitlines() if line.startswith(("open", "closed"))]
    assert lines == ["open 9186", "closed 9091", "closed 9093", "closed 9100"]


def test_a_gpu_job_is_measured_and_a_lost_card_raises_an_alert(
    admin, lab, tmp_path, researcher, as_admin
):
    def measured():
        tasks = researcher.api.get("jobs/train/metrics").raise_for_status().json()["tasks"]
        return [task for task in tasks if task["gpus"] and any(task["cpuCores"][-2:])]

    with gpu_machine(admin, lab, tmp_path) as gpus:
        gpus.admin.paictl("service", "start", "-n", "drivers")
        gpus.set_utilization(0, 75)
        gpus.set_utilization(1, 75)
        researcher.running(researcher.submit("train", role(BURN, gpus=1, memory=256)))
        [task] = eventually(measured, 180)
        assert 0.02 < max(filter(None, task["cpuCores"])) < 1.2
        assert max(filter(None, task["memoryBytes"])) > 100 * 2**20
        [card] = task["gpus"]
        assert card["uuid"] in UUIDS and 0.75 in card["utilization"]
        named = (
            f'{{username="{researcher.name}",job_name="train",role_name="worker",task_index="0"}}'
        )
        eventually(lambda: query(as_admin, f"pai_task_cpu_cores{named}"))
        eventually(lambda: query(as_admin, f"pai_gpu_memory_bytes{named} == 512 * 2^20"))
        researcher.client.stop("train")
        researcher.ended("train")

        gpus.set_cards("fine", "lost")
        alerts = "/rest-server/api/v2/alerts"
        [alert] = eventually(
            lambda: [a for a in as_admin.get(alerts).json() if a["name"] == "GpuFaulty"], 240
        )
        assert f"Card 1 of {gpus.machine.name}" in alert["summary"]
        assert "no longer lists it" in alert["summary"]


def test_a_dead_worker_does_not_keep_node_exporter_from_starting(admin, lab):
    with switched_off(lab.machines[-1]):
        said = admin.paictl("service", "start", "-n", "node-exporter").stdout
    assert "could not be sent" in " ".join(said.split())
    await_health(admin)
