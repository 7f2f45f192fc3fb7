import json
import subprocess
from dataclasses import replace

import pytest

from pai_formats.problems import PaiError, Problem
from pai_management.cluster import kubeadm, managed_files
from pai_management.cluster.bootup import make_plan
from pai_management.cluster.changes import Run, WriteFile
from pai_management.cluster.etcd import Member, parse_members
from pai_management.cluster.facts import CLUSTER_CA, KUBELET_KUBECONFIG, MANIFESTS
from pai_management.cluster.masters import spare_member
from pai_management.cluster.membership import MEMBERSHIP_FILE, Membership
from pai_management.cluster.nodes import Node
from pai_management.cluster.preflight import findings, run_preflight
from pai_management.cluster.steps.enrol import membership_of
from pai_management.cluster.target import Target
from pai_management.machines.succession import Succession, choose
from pai_management.progress import Progress
from tests.support.imagined_machines import BUNDLE, facts, machine, survey, target

MACHINES = [machine(number, is_control_plane=number <= 3) for number in (1, 2, 3, 4)]
NEW = target(*map(facts, (1, 2, 3, 4)), machines=MACHINES)
NODES = {h.name: Node(h.name, True, "", "", str(h.pod_subnet), frozenset(), {}) for h in NEW.hosts}
PROMOTE = "start a control plane, with a new member of etcd"


def member(number, **changes):
    usual = Member(f"{number}", f"node-{number}", f"203.0.113.{number}", False, True)
    return replace(usual, **changes)


def dead(number):
    return member(number, is_healthy=False)


def running(number, *paths, nodes=NODES):
    control_plane = [f"{MANIFESTS}/etcd.yaml"] if number <= 3 else []
    return facts(
        number,
        membership=membership_of(NEW.hosts[number - 1]),
        paths=facts(number).paths | {KUBELET_KUBECONFIG, *control_plane, *paths},
        file_digests={CLUSTER_CA: "ours"},
        active_units={managed_files.KUBELET_UNIT},
        nodes=nodes if number <= 3 else None,
    )


def surveyed(*seen, members):
    """None stands for a machine that does not answer."""
    whole = survey(*seen, machines=MACHINES)
    return replace(
        whole,
        facts={machine: found for machine, found in whole.facts.items() if found},
        unreachable={m: (Problem("Down.", "Start it."),) for m, f in whole.facts.items() if not f},
        etcd_members=members and tuple(members),
    )


def plan_of(seen):
    return make_plan(Target(seen, {"amd64": BUNDLE}))


def planned(plan, summary):
    return [host.name for host in plan.target.hosts if summary in plan.changes_on(host)]


def test_one_master_starts_the_cluster_and_the_others_follow():
    plan = make_plan(NEW)
    assert planned(plan, "run kubeadm init") == ["node-1"]
    assert planned(plan, "join the cluster") == ["node-2", "node-3", "node-4"]
    assert planned(plan, PROMOTE) == ["node-2", "node-3"]
    assert len(planned(plan, f"start {managed_files.BALANCER_UNIT}")) == 4


def test_the_scripts_are_valid_shell_and_the_files_are_watched():
    changes = make_plan(NEW).on_machines[NEW.master]
    scripts = [change.script for change in changes if isinstance(change, Run)]
    for script in (*scripts, kubeadm.promotion_script(NEW.hosts[1], "")):
        subprocess.run(["sh", "-n"], input=script, text=True, check=True)
    written = {change.path for change in changes if isinstance(change, WriteFile)}
    assert written <= {*managed_files.FILES, MEMBERSHIP_FILE}


def test_a_lone_master_has_no_balancer_and_loses_the_one_that_it_had():
    assert not any("balancer" in each for each in summaries(target(facts(1))))
    unit = managed_files.unit_file(managed_files.BALANCER_UNIT)
    assert "remove the balancer" in summaries(target(facts(1, file_digests={unit: "old"})))


def summaries(cluster):
    return make_plan(cluster).changes_on(cluster.master)


def test_a_wiped_first_master_joins_the_others():
    seen = surveyed(facts(1), *map(running, (2, 3, 4)), members=[dead(1), member(2), member(3)])
    assert not list(findings(seen))
    plan = plan_of(seen)
    assert not planned(plan, "run kubeadm init")
    assert planned(plan, "join the cluster") == planned(plan, PROMOTE) == ["node-1"]
    assert plan.stale_members == [dead(1)]


