"""The real controller, on a machine whose cards are split between two pools."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pai_formats.gpus import CARDS_ANNOTATION, Slot, write_slots
from pai_platform.accounts import User
from pai_platform.errors import ApiError
from pai_platform.jobs.agents import list_agents
from pai_platform.jobs.allotment import allot
from pai_platform.jobs.controller.division import divide
from pai_platform.scheduler import Resources
from pai_platform.scheduler.snapshot import sum_of
from pai_platform.settings import Agent
from tests.support.api_server import PASSWORD
from tests.support.job_texts import role

POOLS = {
    "A100": {"default_images": {"cuda": "our/cuda:1"}, "description": "=1+1"},
    "2080_Ti": {"scheduler": "priority", "default_priority": 42},
    "CPUs": {"cores_per_slot": 8},
}
AGENTS = {
    "left": {"machine": "node-1", "pool": "A100", "gpu_resource": "gpu.pai/left", "share": 2},
    "right": {"machine": "node-1", "pool": "2080_Ti", "gpu_resource": "gpu.pai/right"},
    "cores": {"machine": "node-1", "pool": "CPUs", "slot_type": "cpu"},
}
SHARING = {"pools": POOLS, "default_pools": {"compute": "A100", "aux": "CPUs"}}
ADA = User("ada", False, ("default",), (), "", {})


@pytest.fixture
def platform(platform_with):
    platform = platform_with(agents=AGENTS, **SHARING)
    platform.kubernetes.cards["node-1"] = {"gpu.pai/left": "2", "gpu.pai/right": "1"}
    platform.settle()
    return platform


def submit(platform, name, pool="", user="ada", **size):
    return platform.submit(role(**size), name=name, user=user, paictl={"pool": pool})


def limits(job):
    return job.pods[0].manifest["spec"]["containers"][0]["resources"]["limits"]


def agents(platform):
    return {agent.id: agent for agent in list_agents(platform.database, platform.settings)}


def test_each_pool_has_its_own_cards_and_queue(platform):
    first = submit(platform, "first", "2080_ti", gpus=1).starts()
    second = submit(platform, "second", "2080_Ti", gpus=1)
    assert (first.pods[0].node, limits(first)["gpu.pai/right"]) == ("node-1", "1")
    assert (second.summary.state, second.pods) == ("queued", [])
    assert limits(submit(platform, "other", gpus=2))["gpu.pai/left"] == "2"
    first.exits()
    assert "gpu.pai/right" in limits(second)


def test_a_cpu_job_on_a_machine_with_cards_sees_none(platform):
    job = platform.submit(paictl={"env": {"NVIDIA_VISIBLE_DEVICES": "all"}})
    assert (job.summary.pool, set(limits(job))) == ("CPUs", {"cpu", "memory"})
    assert job.pods[0].variables["NVIDIA_VISIBLE_DEVICES"] == "none"


def test_a_job_on_amds_cards_asks_for_them(platform):
    platform.kubernetes.cards["node-2"] = {"amd.com/gpu": "4"}
    platform.settle()
    assert limits(submit(platform, "amd", "default", gpus=3))["amd.com/gpu"] == "3"
    assert allot(platform.database, platform.settings, ADA, "default", 1).slot_type == "rocm"


def test_cores_are_not_given_out_twice(platform):
    sizes = {"A100": 32, "2080_Ti": 16, "CPUs": 16}
    assert all(submit(platform, pool, pool, cpus=cpus).pods for pool, cpus in sizes.items())
    assert not any(submit(platform, f"more-{pool}", pool).pods for pool in sizes)


@given(
    st.tuples(st.integers(0, 300_000), st.integers(0, 10**6), st.integers(0, 250)),
    st.lists(st.integers(1, 100), min_size=1, max_size=9),
)
def test_parts_add_up_to_the_machine(amounts, weights):
    room = Resources(0, *amounts)
    parts = divide(room, dict(enumerate(weights))).values()
    assert room.minus(sum_of(parts)) in {Resources(), Resources(cpu_millis=room.cpu_millis % 1000)}
    assert min(part.cpu_millis for part in parts) >= 1000 * (room.cpu_millis >= 1000 * len(weights))


def test_new_agents_wait_for_the_room_that_the_whole_machines_job_holds(platform_with):
    platform = platform_with(pools=POOLS)
    old = submit(platform, "old", cpus=64).starts()
    platform.kill_controller()
    listed = {name: Agent(**keys) for name, keys in AGENTS.items()}
    platform.settings = platform.settings.model_copy(update={"agents": listed})
    platform.start_controller()
    new = submit(platform, "new", "CPUs")
    assert "room that tasks of node-1 still hold" in new.summary.reason
    old.exits()
    platform.settle()
    assert new.pods


def test_a_dead_card_puts_only_its_own_agent_in_quarantine(platform):
    job = submit(platform, "unlucky", "2080_Ti", gpus=1)
    job.pods[0].is_rejected()
    platform.settle()
    platform.settle(after=30)
    assert len(platform.kubernetes.made) == 1
    assert "right is in quarantine" in job.events["MachineFault"]
    assert submit(platform, "neighbour", "A100", gpus=1).pods
    platform.settle(after=60)
    assert job.starts().exits().summary.state == "succeeded"


def test_draining_lets_tasks_finish_or_puts_them_back_in_the_queue(platform):
    job = submit(platform, "long", gpus=1).starts()
    platform.kubernetes.annotations["node-1"] = {"drain.pai/left": "finish"}
    assert "left (draining)" in submit(platform, "late", gpus=1).summary.reason
    assert submit(platform, "neighbour", "CPUs").pods
    assert "Preempted" not in job.events

    platform.kubernetes.annotations["node-1"] = {"drain.pai/left": "requeue"}
    platform.settle()
    assert "preempted" in job.pods[0].files
    assert not job.pods[0].is_told_to_end
    platform.settle(after=61)
    assert job.exits(143).summary.state == "queued"
    assert "An admin is taking agent left down" in job.events["Retrying"]
    assert "uses none of its retries" in job.events["Retrying"]


def test_a_machine_whose_agents_are_all_down_takes_nothing(platform_with):
    platform = platform_with(agents={"a": {"machine": "node-1", "is_enabled": False}})
    assert list(agents(platform)) == ["node-2"]


@pytest.mark.parametrize(
    ("pool", "slots", "expected"),
    [
        (None, 1, ("A100", "cuda", 1, 1, 16, 16_384, 1)),
        (None, 0, ("CPUs", "cpu", 1, 0, 1, 1024, 0)),
        ("cpus", 2, ("CPUs", "cpu", 1, 2, 16, 16_384, 0)),
        ("2080_Ti", 0, ("2080_Ti", "cpu", 1, 0, 1, 1024, 0)),
    ],
)
def test_slots_become_a_jobs_size(platform, pool, slots, expected):
    got = allot(platform.database, platform.settings, ADA, pool, slots)
    size = (got.resources.cpus, got.resources.memory_mib, got.resources.gpus)
    assert (got.pool, got.slot_type, got.tasks, got.slots_per_task, *size) == expected
    assert (got.image == "our/cuda:1", got.priority == 42) == (
        got.pool == "A100",
        pool == "2080_Ti",
    )


def test_slots_span_agents_in_equal_tasks_where_one_may(platform_with):
    teams = {"default": {}, "vision": {"pool": "A100"}}
    platform = platform_with(pools=POOLS, virtual_clusters=teams)

    def ask(pool, slots, **options):
        return allot(platform.database, platform.settings, ADA, pool, slots, **options)

    assert (ask(None, 6).tasks, ask(None, 6).resources.gpus) == (2, 3)
    for pool, slots, options, why in [
        (None, 6, {"single_node": True}, "on one agent"),
        (None, 9, {}, "It has 8 in all"),
        ("A100", 1, {}, "open only to the virtual clusters vision"),
        ("CPUs", 1, {}, "has no agents"),
    ]:
        with pytest.raises(ApiError, match=why):
            ask(pool, slots, **options)


def test_the_lists_show_who_holds_which_card(platform, start_api, pai, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    api = start_api(**SHARING)
    api.as_user("ada")
    pod = submit(platform, "mine", gpus=1).starts().pods[0].metadata["name"]
    submit(platform, "theirs", user="bob", cpus=2)
    submit(platform, "waiting", gpus=2)
    cards = [
        Slot(0, "GPU-a", "A100", "left", "gpu.pai/left"),
        Slot(1, "GPU-b", "A100", "left", "gpu.pai/left", pod=f"pai-jobs/{pod}"),
        Slot(2, "GPU-c", "RTX", "right", "gpu.pai/right", fault="It fell off the bus."),
    ]
    platform.kubernetes.annotations["node-1"] = {CARDS_ANNOTATION: write_slots(cards)}
    platform.kubernetes.ready["node-2"] = False
    platform.settle()
    pai("login", "-m", api.url, "-u", "ada", stdin=PASSWORD)

    slots = list(csv.reader(io.StringIO(pai("slot", "list", "--csv").out)))
    assert [",".join(row) for row in slots if row[0] != "node-2"] == [
        "Agent ID,Resource Pool,Slot ID,Enabled,Draining,Allocation ID,Task Name,Type,Device",
        "cores,CPUs,0,True,False,OCCUPIED,NO PERMISSIONS,cpu,8 cores",
        "cores,CPUs,1,True,False,FREE,FREE,cpu,8 cores",
        "left,A100,0,True,False,FREE,FREE,cuda,A100",
        f"left,A100,1,True,False,{pod},ada~mine,cuda,A100",
        "right,2080_Ti,2,False,False,FREE,FREE,cuda,RTX",
    ]
    assert "Slot 2 of right: It fell off the bus." in pai("slot", "list").err
    listed = json.loads(pai("agent", "list", "--json").out)
    assert [(a["id"], a["num_slots"], a["num_containers"], a["enabled"]) for a in listed] == [
        ("cores", 2, 1, True),
        ("left", 2, 1, True),
        ("node-2", 4, 0, False),
        ("right", 1, 0, True),
    ]
    assert "node-2 takes no new tasks: it is not ready." in pai("agent", "list").err
    assert (
        "A100,compute,fair-share,best,1,2,1,cuda,1,everyone,'=1+1"
        in pai("pool", "list", "--csv").out
    )
