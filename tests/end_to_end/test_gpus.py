"""The `drivers` service and its device plugin, with the real kubelet and containerd."""

import json

import pytest

from pai_management.machine_paths import CTR, NVIDIA_TOOLKIT
from tests.support.admin import eventually
from tests.support.services import states
from tests.support.stand_in_gpus import BUS_IDS, SERIALS, UUIDS, gpu_machine

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(900)]

LEFT, RIGHT = "gpu.pai/left", "gpu.pai/right"


@pytest.fixture(scope="module")
def gpus(admin, lab, tmp_path_factory):
    with gpu_machine(admin, lab, tmp_path_factory.mktemp("gpus")) as gpus:
        divide(gpus, left=SERIALS[0], right=BUS_IDS[1])
        yield gpus


def divide(gpus, **cards):
    gpus.set_agents(**cards)
    return gpus.admin.paictl("service", "start", "-n", "drivers").stdout


@pytest.fixture
def start_pod(gpus):
    """As a CUDA image does, each asks for every card through its environment."""

    def start(name, resource=None, count=1):
        container = {
            "name": "main",
            "image": "docker.io/paictl/python:bundled",
            "command": ["sleep", "infinity"],
            "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}],
            "resources": {"limits": {resource: count} if resource else {}},
        }
        spec = {"nodeName": gpus.machine.name, "terminationGracePeriodSeconds": 0}
        metadata = {"name": name, "labels": {"test": "gpus"}}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
        pod["spec"] = spec | {"containers": [container]}
        gpus.admin.kubectl("create", "-f", "-", stdin=json.dumps(pod))
        eventually(lambda: gpus.admin.get("pod", name)["status"]["phase"] == "Running")

    yield start
    gpus.admin.kubectl("delete", "pods", "-l", "test=gpus", "--grace-period=1")


def cards_in(gpus, pod):
    listing = gpus.admin.kubectl("exec", pod, "--", "nvidia-smi", "-L")
    return [index for index, uuid in enumerate(UUIDS) if uuid in listing]


def test_the_toolkit_is_brought_and_the_cards_are_published(gpus):
    assert gpus.run(f"ls {NVIDIA_TOOLKIT}").split() == ["nvidia-cdi-hook", "nvidia-ctk"]
    published = [(slot.uuid, slot.model, slot.agent, slot.healthy) for slot in gpus.slots]
    assert published == [
        (UUIDS[0], "Tesla T4", "left", True),
        (UUIDS[1], "Tesla T4", "right", True),
    ]
    [plugin] = gpus.admin.get("pods", "-n", "pai", "-l", "app=nvidia-device-plugin")["items"]
    assert plugin["spec"]["nodeName"] == gpus.machine.name
    assert states(gpus.admin)["drivers"] == "ready"


def test_a_pod_sees_only_what_it_was_given_whatever_its_environment_says(gpus, start_pod):
    start_pod("right", RIGHT)
    start_pod("none")
    assert cards_in(gpus, "right") == [1]
    look = ("--", "sh", "-c", "echo $NVIDIA_VISIBLE_DEVICES /dev/nvidia*")
    assert gpus.admin.kubectl("exec", "right", *look) == "void /dev/nvidia1 /dev/nvidiactl\n"
    assert gpus.admin.kubectl("exec", "none", *look) == "all /dev/nvidia*\n"
    eventually(lambda: [slot.pod for slot in gpus.slots] == [None, "default/right"])


def test_a_reload_of_systemd_is_never_asked_for_and_takes_no_card_away(gpus, start_pod):
    start_pod("left", LEFT)
    reloaded = "systemctl show --value -p UnitsLoadTimestampMonotonic"
    before = gpus.run(reloaded)
    said = gpus.admin.paictl("service", "start", "-n", "drivers").stdout
    assert "drivers is unchanged" in said
    assert "run nvidia-smi in a pod" in said
    assert gpus.run(reloaded) == before

    gpus.run("systemctl daemon-reload")
    assert gpus.run(reloaded) != before
    assert cards_in(gpus, "left") == [0]
    # systemd keeps a device that runc was told of, and that has its link.
    [status] = gpus.admin.get("pod", "left")["status"]["containerStatuses"]
    container = json.loads(gpus.run(f"{CTR} containers info {status['containerID'][13:]}"))
    nodes = {node["path"]: node for node in container["Spec"]["linux"]["devices"]}
    link = "/dev/char/{major}:{minor}".format(**nodes["/dev/nvidia0"])
    assert gpus.run(f"realpath {link}") == "/dev/nvidia0\n"


