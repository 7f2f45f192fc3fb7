"""`paictl agent` and `det` on a running cluster. test_gpus.py splits a machine's cards."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.admin import eventually
from tests.support.det import Det
from tests.support.job_texts import role
from tests.support.lab_jobs import WAIT_FOR_GO, patiently, pods_of, say_go
from tests.support.services import copy_of

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(900)]

MASTER = "resource_pools:\n  - pool_name: 2_CPUs\n    scheduler: {type: priority}\n"


@pytest.fixture
def changing(admin, tmp_path):
    yield copy_of(admin, tmp_path)
    admin.paictl("service", "refresh", "-n", "rest-server")


def test_a_machine_is_split_and_an_agent_is_drained(admin, lab, changing, researcher, tmp_path):
    def agents():
        listed = patiently(lambda: researcher.client.cluster_list("agents"))
        return {agent["id"]: agent for agent in listed if agent["machine"] == machine}

    machine = lab.machines[1].name
    files = {"master": MASTER, "a": "agent_id: a\n", "b": "agent_id: b\nresource_pool: 2_CPUs\n"}
    for name, text in files.items():
        (admin.home / f"{name}.yaml").write_text(text)
    sources = ("--master", "master.yaml", "--agent", "a.yaml", "--agent", "b.yaml")
    changing.paictl("config", "import", *sources, "--machine", machine)
    changing.paictl("agent", "up", "--all")
    eventually(lambda: set(agents()) == {"a", "b"})

    in_pool = {"paictl": {"pool": "2_CPUs"}}
    researcher.running(researcher.submit("first", role(WAIT_FOR_GO), **in_pool))
    researcher.submit("second", role(), **in_pool)
    researcher.until("second", lambda now: now.queue_position == 1)

    det = Det(f"{admin.config.platform_master.address}:8080", tmp_path)
    det.login("admin", admin.password)
    (slot,) = (s for s in json.loads(det("slot", "list", "--json")) if s["agent_id"] == "b")
    assert (slot["resource_pools"], slot["task_name"]) == ("2_CPUs", f"{researcher.name}~first")

    with ThreadPoolExecutor() as background:
        down = background.submit(changing.paictl, "agent", "down", "b")
        try:
            eventually(lambda: down.done() or agents()["b"]["isDraining"])
            researcher.until("second", lambda now: "b (draining)" in now.reason)
            assert not down.done()
        finally:
            say_go(admin, pods_of(admin, researcher, "first"))
        assert down.result()
    assert researcher.ended("first").succeeded
    eventually(lambda: set(agents()) == {"a"})
    assert len(agents()["a"]["slots"]) == 2
    assert researcher.client.status("second").state == "WAITING"

    changing.paictl("agent", "up", "b")
    assert researcher.ended("second").succeeded
