"""Reading Kubernetes' objects and the runtime's records, and who gets rights from them."""

import json
from ipaddress import IPv4Address, IPv4Network

import pytest

from pai_management.cluster.target import BRIDGE_LINK, VXLAN_PORT
from pai_platform.firewall import members, rules
from pai_platform.firewall.bridge_ports import read_bridge_ports
from pai_platform.firewall.members import Machine, Ports, read_machine, read_pod
from pai_platform.jobs.manifests import ATTEMPT_LABEL, JOB_LABEL

HERE = Machine("one", IPv4Address("192.0.2.1"), IPv4Network("10.244.0.0/24"))


def pod(namespace="pai", uid="a", node="two", phase="Running", address="10.244.1.2", **metadata):
    return read_pod(
        {
            "metadata": {"namespace": namespace, "name": "wiki", "uid": uid, **metadata},
            "spec": {"nodeName": node},
            "status": {"phase": phase, "podIP": address},
        }
    )


def opened(text, namespace="pai"):
    return pod(namespace, annotations={"pai/open-to-jobs": text}).open_ports


def rendered(*pods):
    return rules.render_rules(HERE, IPv4Network("10.244.0.0/16"), [HERE], pods, {})


def test_the_agent_knows_the_names_that_the_rest_of_paictl_uses():
    assert (rules.BRIDGE, rules.TUNNEL_PORT) == (BRIDGE_LINK, VXLAN_PORT)
    assert members.ATTEMPT_LABELS == (JOB_LABEL, ATTEMPT_LABEL)


def test_ports_are_declared_singly_or_in_ranges():
    assert opened(" 8020,53/UDP \r\n 9864-9867/tcp, ") == {
        Ports("tcp", 8020, 8020),
        Ports("udp", 53, 53),
        Ports("tcp", 9864, 9867),
    }


@pytest.mark.parametrize("word", ["0", "65536", "9-8", "http", "80/sctp", "80;accept", "٨٠"])
def test_a_bad_declaration_opens_nothing_and_is_named(word, caplog):
    assert opened(f"{word} 443") == {Ports("tcp", 443, 443)}
    assert f"Pod pai/wiki: {word!r}" in caplog.text


def test_a_task_cannot_open_ports():
    assert not opened("80", "pai-jobs")


def test_only_the_cluster_s_own_dns_is_open_undeclared():
    labels = {"k8s-app": "kube-dns"}
    assert Ports("udp", 53, 53) in pod("kube-system", labels=labels).open_ports
    assert not pod("default", labels=labels).open_ports


def test_sparks_workers_have_only_the_rights_of_tasks():
    labels = {members.SPARK_LABEL: "worker"}
    worker = pod(labels=labels)
    assert (worker.role, worker.attempt) == (members.Role.TASK, members.SPARK_WORKERS)
    assert pod("pai-jobs", labels=labels).attempt != members.SPARK_WORKERS


def test_a_replaced_attempt_is_no_peer_of_the_new_one():
    def attempt(uid, number):
        return pod("pai-jobs", uid, labels={JOB_LABEL: "job", ATTEMPT_LABEL: number}).attempt

    assert attempt("a", "1") == attempt("b", "1") != attempt("c", "2")
    assert pod("pai-jobs", "a").attempt != pod("pai-jobs", "b").attempt


def test_an_address_in_doubt_gets_no_rights():
    assert pod(phase="Failed") is pod(phase="Succeeded") is pod(address="") is None
    assert "10.244.1.2" in rendered(pod())
    assert "10.244.1.2" not in rendered(pod(), pod("pai-jobs", "b"))
    assert "10.244.0.9" not in rendered(pod(node="one", address="10.244.0.9"))


def test_a_node_counts_once_it_has_a_subnet():
    addresses = [
        {"type": "Hostname", "address": "a.b"},
        {"type": "InternalIP", "address": "192.0.2.1"},
    ]
    node = {"metadata": {"name": "one"}, "spec": {}, "status": {"addresses": addresses}}
    assert read_machine(node) is None
    assert read_machine(node | {"spec": {"podCIDR": "10.244.0.0/24"}}) == HERE


def test_records_that_are_stale_or_broken_are_passed_over(tmp_path):
    def record(uid, link):
        interfaces = [{"name": "cni0"}, {"name": link}, {"name": "eth0", "sandbox": "/run/netns/a"}]
        result = {"interfaces": interfaces, "ips": [{"address": "10.244.0.3/24"}]}
        return json.dumps({"cniArgs": [["K8S_POD_UID", uid]], "result": result})

    texts = [record("live", "lo"), record("stale", "veth-gone"), '{"cniAr', "{}", "[]"]
    for number, text in enumerate(texts):
        (tmp_path / str(number)).write_text(text)
    assert read_bridge_ports(tmp_path) == {("live", IPv4Address("10.244.0.3")): "lo"}
