import subprocess
import tomllib
from dataclasses import replace
from ipaddress import IPv4Network

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pai_formats.problems import PaiError
from pai_management.cluster import kubeadm, managed_files
from pai_management.cluster.bootup import make_plan
from pai_management.cluster.changes import Run, WriteFile, fingerprint, running_unit
from pai_management.cluster.clean import strangers
from pai_management.cluster.facts import System
from pai_management.cluster.membership import MEMBERSHIP_FILE, Membership
from pai_management.cluster.nodes import Node
from pai_management.cluster.shell import assignments
from pai_management.cluster.steps import dns, flannel, kubelet
from pai_management.cluster.steps.enrol import membership_of
from pai_management.cluster.steps.kernel import tune_kernel
from pai_management.cluster.steps.labels import label_nodes
from pai_management.cluster.steps.swap import turn_swap_off
from pai_management.cluster.target import assign_pod_subnets
from pai_management.config import Hardware, Proxy
from tests.support.imagined_machines import facts, machine, survey, target


def written(cluster):
    changes = make_plan(cluster).on_machines[cluster.master]
    return {change.path: change for change in changes if isinstance(change, WriteFile)}


def node(number, subnet="", taints=()):
    return Node(f"node-{number}", True, "", "v1.34.3", subnet, frozenset(taints), {})


@pytest.mark.parametrize("network", ["vxlan", "host-gw", "flannel", "none"])
def test_every_script_is_valid_shell_and_every_file_is_watched(network):
    paths = facts(1).paths | {"/etc/NetworkManager/conf.d"}
    needy = facts(1, firewall="firewalld", paths=paths, active_swap=("/swap",), programs=set())
    cluster = target(needy, facts(2), pod_network=network)
    plan = make_plan(cluster)
    for change in (*plan.on_machines[cluster.master], *plan.on_cluster):
        if isinstance(change, Run):
            subprocess.run(["sh", "-n"], input=change.script, text=True, check=True)
    # An unwatched file would be written again on every run, and outlive k8s-clean.
    assert written(cluster).keys() <= {*managed_files.FILES, MEMBERSHIP_FILE}


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_values_enter_scripts_as_text(value):
    script = assignments(value=value) + 'printf %s "$value"'
    assert (
        subprocess.run(["sh"], input=script.encode(), capture_output=True).stdout.decode() == value
    )


def test_a_unit_is_restarted_after_a_run_that_wrote_its_file_and_was_cut_off():
    unit, file = "a.service", managed_files.unit_file("a.service")
    running = facts(1, active_units={unit}, enabled_units={unit})
    cut_off = replace(running, file_digests={file: fingerprint("new")}, applied={unit: "old"})
    assert [change.summary for change in running_unit(cut_off, unit, "new")] == [f"restart {unit}"]
    finished = replace(cut_off, applied={unit: fingerprint("new")})
    assert not list(running_unit(finished, unit, "new"))


def test_swap_is_taken_out_of_fstab_and_nothing_else_is():
    kept = "# /old none swap sw\nUUID=1 / ext4 defaults 0 1\n/dev/swap /swap ext4 defaults\n"
    fstab = f"{kept}  /swap.img\tnone\tswap\tsw 0 0\n"
    edit, off = turn_swap_off(target(facts(1, fstab=fstab, active_swap=("/dev/zram0",))).master)
    assert edit.content == f"{kept}# Turned off by paictl:   /swap.img\tnone\tswap\tsw 0 0\n"
    assert "/dev/zram0" in off.summary
    assert not list(turn_swap_off(target(facts(1, fstab=edit.content)).master))


def test_a_container_leaves_its_host_s_swap_and_modules_alone():
    host = target(facts(1, is_container=True, active_swap=("/swap",))).master
    assert not list(turn_swap_off(host))
    assert "modprobe" not in list(tune_kernel(host))[-1].script
    assert kubelet.kubelet_settings(host)["failSwapOn"] is False


def test_bridge_filtering_is_persisted_even_if_it_is_on_already():
    on = {"net.ipv4.ip_forward": "1", "net.bridge.bridge-nf-call-iptables": "1"}
    assert "br_netfilter" in written(target(facts(1, sysctls=on)))[managed_files.MODULES].content


def test_containerd_is_paictl_s_own_with_cri_and_cdi_on():
    settings = tomllib.loads(written(target(facts(1)))[managed_files.CONTAINERD_SETTINGS].content)
    cri = settings["plugins"]["io.containerd.grpc.v1.cri"]
    assert "paictl" in settings["root"]
    assert "paictl" in settings["grpc"]["address"]
    assert cri["enable_cdi"]
    assert cri["sandbox_image"] == "mirror.example/pause:1"
    assert cri["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"]


def test_the_proxy_is_kept_secret_and_away_from_the_cluster_s_traffic():
    proxy = Proxy(https="http://user:secret@proxy.example:3128", no_proxy=(".corp.example",))
    files = written(target(facts(1), facts(2), proxy=proxy))
    (holder,) = (file for file in files.values() if "secret@" in file.content)
    assert holder.mode == 0o600
    assert "secret@" not in holder.diff(None) + repr(holder)
    direct = set(holder.content.split("NO_PROXY=")[1].strip('"\n').split(","))
    assert direct >= {"localhost", "control-plane.pai.internal", "203.0.113.2", ".corp.example"}
    assert direct >= {"10.244.0.0/16", "10.254.0.0/16", ".cluster.local"}


