"""The fence around a machine whose tasks were given up, in the real kernel."""

from pai_formats.health.objects import pod_template
from pai_management.services.manifests import WORKLOADS
from pai_platform.firewall import fence, kernel
from pai_platform.firewall.members import Role
from tests.firewall.networks import Network
from tests.support.services import make_configuration, rendered

KUBERNETES = 6443
FENCED = fence.FILER_PORTS + fence.NAME_NODE_PORTS


def test_a_fenced_machine_and_its_tasks_lose_the_indexes_and_nothing_else(tmp_path):
    network = Network(tmp_path, "vxlan")
    with network.stack:
        master, left, right = network.hosts.values()
        here, machines = network.machines["master"], network.machines.values()
        task = network.add_pod("left", Role.TASK, attempt="old")
        for port in (*FENCED, KUBERNETES):
            master.ask("listen", port)

        def refused(place):
            return {p for p in (*FENCED, KUBERNETES) if place.ask("is_refused", here.address, p)}

        master.sh("nft -f -", fence.render_fence(here, machines, ["left", "left", "master"]))
        assert refused(left) == refused(task) == set(FENCED)
        assert not (refused(right) or refused(master))
        for lifting in (fence.render_fence(here, machines, []), kernel.REMOVAL):
            master.sh("nft -f -", fence.render_fence(here, machines, ["left"]))
            master.sh("nft -f -", lifting)
            assert not refused(left)


def test_the_fence_stands_until_kubelet_has_ended_the_pod():
    phases = ("Pending", "Running", "Succeeded", "Failed")
    pods = [{"spec": {"nodeName": "left"}, "status": {"phase": phase}} for phase in phases]
    assert list(map(fence.read_fenced, pods)) == ["left", "left", None, None]


def test_the_ports_are_those_of_the_filer_and_the_name_node(tmp_path):
    config = make_configuration(tmp_path)
    ports = {
        container["name"]: [port["containerPort"] for port in container.get("ports", ())]
        for service in ("storage", "hadoop-name-node")
        for manifest in rendered(config, service)
        if manifest["kind"] in WORKLOADS
        for container in pod_template(manifest)["spec"]["containers"]
    }
    assert set(fence.FILER_PORTS) <= set(ports["filer"])
    assert list(fence.NAME_NODE_PORTS) == ports["name-node"] + ports["old-port"]
