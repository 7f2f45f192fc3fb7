"""The part of the fault suite that CI runs: one fault of each kind, on one small cluster."""

import pytest

from tests.support.admin import eventually
from tests.support.faults import cut_link, kill_at, stopped_at
from tests.support.lab_clusters import Blueprint
from tests.support.moments import Moment
from tests.support.outages import power_cut
from tests.support.planted_faults import FAULTS, QUICK, Patient
from tests.support.sound_clusters import assert_changes_nothing, assert_cluster_works

pytestmark = [pytest.mark.lab, pytest.mark.timeout(900)]

BLUEPRINT = Blueprint(2, services=None, keys={"master-takes-jobs": True})
BOOTUP = ("cluster", "k8s-bootup")
UPLOAD = Moment("while kubelet is sent", 1, sending="receiving kubelet")
JOIN = Moment("while join starts kubelet", 1, written="/var/lib/kubelet/config.yaml")


@pytest.fixture(scope="module")
def admin(configured, machines):
    """The cluster comes up at the third try: first a link is cut, and then paictl is killed."""
    with (
        stopped_at(UPLOAD, configured, machines, *BOOTUP) as run,
        cut_link(machines[1], silently=False),
    ):
        status, said = run.go_on()
    assert status == 1
    assert "Lost the connection while " in said
    kill_at(JOIN, configured, machines, *BOOTUP)
    configured.paictl(*BOOTUP)
    return configured


def test_boot_up_finishes_after_a_cut_link_and_a_kill(admin, machines):
    assert_cluster_works(admin, machines)
    assert "Nothing needed to change" in assert_changes_nothing(admin, machines, *BOOTUP)


@pytest.mark.parametrize("name", QUICK)
def test_doctor_names_the_cause_and_mends_it(admin, machines, name):
    patient = Patient(admin, machines)
    patient.await_health()
    FAULTS[name].prove(patient)


def test_a_worker_is_removed_and_added_again(admin, machines):
    master, worker = machines
    admin.paictl("machine", "remove", worker.address, "--yes")
    assert admin.kubectl("get", "nodes", "-o", "name").split() == [f"node/{master.name}"]
    admin.paictl("machine", "add", worker.address)
    assert_cluster_works(admin, machines)


def test_the_cluster_comes_back_from_a_power_cut_with_no_command(admin, machines):
    power_cut(machines)
    eventually(lambda: admin.paictl("doctor", check=False).returncode == 0, 300)
    assert_cluster_works(admin, machines)
