"""The guard of Hadoop's ports: its rules in the real kernel, and what keeps a pod waiting."""

from dataclasses import replace
from ipaddress import IPv4Network
from pathlib import Path
from types import SimpleNamespace

import pytest

from pai_formats.health.diagnosis import PATIENCE_SECONDS, event_fault
from pai_formats.health.objects import pod_template
from pai_formats.problems import PaiError
from pai_management.machine_paths import FIREWALL_RUN
from pai_management.services.dev_boxes import dev_boxes
from pai_platform.firewall import guard, kernel
from pai_platform.firewall.members import SPARK_WORKERS, Pod, Ports, Role
from tests.firewall.networks import OUTSIDE, POD_RANGE, Network
from tests.support.services import add_service, make_configuration, rendered

HDFS, YARN, OTHER = 9000, 8088, 5000
SECOND_ADDRESS, SIXTH = "10.99.0.101", "fd00::1"
ENGINE = """
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: engine}
    spec:
      template:
        metadata: {name: engine, namespace: pai, annotations: {pai/guarded: "PORTS"}}
        spec: {hostNetwork: true, containers: [{name: engine, image: engine}]}
"""


def engine(folder, ports):
    """A pod as paictl makes it."""
    add_service(folder, "engine", ENGINE.replace("PORTS", ports))
    return pod_template(rendered(make_configuration(folder), "engine")[0])


