"""Machines and pods as network namespaces, joined by paictl's own network script.

They lie inside one user namespace that has no link to the host, and end with the test.
"""

import json
import subprocess
import sys
from contextlib import ExitStack
from ipaddress import IPv4Address, IPv4Network
from itertools import count
from pathlib import Path

from pai_management.cluster.shell import assignments, script_text
from pai_management.cluster.target import (
    BALANCER_ADDRESS,
    BALANCER_PORT,
    BRIDGE_LINK,
    VXLAN_LINK,
    VXLAN_PORT,
)
from pai_platform.firewall.members import Machine, Pod
from pai_platform.firewall.rules import render_rules

POD_RANGE = IPv4Network("10.244.0.0/16")
OUTSIDE = IPv4Address("10.99.0.200")


class Place:
    """A network namespace with resident.py in it."""

    def __init__(self, stack, address, parent=None):
        self.address = address
        entry = (
            ["nsenter", "-t", str(parent.pid), "-U", "--preserve-credentials", "unshare"]
            if parent
            else ["unshare", "--map-root-user"]
        )
        resident = [sys.executable, "-I", "-S", Path(__file__).with_name("resident.py")]
        self._process = stack.enter_context(
            subprocess.Popen(
                [*entry, "--net", "--mount", *resident],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        self.pid = self._process.pid
        self.sh("ip link set lo up")

    def ask(self, *request):
        print(json.dumps(request, default=str), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def sh(self, script, stdin=""):
        status, output = self.ask("shell", script, stdin)
        assert status == 0, output
        return output


class Network:
    def __init__(self, folder, mode):
        self.stack, self._numbers = ExitStack(), count(1)
        self.machines, self.hosts, self.pods, self.ports = {}, {}, {}, {}
        self.outside = Place(self.stack, OUTSIDE)
        self.outside.sh(f"ip link add lan up type bridge; ip address add {OUTSIDE}/24 dev lan")
        for number, name in enumerate(["master", "left", "right"], start=1):
            subnet = IPv4Network(f"10.244.{number}.0/24")
            address = IPv4Address(f"10.99.0.{number}")
            self.machines[name] = Machine(name, address, subnet, is_master=name == "master")
        peers = folder / "peers"
        peers.write_text("".join(f"{m.address} {m.pod_subnet}\n" for m in self.machines.values()))
        for machine in self.machines.values():
            self.hosts[machine.name] = self._add_machine(
                machine, folder / machine.name, peers, mode
            )

    def add_pod(self, node, role, address=None, **details):
        """As the bridge plugin would. The rules learn of it at the next `load`."""
        number, subnet = next(self._numbers), self.machines[node].pod_subnet
        place = Place(self.stack, address or subnet[number + 1], self.outside)
        place.link = f"veth{number}"
        place.host = self.hosts[node]
        self._plug(place, place.host, place.link, BRIDGE_LINK)
        place.sh(f"ip route add default via {subnet[1]}")
        place.host.sh(f"ip neighbour flush to {place.address}")
        self.pods[place] = Pod(place.link, node, place.address, role, **details)
        self.ports[place.link, place.address] = place.link
        return place

    def remove_pod(self, place):
        place.host.sh(f"ip link delete {place.link}")
        del self.pods[place], self.ports[place.link, place.address]

    def rules(self, node):
        machines = self.machines.values()
        return render_rules(
            self.machines[node], POD_RANGE, machines, self.pods.values(), self.ports
        )

    def load(self, *nodes):
        for node in nodes or self.machines:
            self.hosts[node].sh("nft -f -", self.rules(node))

    def _plug(self, place, parent, link, bridge):
        far_end = f"name eth0 netns {place.pid}"
        parent.sh(f"ip link add name {link} up master {bridge} type veth peer {far_end}")
        place.sh(
            "echo 0 > /proc/sys/net/ipv6/conf/eth0/accept_dad\n"
            f"ip link set eth0 up; ip address add {place.address}/24 dev eth0"
        )

    def _add_machine(self, machine, folder, peers, mode):
        host = Place(self.stack, machine.address, self.outside)
        self._plug(host, self.outside, machine.name, "lan")
        host.folder = folder
        folder.mkdir()
        (folder / "hosts").touch()
        (folder / "network.sh").write_text(script_text("network.sh"))
        settings = assignments(
            mode=mode,
            address=machine.address,
            link="eth0",
            pod_range=POD_RANGE,
            pod_subnet=machine.pod_subnet,
            mtu=1450,
            tunnel=VXLAN_LINK,
            tunnel_port=VXLAN_PORT,
            api_service="10.254.0.1",
            route_protocol=112,
            api_name="api.invalid",
            api_address=machine.address,
            balancer=f"{BALANCER_ADDRESS}:{BALANCER_PORT}",
            peers=peers,
            firewall=folder,
        )
        (folder / "network.env").write_text(settings)
        host.sh(f"""
            mount --bind {folder}/hosts /etc/hosts
            echo 1 > /proc/sys/net/ipv4/ip_forward
            echo 1 > /proc/sys/net/bridge/bridge-nf-call-iptables
            ip link add {BRIDGE_LINK} address 02:00:00:00:00:01 up type bridge
            ip address add {machine.pod_subnet[1]}/24 dev {BRIDGE_LINK}
            sh {folder}/network.sh
        """)
        return host
