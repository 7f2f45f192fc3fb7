"""The SSH link fails in the middle of k8s-bootup. The machine is not told, and works on."""

import pytest

from tests.support.faults import cut_link, stopped_at
from tests.support.lab_clusters import Blueprint
from tests.support.moments import Moment
from tests.support.sound_clusters import assert_changes_nothing, assert_cluster_works

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1800)]

BLUEPRINT = Blueprint(2, services=None)
BOOTUP = ("cluster", "k8s-bootup")

UPLOAD = Moment("in an upload to the worker", 1, sending="receiving kubelet")
# The master holds the lock, too.
INIT = Moment("in kubeadm init", 0, written="/etc/kubernetes/manifests/etcd.yaml")
PROOF = Moment("in the proof", 0, written="/var/log/pods/*proof*")


@pytest.mark.parametrize(
    ("moment", "how"), [(UPLOAD, "silent"), (INIT, "reset"), (PROOF, "silent")], ids=str
)
def test_a_cut_link_is_named_and_the_next_run_finishes(configured, machines, moment, how):
    admin, machine = configured, machines[moment.machine]
    admin.paictl("cluster", "k8s-clean", "--yes", *["-f"] * (moment == UPLOAD))

    with (
        stopped_at(moment, admin, machines, *BOOTUP) as run,
        cut_link(machine, silently=how == "silent"),
    ):
        status, said = run.go_on()
    errors = said[said.index("error: ") :]
    print(errors)
    assert status == 1
    assert errors.startswith(f"error: {machine.address}: ")
    assert "Lost the connection while " in errors
    assert "run the command again" in errors
    assert "Traceback" not in said

    assert "runs on 2 machines" in admin.paictl(*BOOTUP).stdout
    assert_cluster_works(admin, machines)
    assert "Nothing needed to change" in assert_changes_nothing(admin, machines, *BOOTUP)