def test_wiped_masters_start_no_cluster_while_the_last_is_away():
    seen = surveyed(facts(1), facts(2), None, facts(4), members=None)
    with pytest.raises(PaiError, match="Down"):
        run_preflight(seen, Progress(), skip_unreachable=True)


def test_half_joined_and_orphaned_members_go_and_an_unlisted_master_stays():
    unfinished = running(3, managed_files.PROMOTION_UNFINISHED)
    orphan, unlisted = member(8, is_learner=True, is_healthy=False), member(9)
    members = [member(1), member(2), member(3), orphan, dead(7), unlisted]
    plan = plan_of(surveyed(running(1), running(2), unfinished, running(4), members=members))
    assert plan.stale_members == [member(3), orphan, dead(7)]
    assert planned(plan, PROMOTE) == ["node-3"]


def test_a_dead_machine_is_left_out_only_on_request_and_keeps_its_routes():
    seen = surveyed(None, *map(running, (2, 3, 4)), members=[dead(1), member(2), member(3)])
    with pytest.raises(PaiError) as refusal:
        run_preflight(seen, Progress())
    assert "--skip-unreachable" in refusal.value.problems[0].fix
    run_preflight(seen, Progress(), skip_unreachable=True)
    plan = plan_of(seen)
    assert (plan.target.master.name, plan.target.peers) == ("node-2", NEW.peers)
    assert not plan.stale_members


def test_no_master_is_added_while_another_is_dead():
    seen = surveyed(running(1), None, facts(3), running(4), members=[member(1), dead(2)])
    (found,) = findings(seen)
    assert found.where == "node-2" and "etcd-fix" in found.fix


def test_a_lost_quorum_is_named():
    (found,) = findings(
        surveyed(facts(1), facts(2), running(3, nodes=None), running(4), members=None)
    )
    assert "needs 2 of 3 masters" in found.cause and "cluster restore" in found.fix


def test_a_master_cannot_be_listed_as_a_worker():
    demoted = [*MACHINES[:2], machine(3), MACHINES[3]]
    (found,) = findings(survey(*map(running, (1, 2, 3, 4)), machines=demoted))
    assert "machine remove node-3" in found.fix


def test_membership_needs_format_2_only_with_several_masters():
    lone, several = membership_of(target(facts(1)).master), membership_of(NEW.hosts[1])
    assert json.loads(lone.to_json())["master_address"] == "203.0.113.1"
    assert [json.loads(each.to_json())["format"] for each in (lone, several)] == [1, 2]
    assert Membership.from_json(several.to_json(), "node-2") == several
    assert several.is_master and lone.belongs_to(NEW.config)


def test_a_member_is_spared_only_if_the_rest_have_a_quorum():
    members = [member(1), member(2), dead(3)]
    assert spare_member(members, "203.0.113.3") == dead(3)
    assert spare_member(members, "203.0.113.4") is None
    with pytest.raises(PaiError, match="node-3 does not answer"):
        spare_member(members, "203.0.113.1")


def test_etcdctl_s_listing():
    listed = [
        {"ID": 2**64 - 1, "name": "node-1", "peerURLs": ["https://203.0.113.1:2380"]},
        {"ID": 2, "peerURLs": ["https://203.0.113.2:2380"], "isLearner": True},
    ]
    statuses = [{"Status": {"header": {"member_id": 2**64 - 1}, "leader": 2**64 - 1}}]
    output = f"{json.dumps({'members': listed})}\n{json.dumps(statuses)}\n"
    assert list(parse_members(output)) == [
        member(1, id="f" * 16),
        member(2, name="203.0.113.2", is_learner=True, is_healthy=False),
    ]


def test_who_takes_whose_place():
    config, one_dead = NEW.config, [dead(1), member(2), member(3)]
    assert choose(config, [member(1), member(2), member(3)], None) is None
    assert choose(config, one_dead, None) == Succession(MACHINES[0])
    promoted = replace(MACHINES[3], is_control_plane=True, is_platform_master=True)
    assert choose(config, one_dead, MACHINES[3]) == Succession(promoted, MACHINES[0])
    assert choose(config, one_dead, machine(5)).heir.roles == ("master",)


@pytest.mark.parametrize(
    ("members", "replaced", "expected"),
    [
        ([member(1), member(2), member(3)], None, "No master is dead"),
        ([dead(1), dead(2), member(3)], None, "node-1, node-2 are dead"),
        ([dead(1), member(2), member(3)], MACHINES[1], "not a dead master"),
    ],
)
def test_no_place_is_taken_on_a_guess(members, replaced, expected):
    with pytest.raises(PaiError, match=expected):
        choose(NEW.config, members, machine(5), replaced)
