"""The rules in the real kernel, on a master and two workers made of network namespaces."""

import socket
import struct
import time
import uuid
from types import SimpleNamespace

import pytest

from pai_management.cluster.target import VXLAN_PORT
from pai_platform.firewall import kernel
from pai_platform.firewall.members import SPARK_WORKERS, Pod, Ports, Role
from pai_platform.firewall.rules import REMOVAL
from tests.firewall.networks import Network

PORT, OPEN = 5000, 9186
OPENED = frozenset({Ports("tcp", OPEN, OPEN), Ports("udp", OPEN, OPEN + 1)})


def listening(place):
    place.ask("listen", PORT)
    place.ask("listen", OPEN)
    return place


def task(network, node, attempt, address=None, **details):
    return listening(network.add_pod(node, Role.TASK, address, attempt=attempt, **details))


@pytest.fixture(scope="module", params=["vxlan", "host-gw"])
def built(request, tmp_path_factory):
    network = Network(tmp_path_factory.mktemp("network"), request.param)
    with network.stack:
        master = network.machines["master"]
        network.pods["rest-server"] = Pod(
            "rest-server", "master", master.address, Role.SERVICE, "", True, OPENED
        )
        yield SimpleNamespace(
            network=network,
            mode=request.param,
            outside=listening(network.outside),
            **{name: listening(host) for name, host in network.hosts.items()},
            a_left=task(network, "left", "a"),
            a_left_too=task(network, "left", "a"),
            a_right=task(network, "right", "a"),
            b_left=task(network, "left", "b"),
            b_master=task(network, "master", "b"),
            spark_left=task(network, "left", SPARK_WORKERS),
            spark_right=task(network, "right", SPARK_WORKERS),
            driver_left=task(network, "left", "driver-1", is_spark_driver=True),
            driver_right=task(network, "right", "driver-2", is_spark_driver=True),
            database=listening(network.add_pod("master", Role.SERVICE)),
            storage=listening(network.add_pod("left", Role.SERVICE, open_ports=OPENED)),
            chart=listening(network.add_pod("right", Role.OTHER)),
        )


@pytest.fixture
def at(built):
    built.network.load()
    return built


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never got through"
        time.sleep(0.01)


def assert_reaches(sender, listener, port=PORT):
    assert sender.ask("connect", listener.address, port, 30)
    wait_for(lambda: is_heard(sender, listener, port=port))


def is_heard(sender, listener, address=None, port=PORT, source=()):
    """One way is enough: a datagram needs no answer. The kernel carries it during the call."""
    text = uuid.uuid4().hex
    sender.ask("send", address or listener.address, port, text, *source)
    return has_heard(listener, text, port)


def has_heard(listener, text, port=PORT):
    """It reads in order, so once it has heard itself, it has heard all that came before."""
    last = uuid.uuid4().hex
    listener.ask("send", "127.0.0.1", port, last)
    wait_for(lambda: listener.ask("has_heard", last))
    return listener.ask("has_heard", text)


def assert_only_the_rules_stop(at, attempt):
    """So that a check cannot pass because of a mistake in the test's own network."""
    assert not attempt()
    for host in at.network.hosts.values():
        host.sh("nft -f -", REMOVAL)
    wait_for(attempt)


@pytest.mark.parametrize(
    ("sender", "listener"),
    [
        ("a_left", "a_left_too"),
        ("a_left", "a_right"),
        ("b_master", "b_left"),
        ("a_left", "outside"),
        ("master", "a_left"),
        ("master", "b_master"),
        ("master", "database"),
        ("database", "a_right"),
        ("storage", "database"),
        ("storage", "master"),
        ("chart", "storage"),
        ("chart", "right"),
        ("chart", "outside"),
        ("left", "storage"),
        ("left", "chart"),
        ("spark_left", "spark_right"),
        ("spark_left", "driver_left"),
        ("spark_left", "driver_right"),
        ("driver_right", "spark_left"),
    ],
)
def test_what_is_allowed(at, sender, listener):
    assert_reaches(getattr(at, sender), getattr(at, listener))


@pytest.mark.parametrize(
    ("sender", "listener"),
    [
        ("b_left", "a_left"),
        ("b_left", "a_right"),
        ("b_master", "database"),
        ("a_left", "database"),
        ("a_left", "storage"),
        ("a_left", "chart"),
        ("a_left", "left"),
        ("a_left", "master"),
        ("b_master", "master"),
        ("chart", "a_right"),
        ("chart", "a_left"),
        ("left", "a_left"),
        ("left", "a_right"),
        ("left", "database"),
        ("spark_left", "a_left"),
        ("spark_left", "database"),
        ("a_right", "spark_left"),
        ("driver_left", "driver_right"),
    ],
)
def test_what_is_stopped(at, sender, listener):
    sender, listener = getattr(at, sender), getattr(at, listener)
    assert not sender.ask("connect", listener.address, PORT, 0.05)
    assert_only_the_rules_stop(at, lambda: is_heard(sender, listener))


@pytest.mark.parametrize("sender", ["a_left", "a_right", "b_master", "right"])
def test_declared_ports_are_open(at, sender):
    for listener in (at.master, at.storage):
        assert_reaches(getattr(at, sender), listener, OPEN)
    assert not is_heard(at.a_left, at.right, port=OPEN)