def test_the_same_card_under_two_names_is_refused_and_nothing_changes(gpus):
    gpus.set_agents(left="0", right=UUIDS[0].lower())
    refusal = gpus.admin.paictl("service", "start", "-n", "drivers", check=False)
    gpus.set_agents(left=SERIALS[0], right=BUS_IDS[1])
    assert refusal.returncode == 1
    assert "`left` and `right` are given the same card" in " ".join(refusal.stdout.split())
    assert [(slot.agent, slot.healthy) for slot in gpus.slots] == [("left", True), ("right", True)]


def test_a_lost_card_is_withdrawn_and_the_other_goes_on(gpus, start_pod):
    gpus.set_cards("lost", "fine")
    try:
        eventually(lambda: gpus.allocatable(LEFT) == 0)
        lost, fine = gpus.slots
        assert "Unable to determine the device handle" in lost.fault
        assert fine.healthy
        start_pod("right", RIGHT)
        assert cards_in(gpus, "right") == [1]
    finally:
        gpus.set_cards("fine", "fine")
    eventually(lambda: gpus.allocatable(LEFT) == 1)


def test_a_card_changes_agent_only_when_it_is_free(gpus, start_pod):
    start_pod("left", LEFT)
    start_pod("right", RIGHT)
    divide(gpus, left="0", heir="1")
    assert gpus.allocatable("gpu.pai/heir") == 0
    assert (cards_in(gpus, "left"), cards_in(gpus, "right")) == ([0], [1])

    gpus.admin.kubectl("delete", "pod", "right", "--grace-period=1")
    eventually(lambda: (gpus.allocatable("gpu.pai/heir"), gpus.allocatable(RIGHT)) == (1, 0))
    start_pod("heir", "gpu.pai/heir")
    assert cards_in(gpus, "heir") == [1]


def test_the_plugin_cannot_speak_for_another_machine(gpus, lab):
    script = f"""
from pai_platform.device_plugin.__main__ import *
url = "https://{{KUBERNETES_SERVICE_HOST}}:{{KUBERNETES_SERVICE_PORT}}".format(**os.environ)
Node(url, "{lab.machines[0].name}", SERVICE_ACCOUNT).publish([])"""
    plugin = ("exec", "-n", "pai", "daemonset/nvidia-device-plugin", "--")
    assert "HTTP Error 422" in gpus.admin.kubectl(*plugin, "python3", "-c", script)
    assert "pai/gpus" not in gpus.admin.get("node", lab.machines[0].name)["metadata"]["annotations"]


def test_a_machine_that_runs_nvidias_own_plugin_is_left_to_it(gpus):
    socket = "/var/lib/kubelet/device-plugins/nvidia-gpu.sock"
    gpus.run(f"systemd-run --unit=other-plugin --socket-property=ListenStream={socket} true")
    try:
        gpus.set_agents(left="0")
        refusal = gpus.admin.paictl("service", "start", "-n", "drivers", check=False)
        assert "Only paictl's device plugin" in refusal.stdout
        assert "keeps the device plugin that it has" in divide(gpus)
        eventually(lambda: not gpus.slots)
        assert "pai/device-plugin" not in gpus.node["metadata"]["labels"]
    finally:
        gpus.run(f"systemctl stop other-plugin.socket; rm -f {socket}")


def test_an_undivided_machine_goes_on_through_a_restart_of_kubelet(gpus, start_pod):
    divide(gpus)
    assert gpus.allocatable("nvidia.com/gpu") == 2
    start_pod("before", "nvidia.com/gpu")
    gpus.run("touch /tmp/restart; systemctl restart kubelet")
    # The old sockets and the node's old figures stay for a while after the restart.
    new_sockets = "find /var/lib/kubelet/device-plugins -name 'pai-*' -newer /tmp/restart"
    eventually(lambda: gpus.run(f"{new_sockets} || true").count("pai-") == 2)
    eventually(lambda: gpus.allocatable("nvidia.com/gpu") == 2)
    start_pod("after", "nvidia.com/gpu")
    assert sorted(cards_in(gpus, "before") + cards_in(gpus, "after")) == [0, 1]
