from dataclasses import replace
from ipaddress import IPv4Interface, IPv4Network

import pytest

from pai_formats.problems import PaiError, Problem
from pai_management.cluster.facts import CLUSTER_CA, Address, Disk, Listener, Route, System
from pai_management.cluster.preflight import findings, run_preflight
from pai_management.cluster.preflight.findings import Caution
from pai_management.cluster.steps.enrol import membership_of
from pai_management.config import Hardware
from pai_management.progress import Progress
from tests.support.imagined_machines import facts, machine, survey, target

FRESH = facts(1)


def member(number, **changes):
    host = target(facts(1), facts(2)).hosts[number - 1]
    paths = FRESH.paths | {"/etc/kubernetes/kubelet.conf"}
    return facts(number, membership=membership_of(host), paths=paths, **changes)


def only_finding(seen):
    (found,) = findings(seen)
    assert found.fix
    return found


def route(network, link="eth1", through_gateway=False, protocol=""):
    return (Route(IPv4Network(network), link, through_gateway, protocol),)


def test_healthy_machines_draw_no_finding():
    assert not list(findings(survey(facts(1), facts(2), facts(3))))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"system": System("ubuntu", (), "16.04", "Ubuntu 16.04")}, "Ubuntu 16.04 is too old"),
        ({"system": System("debian", (), "11", "Debian 11")}, "Debian 11 is too old"),
        ({"system": System("rocky", ("rhel",), "8.10", "Rocky 8")}, "Rocky 8 is too old"),
        ({"paths": frozenset()}, "does not run systemd"),
        ({"architecture": "riscv64"}, "processor is riscv64"),
        ({"architecture": "arm64"}, "It is arm64, but its type usual is amd64"),
        ({"programs": FRESH.programs - {"ss"} | {"apt-get"}}, "lacks iproute2"),
        ({"programs": FRESH.programs - {"iptables"}}, "lacks iptables"),
        ({"memory_mib": 2048}, "It has 4 cores and 2.0 GiB, but a master needs 2 cores and 2.5"),
        ({"cores": 1}, "It has 1 core"),
        ({"disk": Disk("/", 950_000, 50_000)}, "95% full, with 48.8 GiB free"),
        ({"disk": Disk("/var", 1000, 1024)}, "(/var) is 49% full, with 1.0 GiB free"),
        ({"hostname": "other"}, "calls it node-1, but it calls itself other"),
        ({"addresses": facts(9).addresses}, "203.0.113.1 is not on any of its network links"),
        ({"routes": route("10.244.7.0/24")}, "pod-ip-range 10.244.0.0/16 overlaps its route"),
        (
            {"addresses": (*FRESH.addresses, Address("eth1", IPv4Interface("10.254.3.4/24")))},
            "service-cluster-ip-range 10.254.0.0/16 overlaps its address 10.254.3.4/24 on eth1",
        ),
        ({"listeners": (Listener("tcp", 2379, "etcd (process 7)"),)}, "etcd (process 7) holds"),
        ({"listeners": (Listener("udp", 8472, "the kernel"),)}, "UDP port 8472"),
        ({"link_mtus": {"eth0": 1500, "flannel.1": 1450}}, "An earlier cluster left flannel.1"),
        ({"paths": FRESH.paths | {"/etc/rancher/k3s"}}, "another Kubernetes"),
        ({"paths": FRESH.paths | {"/var/lib/etcd/member"}}, "the data of another etcd"),
    ],
)
def test_a_fault_stops_bootup_and_names_its_machine(changes, words):
    found = only_finding(survey(facts(1, **changes), facts(2)))
    assert not isinstance(found, Caution)
    assert words in found.cause
    assert found.where == "node-1 (203.0.113.1)"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"system": System("arch", (), "", "Arch")}, "does not know Arch"),
        ({"system": System("ubuntu", (), "26.04", "Ubuntu 26.04")}, "does not know Ubuntu 26"),
        ({"programs": FRESH.programs - {"iptables"} | {"dnf"}}, "which paictl will install"),
        ({"cores": 2}, "which is more than it has"),
        ({"firewall": "ufw"}, "ufw is on"),
        ({"routes": route("10.240.0.0/13", through_gateway=True)}, "hides part of its route"),
        ({"resolver_file": None, "name_servers": ()}, "No machine names a DNS server"),
        ({"clock_offset": 50_000}, "This computer's clock"),
    ],
)
def test_a_doubt_is_only_a_warning(changes, words):
    second = facts(
        2, resolver_file=None, name_servers=(), clock_offset=changes.get("clock_offset", 0)
    )
    found = only_finding(survey(facts(1, **changes), second))
    assert isinstance(found, Caution)
    assert words in found.cause