def test_a_neighbour_with_a_route_to_the_pods_cannot_reach_a_task(at):
    at.outside.sh(f"ip route replace {at.a_left.address} via {at.left.address}")
    assert_only_the_rules_stop(at, lambda: is_heard(at.outside, at.a_left))


def test_a_new_task_is_shut_off_before_the_rules_know_it(at):
    new, newer = task(at.network, "left", "a"), task(at.network, "left", "c")
    assert_reaches(new, at.outside)
    assert_reaches(new, at.master, OPEN)
    for other in (at.b_left, at.b_master, newer):
        assert not is_heard(other, new)
        assert not is_heard(new, other)
    assert not is_heard(new, at.database)


def test_a_connection_that_comes_before_the_rules_is_only_delayed(at):
    early = task(at.network, "right", "a")
    call = f"import socket; socket.create_connection(('{at.a_left.address}', {PORT}), 60)"
    result = at.right.folder / "connected"
    early.sh(f'(python3 -c "{call}"; echo $? > {result}) >/dev/null 2>&1 &')
    while "SYN-SENT" not in early.sh("ss -tn"):
        assert not result.exists()
    at.network.load()
    assert early.sh(f"until [ -s {result} ]; do sleep 0.05; done; cat {result}") == "0\n"


@pytest.mark.parametrize("informed", [(), ("left",), ("right",), ("left", "right")])
def test_a_reused_address_inherits_nothing(at, informed):
    old = task(at.network, "left", "a")
    at.network.load()
    flow = (old.address, 4000)
    assert_reaches(old, at.a_right)
    assert is_heard(old, at.a_right, source=flow)
    at.network.remove_pod(old)
    heir = task(at.network, "left", "c", old.address)
    for node in informed:
        at.network.load(node)
    at.a_left.sh("ip neighbour flush all")
    for peer in (at.a_left, at.a_right):
        assert not is_heard(peer, heir)
        assert not is_heard(heir, peer, source=flow)
    assert_only_the_rules_stop(at, lambda: is_heard(heir, at.a_right, source=flow))
    at.network.remove_pod(heir)


@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize("claimed", ["a_left_too", "a_right", "storage", "master"])
def test_a_task_cannot_send_in_anothers_name(at, claimed, is_known):
    forger = at.b_left if is_known else task(at.network, "left", "c")
    source = (getattr(at, claimed).address, 0)
    assert_only_the_rules_stop(at, lambda: is_heard(forger, at.a_left, source=source))


def test_ipv6_is_no_way_around(at):
    for sender in (at.b_left, task(at.network, "left", "c")):
        for listener in (at.a_left, task(at.network, "left", "d")):
            address = listener.sh("ip -6 -brief address show eth0").split()[2].partition("/")[0]
            assert not is_heard(sender, listener, f"{address}%eth0")
    assert_only_the_rules_stop(at, lambda: is_heard(sender, listener, f"{address}%eth0"))


@pytest.mark.parametrize("address", ["10.244.2.255", "255.255.255.255"])
def test_a_broadcast_reaches_no_other_job(at, address):
    assert_only_the_rules_stop(at, lambda: is_heard(at.b_left, at.a_left, address))


def test_a_task_cannot_send_into_the_tunnel(at):
    if at.mode != "vxlan":
        pytest.skip("There is no tunnel.")
    # By an address that Kubernetes does not know the machine by.
    at.left.sh("ip address replace 10.99.0.102/24 dev eth0")

    def wrapped(text):
        udp = struct.pack("!4H", 4000, PORT, 8 + len(text), 0) + text.encode()
        ends = at.database.address.packed + at.a_left.address.packed
        header = struct.pack("!BxH4xBB", 0x45, 20 + len(udp), 64, socket.IPPROTO_UDP)
        checksum = -sum(struct.unpack("!9H", header + ends)) % 0xFFFF
        ethernet = b"\2\x50" + at.left.address.packed + b"\2\x50\0\0\0\1" + b"\x08\0"
        vxlan = struct.pack("!II", 8 << 24, 112 << 8)
        return vxlan + ethernet + header + struct.pack("!H", checksum) + ends + udp

    def attempt():
        text = uuid.uuid4().hex
        for address in (at.left.address, "10.99.0.102"):
            at.b_master.ask("send_bytes", address, VXLAN_PORT, wrapped(text).hex())
        return has_heard(at.a_left, text)

    assert_only_the_rules_stop(at, attempt)


def test_the_machine_restores_and_removes_the_rules_with_the_tools_left_to_it(at):
    folder = at.left.folder
    kernel.leave_tools(folder)
    kernel.leave_boot_rules(folder, at.network.rules("left").replace("jump job_", "goto job_"))
    at.left.sh(f"sh {folder}/network.sh")
    assert "goto job_" not in at.left.sh("nft list ruleset"), "the agent's rules were replaced"

    at.left.sh(f"{folder}/nft -f {folder}/removal.nft")
    assert "paictl" not in at.left.sh("nft list tables")
    at.left.sh(f"sh {folder}/network.sh")
    assert_only_the_rules_stop(at, lambda: is_heard(at.b_left, at.a_left))
