"""Decisions that the lab cannot bring about, or only slowly. tests/faults has the real faults."""

from dataclasses import replace

import pytest

from pai_formats.health.services import running
from pai_formats.problems import Problem
from pai_management.cluster.facts import KUBELET_KUBECONFIG
from pai_management.cluster.managed_files import KUBELET_UNIT, UNITS
from pai_management.cluster.membership import Membership
from pai_management.doctor.checks import control_plane, disks, dns, links, machines, units
from pai_management.doctor.findings import Finding, Part, root_causes
from pai_management.doctor.reading.observations import Observations, system_folders
from pai_management.doctor.reading.probes import Soundings, plan_probes
from pai_management.doctor.reading.vitals import COMPONENTS, FileSystem, Unit, Vitals
from tests.support import imagined_machines as imagined

GIB = 1 << 20
ROOMY = FileSystem("/", 10 * GIB, 90 * GIB, 1000, 1_000_000)
PATHS = {KUBELET_KUBECONFIG, *(f"/etc/kubernetes/manifests/{name}.yaml" for name in COMPONENTS)}


def observations(count=3, masters=1, **facts):
    def member(number):
        ranges = ("10.254.0.0/16", "10.244.0.0/16", f"10.244.{number}.0/24")
        identity = (("203.0.113.1",), f"203.0.113.{number}", f"node-{number}")
        return imagined.facts(
            number,
            paths=frozenset(PATHS),
            link_mtus={"eth0": 1500, "pai-vxlan": 1450},
            membership=Membership(
                *identity, "1.34.3", "packages", *ranges, "vxlan", "/var/lib/etcd"
            ),
            **facts,
        )

    numbers = range(1, count + 1)
    listed = [imagined.machine(n, is_control_plane=n <= masters) for n in numbers]
    survey = imagined.survey(*map(member, numbers), machines=listed)
    vitals = {
        machine: Vitals(
            units=dict.fromkeys(UNITS, Unit("active", "enabled")),
            disks=dict.fromkeys(system_folders(survey.config, machine), ROOMY),
            mounts={"/": ["rw"]},
            api_address="203.0.113.1",
            rules=(),
        )
        for machine in listed
    }
    return Observations(survey, {}, vitals)


def with_vitals(seen, number, **changes):
    machine = seen.config.machines[number - 1]
    return replace(seen, vitals={**seen.vitals, machine: replace(seen.vitals[machine], **changes)})


def sounded(seen, result):
    """`result` is given a machine's name and a probe, and says None if all is well."""

    def outcome(machine, probe):
        said = result(machine.node_name, probe)
        return probe.number if said is None else said

    soundings = {
        machine: Soundings(
            {p: outcome(machine, p) for p in plan_probes(seen.survey, None, machine)}
        )
        for machine in seen.vitals
    }
    return replace(seen, soundings=soundings)


def named(findings):
    return [(finding.code, finding.where) for finding in root_causes(findings)]


def test_a_symptom_of_a_symptom_goes_to_the_first_cause_and_other_faults_stay():
    def finding(code, **more):
        return Finding(code, "", "", "", **more)

    disk = finding("disk", breaks=Part.SYSTEM.of("a"), is_warning=True)
    kubelet = finding("kubelet", needs=Part.SYSTEM.of("a"), breaks=Part.PODS.of("a"))
    pod, other = (finding(f"pod on {name}", needs=Part.PODS.of(name)) for name in "ab")
    first, second = root_causes([disk, kubelet, pod, other])
    assert (first.code, first.symptoms, first.severity) == ("disk", (kubelet, pod), "fault")
    assert second == other


def test_swap_explains_a_kubelet_that_crashes_but_not_one_that_was_stopped():
    def causes(state):
        seen = observations(1, active_swap=("/swap.img",))
        kubelet = {**seen.vitals[seen.config.master].units, KUBELET_UNIT: Unit(state, "enabled")}
        seen = with_vitals(seen, 1, units=kubelet)
        return [
            code for code, _ in named([*machines.check_fitness(seen), *units.check_units(seen)])
        ]

    assert causes("activating") == ["swap-on"]
    assert causes("inactive") == ["swap-on", "unit-stopped"]


