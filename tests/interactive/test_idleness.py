"""What the controller's probe makes of real processes."""

from datetime import timedelta

import pytest

from pai_platform.jobs.controller.idleness import Sample, probe
from pai_platform.jobs.controller.kubernetes import Kubernetes
from pai_platform.store import utc_now
from tests.support.laptop import PAI
from tests.support.sshd import wait_until
from tests.support.stored_jobs import v2_job


def look(task, at=None):
    return Sample.read(
        probe(Kubernetes.from_service_account("pai-jobs"), task.pod), at or utc_now()
    )


def settles(task):
    def is_unused():
        earlier = look(task)
        return not look(task, earlier.at + timedelta(minutes=1)).shows_use_since(earlier)

    wait_until(is_unused)


def test_a_prompt_is_idle_and_a_command_is_not_even_if_it_only_sleeps(laptop, task):
    settles(task)
    with laptop.terminal(PAI, "job", "exec", "Train") as terminal:
        terminal.shows("# ")
        settles(task)
        terminal.type("sleep 999\r")
        wait_until(lambda: look(task).is_busy)
        terminal.type("\x03")
        settles(task)
        terminal.type("nohup sleep 999 >/dev/null 2>&1 & exit\r")
        terminal.exit_status()
    wait_until(lambda: look(task).is_busy)


def test_a_command_between_two_looks_is_seen(laptop, task):
    settles(task)
    earlier = look(task)
    laptop.pai("job", "exec", "Train", "true")
    assert look(task, earlier.at + timedelta(minutes=1)).shows_use_since(earlier)


def test_the_jobs_own_command_counts_only_while_it_computes(owner, laptop, start):
    job = v2_job("spin")
    job["taskRoles"]["worker"]["commands"] = ["sleep inf & until [ -e /stop ]; do :; done; wait"]
    owner.post("/api/v2/jobs", json=job).raise_for_status()
    task = start("spin")
    earlier = look(task)
    wait_until(lambda: look(task, earlier.at + timedelta(seconds=1)).shows_use_since(earlier))
    assert not look(task).is_busy
    laptop.pai("job", "exec", "spin", "touch", "/stop")
    settles(task)


@pytest.mark.parametrize("output", [b"", b"\xff" * 1000, b"1 2\n---\n1 (" + b") " * 100_000])
def test_nonsense_is_read_as_nothing(output):
    assert not Sample.read(output, utc_now()).is_busy