@pytest.fixture(scope="module")
def at(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    guarded = [guard.read_guarded(engine(folder, f"{HDFS}, 8080-{YARN}"))]
    network = Network(folder, "vxlan")
    with network.stack:
        master, address = network.hosts["master"], network.machines["master"].address
        for port in (HDFS, YARN, OTHER):
            master.ask("listen", port)
        master.sh(f"ip address add {SECOND_ADDRESS}/24 dev eth0")
        master.sh(f"ip address add {SIXTH}/64 dev eth0 nodad")
        network.outside.sh("ip address add fd00::2/64 dev lan nodad")
        opened = frozenset({Ports("tcp", HDFS, HDFS)})
        network.pods["hdfs"] = Pod("hdfs", "master", address, Role.SERVICE, "", True, opened)

        def admit(*ranges, pods=guarded):
            machines, admitted = network.machines.values(), list(map(IPv4Network, ranges))
            network.load()
            rules = guard.render_guard(pods, machines, POD_RANGE, admitted, network.pods.values())
            master.sh("nft -f -", rules)

        yield SimpleNamespace(
            admit=admit,
            address=address,
            outside=network.outside,
            task=network.add_pod("left", Role.TASK, attempt="a"),
            task_on_master=network.add_pod("master", Role.TASK, attempt="b"),
            driver=network.add_pod("left", Role.TASK, attempt="c", is_spark_driver=True),
            spark_worker=network.add_pod("right", Role.TASK, attempt=SPARK_WORKERS),
            service=network.add_pod("master", Role.SERVICE),
            **network.hosts,
        )


def test_a_stranger_is_refused_at_every_address_until_the_rules_go(at):
    at.admit("10.98.0.0/16")
    ways = [(host, port) for host in (at.address, SECOND_ADDRESS, SIXTH) for port in (HDFS, YARN)]
    assert all(at.outside.ask("is_refused", *way) for way in ways)
    assert not at.outside.ask("is_refused", at.address, OTHER)
    at.master.sh("nft -f -", kernel.REMOVAL)
    assert not any(at.outside.ask("is_refused", *way) for way in ways)


@pytest.mark.parametrize("admitted", [str(OUTSIDE), "10.99.0.192/26"])
def test_a_listed_address_or_range_gets_in(at, admitted):
    at.admit("10.98.0.1", admitted)
    assert at.outside.ask("connect", at.address, YARN, 30)


@pytest.mark.parametrize("member", ["master", "left", "service"])
def test_the_cluster_gets_in(at, member):
    at.admit()
    assert getattr(at, member).ask("connect", at.address, YARN, 30)


def test_jobs_reach_only_what_is_opened_to_them(at):
    at.admit()
    for task in (at.task, at.task_on_master):
        assert task.ask("connect", at.address, HDFS, 30)
        assert not task.ask("connect", at.address, YARN, 0.3)
    assert at.task.ask("connect", SECOND_ADDRESS, OTHER, 30)
    assert at.task.ask("is_refused", SECOND_ADDRESS, YARN)


def test_spark_s_master_can_be_sent_to_nothing_but_spark(at, tmp_path):
    [deployment] = (
        m for m in rendered(make_configuration(tmp_path), "spark") if "pai/guarded" in str(m)
    )
    spark = guard.read_guarded(pod_template(deployment))
    assert spark.spark_master_group
    for place in (at.driver, at.spark_worker, at.task, at.service, at.outside):
        for port in (OTHER, 7100):
            place.ask("listen", port)
    allowed = [(at.driver.address, OTHER), (at.spark_worker.address, OTHER), (OUTSIDE, 7100)]
    others = [at.task.address, at.service.address, at.address, OUTSIDE, "127.0.0.1", "::1"]
    forbidden = [(at.task.address, 7100), *((address, OTHER) for address in others)]

    at.admit(pods=[spark])
    assert all(at.master.ask("connect", *way, 30) for way in allowed + forbidden)
    # The test's user namespace has no other group than 0.
    at.admit(pods=[replace(spark, spark_master_group=0)])
    assert all(at.master.ask("connect", *way, 30) for way in allowed)
    assert all(at.master.ask("is_refused", *way) for way in forbidden)
    assert at.left.ask("connect", at.address, OTHER, 30)


def test_a_pod_needs_the_file_that_the_agent_makes_for_its_very_ports(tmp_path, monkeypatch):
    assert str(guard.PERMITS) == FIREWALL_RUN
    monkeypatch.setattr(guard, "PERMITS", permits := tmp_path / "permits")
    permits.mkdir()
    pods = {ports: engine(tmp_path, ports) for ports in ("9000", "9000, 9870", "9000, 98 70x")}
    views = {ports: guard.read_guarded(pod) for ports, pod in pods.items()}

    def startable():
        needs = {ports: pod["spec"]["volumes"][0]["hostPath"] for ports, pod in pods.items()}
        assert {need["type"] for need in needs.values()} == {"File"}
        return [p for p, need in needs.items() if (permits / Path(need["path"]).name).exists()]

    guard.grant_permits([views["9000"]])
    assert startable() == ["9000"]
    guard.grant_permits(views.values())
    assert startable() == ["9000", "9000, 9870"]
    guard.withdraw_permits(kept=[views["9000, 9870"]])
    assert startable() == ["9000, 9870"]


def test_a_pod_that_waits_for_the_guard_is_told_from_a_broken_one():
    pod = {"kind": "Pod", "metadata": {"name": "engine"}, "spec": {}}
    said = 'MountVolume.SetUp failed for volume "pai-guard" : hostPath type check failed'
    fault = event_fault(pod, [{"reason": "FailedMount", "message": said}])
    assert "waits for job-firewall" in fault.cause
    assert fault.patience_seconds > PATIENCE_SECONDS


def cluster_seeing(folder, address, stored, **settings):
    config = make_configuration(folder, {"job-firewall": settings})
    fleet = {config.platform_master.login: SimpleNamespace(own_address=address)}
    api = SimpleNamespace(get=lambda *_: stored and {"data": {"dev-boxes": stored}})
    return SimpleNamespace(config=config, fleet=fleet, api=api)


@pytest.mark.parametrize(
    ("address", "stored", "expected"),
    [
        ("192.0.2.50", None, "192.0.2.50"),
        ("192.0.2.50", "192.0.2.60", "192.0.2.50 192.0.2.60"),
        ("192.0.2.60", "192.0.2.50 192.0.2.60", "192.0.2.50 192.0.2.60"),
        (None, "192.0.2.60", "192.0.2.60"),
        ("127.0.0.1", None, ""),
        ("192.0.2.2", None, ""),
        ("fe80::1%eth0", None, ""),
    ],
)
def test_a_dev_box_joins_the_others(tmp_path, address, stored, expected):
    assert dev_boxes(cluster_seeing(tmp_path, address, stored)) == expected.split()


def test_dev_boxes_can_be_forgotten(tmp_path):
    off = {"admit-dev-boxes": False}
    assert dev_boxes(cluster_seeing(tmp_path, "192.0.2.50", "192.0.2.60", **off)) == []


def test_the_admin_s_list_reaches_the_agent(tmp_path):
    config = make_configuration(tmp_path, {"job-firewall": {"admit": "192.0.2.7, 10.1.0.0/16"}})
    (agent,) = pod_template(rendered(config, "job-firewall")[-1])["spec"]["containers"]
    assert {"name": "ADMITTED", "value": "192.0.2.7 10.1.0.0/16"} in agent["env"]


@pytest.mark.parametrize("word", ["laptop", "10.1.2.3/16", "10.1.2.300", "::1"])
def test_a_bad_address_is_refused_with_its_line(tmp_path, word):
    with pytest.raises(PaiError, match=r"services-configuration\.yaml:3"):
        make_configuration(tmp_path, {"job-firewall": {"admit": [word]}})