@pytest.mark.parametrize(
    "system",
    [
        System("debian", (), "13", ""),
        System("ubuntu", ("debian",), "22.04", ""),
        System("ubuntu", ("debian",), "24.04", ""),
        System("rhel", ("fedora",), "9.4", ""),
        System("almalinux", ("rhel", "centos", "fedora"), "9.5", ""),
        System("centos", ("rhel", "fedora"), "9", ""),
    ],
)
@pytest.mark.parametrize("cgroup_version", [1, 2])
def test_supported_systems_pass(system, cgroup_version):
    assert not list(findings(survey(facts(1, system=system, cgroup_version=cgroup_version))))


def test_a_declared_size_too_small_for_a_master_is_named():
    small = machine(1, hardware=Hardware("tiny", 1, 1024))
    assert "tiny says 1 core and 1.0 GiB" in only_finding(survey(FRESH, machines=[small])).cause


def test_a_machine_that_differs_from_its_type_draws_warnings():
    described = machine(1, hardware=Hardware("big", 4, 8192, os="ubuntu24.04", disk_gib=2000))
    causes = [found.cause for found in findings(survey(FRESH, machines=[described]))]
    assert causes == [
        "Its machine-sku big says ubuntu24.04, but it runs debian12.",
        "Its machine-sku big says 2000 GiB of disk, but it has 97.",
    ]


def test_clones_are_found_by_name_machine_id_and_uuid():
    clone = facts(2, hostname="node-1", machine_id="id-1", product_uuid="uuid-1")
    shared = [f.cause for f in findings(survey(FRESH, clone)) if "203.0.113.1, " in f.where]
    assert shared == [
        "They share the host name node-1.",
        "They share the machine id id-1.",
        "They share the product UUID uuid-1.",
    ]


@pytest.mark.parametrize("others", [1, 2, 3])
def test_the_odd_clock_is_named_with_its_offset(others):
    seen = [facts(number) for number in range(1, others + 1)]
    found = only_finding(survey(*seen, facts(others + 1, clock_offset=-3600)))
    assert found.where.startswith(f"node-{others + 1} ")
    assert "3600 s behind" in found.cause


def test_host_gw_needs_one_subnet():
    narrow = (Address("eth0", IPv4Interface("203.0.113.1/31")),)
    seen = survey(facts(1, addresses=narrow), facts(2), pod_network="host-gw")
    assert "203.0.113.2 is outside" in only_finding(seen).cause


def test_a_member_s_own_ports_routes_and_links_are_no_fault():
    running = member(
        1,
        listeners=(
            Listener("tcp", 10257, "kube-controller (process 9)"),
            Listener("udp", 8472, "the kernel"),
        ),
        link_mtus={"eth0": 1500, "cni0": 1450, "pai-vxlan": 1450},
        routes=route("10.244.0.0/24", "cni0") + route("10.244.1.0/24", "eth0", True, "112"),
    )
    assert not list(findings(survey(running, member(2))))


def test_a_live_cluster_s_ranges_cannot_be_changed():
    found = only_finding(survey(member(1), pod_range=IPv4Network("10.99.0.0/16")))
    assert "pod-ip-range 10.244.0.0/16, which cannot be changed to 10.99.0.0/16" in found.cause


def test_a_machine_of_another_cluster_is_not_taken_over():
    theirs = replace(member(2).membership, masters=("198.51.100.1",))
    found = only_finding(survey(FRESH, replace(member(2), membership=theirs)))
    assert "the cluster whose master is 198.51.100.1" in found.cause


def test_workers_of_a_reinstalled_master_are_named():
    found = only_finding(survey(FRESH, member(2, file_digests={CLUSTER_CA: "old"})))
    assert "a control plane that the master no longer has" in found.cause


def test_every_problem_is_reported_at_once():
    seen = survey(facts(1, cores=1), facts(2, hostname="other", disk=Disk("/", 99, 1)))
    seen = replace(seen, unreachable={machine(3): (Problem("Refused.", "Start sshd."),)})
    with pytest.raises(PaiError) as failure:
        run_preflight(seen, Progress())
    assert len(failure.value.problems) == 4
