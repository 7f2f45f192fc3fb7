from dataclasses import replace

import pytest

from pai_management.config.machine_editing import plan_succession
from tests.support.config_files import (
    MACHINE_LIST,
    described,
    generate,
    load,
    quick_start_of,
    refusals,
)

THREE_MASTERS = MACHINE_LIST.replace("k8s-role: worker", "k8s-role: master")


def roles(config):
    return {
        machine.node_name: "K" * machine.is_control_plane
        + "P" * machine.is_platform_master
        + "W" * machine.takes_jobs
        for machine in config.machines
    }


@pytest.mark.parametrize(
    ("last", "expected"), [(4, ["KP", "K", "K", "W"]), (3, ["KPW", "KW", "KW"])]
)
def test_quick_start(tmp_path, last, expected):
    config = generate(tmp_path, f"machines: [192.0.2.1-{last}]\nmasters: 3\n")
    assert list(roles(config).values()) == expected
    assert config.needs_balancer and not config.warnings


@pytest.mark.parametrize(
    ("count", "expected"), [(10, "`machines` lists 9"), (9, "the limit is 7"), (0, "`masters`")]
)
def test_impossible_counts(tmp_path, count, expected):
    (refusal,) = refusals(quick_start_of, tmp_path, f"machines: [192.0.2.1-9]\nmasters: {count}\n")
    assert refusal.startswith("quick-start.yaml:2") and expected in refusal


def test_an_even_number_draws_a_warning(tmp_path):
    config = load(tmp_path, MACHINE_LIST.replace("k8s-role: worker", "k8s-role: Master", 1))
    (warning,) = described(config.warnings)
    assert ":6: 2 masters survive no more losses than 1" in warning


def test_of_several_pai_masters_with_no_k8s_role_the_first_runs_the_platform(tmp_path):
    text = THREE_MASTERS.replace(', pai-master: "true"', "").replace(
        "k8s-role: master", "pai-master: true"
    )
    assert roles(load(tmp_path, text)) == {"head": "KP", "one": "KW", "two": "KW"}


def test_only_an_outside_balancer_is_used(tmp_path):
    text = THREE_MASTERS + "  - {hostname: lb, hostip: 192.0.2.4, k8s-role: proxy}\n"
    own = load(tmp_path, text, kubernetes="kubernetes: {load-balance-ip: 192.0.2.4}")
    assert own.needs_balancer and "`load-balance-ip` is not read" in own.warnings[0].cause
    outside = load(tmp_path, text, kubernetes="kubernetes: {load-balance-ip: 192.0.2.9}")
    assert not outside.needs_balancer


def test_a_worker_inherits_a_dead_master_s_roles_in_one_edit(tmp_path):
    worker = "  - {hostname: four, hostip: 192.0.2.4, machine-type: small, pai-worker: true}\n"
    config = load(tmp_path, THREE_MASTERS + worker)
    heir = replace(config.machines[3], is_control_plane=True, is_platform_master=True)
    edit = plan_succession(config, [config.master], heir)
    assert roles(edit.outcome) == {"one": "KW", "two": "KW", "four": "KPW"}
