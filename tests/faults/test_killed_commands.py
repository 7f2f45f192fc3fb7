"""paictl is killed at 20 moments, and each time the same command finishes the work.

The moments are drawn from the lists below, which follow each command's course. PAICTL_TEST_SEED
draws others. A round starts from the cluster that the last one left, if that will do.
"""

import shutil
from itertools import chain, zip_longest

import pytest
import yaml

from tests.support.faults import draw, kill_at
from tests.support.lab_clusters import Blueprint
from tests.support.moments import Moment
from tests.support.sound_clusters import assert_changes_nothing, assert_cluster_works

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(2400)]

BLUEPRINT = Blueprint(2, services=None, keys={"master-takes-jobs": True})
MASTER, WORKER = 0, 1
OLD, NEW = "1.33", "1.34"

BOOTUP = ("cluster", "k8s-bootup")
UPGRADE = ("cluster", "upgrade", "--to", NEW, "--yes")


def delivery(machine):
    """These come only to a machine that has kept nothing of the bundle."""
    return [
        Moment("with only the membership written", machine, after="writing .*membership"),
        Moment("while kubelet is sent", machine, sending="receiving kubelet"),
        Moment("while kubeadm is unpacked", machine, written="/opt/paictl/bin/.kubeadm.[0-9]*"),
        Moment("with a unit written but not loaded", machine, after="writing .*containerd.service"),
        Moment("with containerd started", machine, after="start paictl-containerd"),
        Moment("while an image is sent", machine, sending="receiving .*kube-proxy"),
    ]


def preparation(machine):
    snapshots = "/var/lib/paictl/containerd/*.overlayfs/snapshots/*"
    return [
        Moment("while images are unpacked", machine, written=snapshots),
        Moment("with half the network's files", machine, after="writing .*network.env"),
        Moment("with kubelet enabled", machine, after="start kubelet"),
    ]


INIT = [
    Moment("while init makes certificates", MASTER, written="/etc/kubernetes/pki/ca.crt"),
    Moment("while init writes credentials", MASTER, written="/etc/kubernetes/kubelet.conf"),
    Moment("while init writes manifests", MASTER, written="/etc/kubernetes/manifests/etcd.yaml"),
    Moment("while init starts kubelet", MASTER, written="/var/lib/kubelet/pki/*client-2*"),
    Moment("while etcd starts", MASTER, written="/var/lib/etcd/member/wal"),
    Moment("while the API server starts", MASTER, written="/var/log/pods/*apiserver*/*/*.log"),
]
JOIN = [
    Moment("with a token made", MASTER, after="join token"),
    Moment("while join starts kubelet", WORKER, written="/var/lib/kubelet/config.yaml"),
    Moment("with kubelet's certificate issued", WORKER, written="/var/lib/kubelet/pki/*client-2*"),
    Moment("with the token still valid", WORKER, after="join the cluster"),
]
COMPLETION = [
    Moment("with the nodes labelled", MASTER, after="^label "),
    Moment("with the DNS half installed", MASTER, after="CoreDNS's manifest"),
    Moment("with the DNS installed", MASTER, after="install the cluster's DNS"),
    Moment("while the proof runs", WORKER, written="/var/log/pods/*proof*"),
    Moment("with the proof unrecorded", MASTER, after="testing the pod network"),
]
IN_BOOTUP = [
    *(Moment(f"with machine {n} read", n, after="reading its facts") for n in (MASTER, WORKER)),
    *delivery(MASTER),
    *preparation(MASTER),
    *INIT,
    Moment("with init finished", MASTER, after="kubeadm init"),
    *JOIN,
    *COMPLETION,
]
IN_ADD = [
    Moment("with the machine read", WORKER, after="reading its facts"),
    Moment("with the master's peers rewritten", MASTER, after="writing .*peers"),
    *delivery(WORKER),
    *preparation(WORKER),
    *JOIN,
    *COMPLETION,
]
IN_UPGRADE = [
    Moment("with the machines read", WORKER, after="reading its facts"),
    Moment("while the new kubeadm is sent", MASTER, sending="receiving kubeadm"),
    Moment("with the upgrade noted", MASTER, after="an upgrade has begun"),
    *(
        Moment(f"while {name} is replaced", MASTER, written=f"/etc/kubernetes/manifests/*{name}*")
        for name in ("apiserver", "controller-manager", "scheduler")
    ),
    Moment("while the master's kubelet is sent", MASTER, sending="receiving kubelet"),
    Moment("with the master's kubelet restarted", MASTER, after="restart kubelet"),
    Moment("with kubeadm through on the worker", WORKER, after="kubeadm upgrade node"),
    Moment("with the worker's kubelet restarted", WORKER, after="restart kubelet"),
    Moment("with the last machine upgraded", WORKER, after="writing .*membership"),
    Moment("while the proof runs", WORKER, written="/var/log/pods/*proof*"),
]