@pytest.mark.parametrize(
    ("free_gib", "is_container", "code"),
    [(40, False, "disk-full"), (80, False, "disk-filling"), (200, False, None), (40, True, None)],
)
def test_a_disk_is_judged_by_percent_only_where_kubelet_evicts(free_gib, is_container, code):
    seen = observations(1, is_container=is_container)
    disk = replace(ROOMY, used_kib=(1000 - free_gib) * GIB, free_kib=free_gib * GIB)
    seen = with_vitals(seen, 1, disks=dict.fromkeys(seen.vitals[seen.config.master].disks, disk))
    assert named(disks.check_disks(seen)) == ([(code, "node-1")] if code else [])


def test_a_dead_disk_is_named_with_the_command_that_replaces_it():
    seen = observations()
    usual = seen.vitals[seen.config.machines[1]].disks
    seen = with_vitals(seen, 2, disks={**usual, "/disk2/storage": "Input/output error"})
    [finding] = disks.check_disks(seen)
    assert (finding.code, finding.where) == ("disk-failing", "node-2")
    assert "paictl machine replace-disk node-2" in finding.fix


def test_the_one_machine_that_is_cut_off_is_blamed_among_fifty_with_few_probes():
    seen = sounded(observations(50), lambda name, p: 0 if "node-7" in (name, p.peer) else None)
    assert named(links.check_links(seen)) == [("traffic-blocked", "node-7")]
    assert len(seen.soundings[seen.config.machines[20]].results) < 10


def test_a_port_that_is_closed_everywhere_is_one_finding():
    seen = sounded(observations(9), lambda _, probe: 0 if probe.purpose == "tunnel" else None)
    [finding] = links.check_links(seen)
    assert finding.where == "the network"
    assert "Let UDP port 8472" in finding.fix


def test_filtered_pings_are_no_fault_and_do_not_hide_a_narrow_network():
    def through(tunnel):
        results = {"link": 0, "tunnel": tunnel}
        return list(
            links.check_links(sounded(observations(2), lambda _, p: results.get(p.purpose)))
        )

    assert through(1450) == []
    [finding] = through(1350)
    assert "ip link set eth0 mtu 1400" in finding.fix


@pytest.mark.parametrize(("answer", "code"), [(1, "ssh-fails"), (0, "machine-down")])
def test_the_other_machines_tell_a_refused_login_from_a_dead_machine(answer, code):
    seen = observations()
    *others, lost = seen.config.machines
    survey = replace(
        seen.survey,
        facts={each: seen.survey.facts[each] for each in others},
        unreachable={lost: (Problem("No way in.", "Try a key."),)},
    )
    seen = Observations(survey, {}, {each: seen.vitals[each] for each in others})
    seen = sounded(seen, lambda _, probe: answer if probe.peer == "node-3" else None)
    assert named(machines.check_reachability(seen)) == [(code, "node-3")]


def test_two_dead_members_explain_the_third_and_every_api_server():
    seen = with_vitals(observations(3, masters=3), 1, signs=frozenset({"etcd-runs"}))
    found = named(control_plane.check_control_plane(seen))
    assert found == [("etcd-down", "node-2"), ("etcd-down", "node-3")]


def test_a_silent_name_server_is_one_warning():
    seen = sounded(observations(), lambda _, probe: 0 if probe.purpose == "upstream" else None)
    [finding] = dns.check_upstream(seen)
    assert (finding.severity, finding.where) == ("warning", "node-1, node-2 and node-3")


def test_a_service_that_is_scaled_to_zero_is_not_ready():
    workload = {
        "kind": "Deployment",
        "metadata": {"name": "pylon", "generation": 2},
        "spec": {"replicas": 0},
        "status": {"observedGeneration": 2},
    }
    status = running("pylon", [workload], lambda _: (), None)
    assert status.state == "failing"
    assert status.detail.startswith("Deployment pylon is scaled to zero.")