def test_pods_get_no_more_than_the_declared_size():
    declared = [machine(1, hardware=Hardware("part", 2, 4096))]
    host = target(facts(1, cores=16, memory_mib=65536), machines=declared).master
    assert kubelet.kubelet_settings(host)["systemReserved"] == {"cpu": "14", "memory": "61696Mi"}
    host = target(facts(1, memory_mib=4096), machines=declared, reserve_system_resources=False)
    assert kubelet.kubelet_settings(host.master)["systemReserved"]["memory"] == "0Mi"


def test_the_narrowest_link_sets_the_pods_mtu():
    seen = facts(1, link_mtus={"eth0": 9000}), facts(2, link_mtus={"eth0": 1400})
    assert target(*seen).pod_mtu == 1350
    assert target(*seen, pod_network="host-gw").pod_mtu == 1400


def test_dns_forwards_only_to_real_servers():
    stub_only = facts(2, resolver_file=None, name_servers=())
    assert dns.upstream_servers(survey(facts(1), facts(2))) == ["/etc/resolv.conf"]
    assert dns.upstream_servers(survey(facts(1), stub_only)) == ["203.0.113.53"]
    assert dns.upstream_servers(survey(facts(1), upstream_dns=("192.0.2.9",))) == ("192.0.2.9",)
    assert "forward" not in dns.corefile(dns.upstream_servers(survey(stub_only)))


def test_a_mirror_is_the_only_registry_that_is_named():
    cluster = target(facts(1), pod_network="flannel")
    pod = flannel.flannel_objects(cluster)[-1]["spec"]["template"]["spec"]
    images = [container["image"] for container in pod["initContainers"] + pod["containers"]]
    assert all(image.startswith("mirror.example/") for image in images)
    assert kubeadm.cluster_configuration(cluster)["imageRepository"] == "mirror.example"
    assert "k8s.io/pause" not in yaml.safe_dump(kubeadm.cluster_configuration(cluster))


def test_the_master_s_taint_follows_the_configuration():
    tainted = {"node-1": node(1, "10.244.0.0/24", ["node-role.kubernetes.io/control-plane"])}
    cluster = target(facts(1, nodes=tainted), machines=[machine(1, takes_jobs=True)])
    assert list(label_nodes(cluster))[-1].summary == "let the master take jobs"
    cluster = target(facts(1, nodes={"node-1": node(1, "10.244.0.0/24")}))
    assert list(label_nodes(cluster))[-1].summary == "keep jobs off the master"


@given(st.permutations(range(1, 7)))
def test_subnets_survive_reordering_and_growth(order):
    before = target(facts(1), facts(2), facts(3))
    members = {n: membership_of(host) for n, host in enumerate(before.hosts, start=1)}
    seen = [facts(number, membership=members.get(number)) for number in order]
    after = assign_pod_subnets(survey(*seen, machines=[machine(number) for number in order]))
    assert all(after[host.machine] == host.pod_subnet for host in before.hosts)
    assert len(set(after.values())) == len(order)


def test_nodes_keep_their_subnets_when_reinstalled_or_no_longer_listed():
    nodes = {"node-2": node(2, "10.244.5.0/24"), "node-9": node(9, "10.244.0.0/24")}
    subnets = assign_pod_subnets(survey(facts(1, nodes=nodes), facts(2)))
    assert [str(subnets[machine(n)]) for n in (1, 2)] == ["10.244.1.0/24", "10.244.5.0/24"]
    with pytest.raises(PaiError, match="no /24 left"):
        assign_pod_subnets(survey(facts(1), facts(2), pod_range=IPv4Network("10.244.0.0/24")))


def test_membership_format_1_stays_readable():
    stored = """{"format": 1, "master_address": "203.0.113.1", "address": "203.0.113.1",
        "node_name": "node-1", "kubernetes_version": "1.34.3", "bundle_source": "packages",
        "service_range": "10.254.0.0/16", "pod_range": "10.244.0.0/16", "pod_network": "vxlan",
        "pod_subnet": "10.244.0.0/24", "etcd_data_path": "/var/lib/etcd"}"""
    assert Membership.from_json(stored, "node-1") == membership_of(target(facts(1)).master)
    with pytest.raises(PaiError, match="A newer paictl"):
        Membership.from_json(stored.replace('"format": 1', '"format": 3'), "node-1")
    with pytest.raises(PaiError, match="damaged"):
        Membership.from_json(stored[:50], "node-1")


def test_kubeadm_is_told_to_accept_the_kernel_of_rhel_9():
    rocky = facts(1, system=System("rocky", ("rhel", "centos"), "9.5", ""))
    assert "SystemVerification" in kubeadm.init_script(target(rocky))
    assert "SystemVerification" not in kubeadm.init_script(target(facts(1)))


def test_a_private_fstab_stays_private():
    fstab = "//nas/a /a cifs password=secret\n/swap.img none swap sw 0 0\n"
    (edit,) = turn_swap_off(target(facts(1, fstab=fstab, fstab_mode=0o600)).master)
    assert edit.mode == 0o600


def test_dns_does_not_forward_to_a_stub_that_is_listed_beside_a_real_server():
    assert dns.upstream_servers(survey(facts(1, resolver_has_stub=True))) == ["203.0.113.53"]


def test_clean_names_a_machine_that_runs_another_installer_s_kubernetes():
    k3s = facts(2, paths=frozenset({"/etc/rancher/k3s"}))
    assert strangers(survey(facts(1), k3s)) == [machine(2)]