class Bench:
    """Two machines, and the version of the sound cluster on them, if there is one."""

    def __init__(self, admin, machines, first_folder):
        self.admin, self.machines = admin, machines
        self._first_folder = shutil.copytree(admin.folder, first_folder)
        self._version = None

    def clear(self, next_version, *, erase_bundle=False):
        self._version = None
        shutil.rmtree(self.admin.folder)
        shutil.copytree(self._first_folder, self.admin.folder)
        file = self.admin.folder / "kubernetes-configuration.yaml"
        settings = yaml.safe_load(file.read_text())
        settings["kubernetes"]["kubernetes-version"] = next_version
        file.write_text(yaml.safe_dump(settings))
        self.admin.paictl("cluster", "k8s-clean", "--yes", *["-f"] * erase_bundle)

    def use_cluster(self, version):
        if self._version != version:
            self.clear(version)
            self.admin.paictl(*BOOTUP)
        self._version = None

    def kill_and_finish(self, moment, command, version):
        print("Killed while:", kill_at(moment, self.admin, self.machines, *command))
        print(self.admin.paictl(*command).stdout)
        assert_cluster_works(self.admin, self.machines, version)
        assert_changes_nothing(self.admin, self.machines, *command)
        self._version = version


@pytest.fixture(scope="module")
def bench(configured, machines, tmp_path_factory):
    return Bench(configured, machines, tmp_path_factory.mktemp("first") / "folder")


def boot_up(bench, moment):
    version = OLD if moment in BEFORE_AN_UPGRADE else NEW
    bench.clear(version, erase_bundle=moment in delivery(MASTER))
    bench.kill_and_finish(moment, BOOTUP, version)


def upgrade(bench, moment):
    bench.use_cluster(OLD)
    bench.admin.kubectl("create", "configmap", "from-before")
    bench.kill_and_finish(moment, UPGRADE, NEW)
    bench.admin.kubectl("delete", "configmap", "from-before")


def add(bench, moment):
    address = bench.machines[WORKER].address
    bench.use_cluster(NEW)
    bench.admin.paictl("machine", "remove", address, "--yes")
    bench.kill_and_finish(moment, ("machine", "add", address), NEW)
    assert [machine.address for machine in bench.admin.config.machines].count(address) == 1


BOOTUPS = [(boot_up, moment) for moment in draw(IN_BOOTUP, 9)]
UPGRADES = [(upgrade, moment) for moment in draw(IN_UPGRADE, 4)]
ADDS = [(add, moment) for moment in draw(IN_ADD, 7)]
BEFORE_AN_UPGRADE = [moment for _, moment in BOOTUPS[: len(UPGRADES)]]
ROUNDS = [*filter(None, chain(*zip_longest(BOOTUPS, UPGRADES))), *ADDS]


@pytest.mark.parametrize(("play", "moment"), ROUNDS, ids=lambda it: getattr(it, "name", None))
def test_the_same_command_finishes_after_a_kill(bench, play, moment):
    play(bench, moment)
