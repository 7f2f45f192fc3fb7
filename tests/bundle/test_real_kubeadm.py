"""paictl's kubeadm script with the bundle's kubeadm, on empty folders and with no network."""

import os
import shutil
import subprocess

import pytest

from pai_management.cluster import kubeadm
from pai_management.cluster.managed_files import KUBEADM_UNFINISHED
from pai_management.machine_paths import BIN, STATE
from tests.support.imagined_machines import facts, target


@pytest.fixture
def attempt(bundle, tmp_path):
    """Runs a script whose kubeadm fails for lack of containerd, and lists /var/lib/etcd."""
    if os.geteuid() != 0:
        pytest.skip("namespaces need root")
    [blob] = [file.blob for file in bundle.files if file.destination == f"{BIN}/kubeadm"]
    shutil.copy(blob.path, tmp_path / "kubeadm")
    (tmp_path / "kubeadm").chmod(0o700)

    def run(script, before):
        (tmp_path / "script").write_text(script)
        steps = f"""
            for folder in /run /var/lib /var/log /etc; do mount -n -t tmpfs tmpfs $folder; done
            mkdir -p {STATE}
            {before}
            PATH={tmp_path}:$PATH sh -eu {tmp_path}/script || ls /var/lib/etcd
        """
        isolate = ["unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc"]
        return subprocess.run([*isolate, "sh", "-ec", steps], capture_output=True, text=True)

    return run


def test_undoing_an_unfinished_try_spares_the_data_of_another_etcd(attempt):
    script = kubeadm.init_script(target(facts(1), etcd_data_path="/var/lib/our-etcd"))
    done = attempt(script, f"mkdir -p /var/lib/etcd/member; touch {KUBEADM_UNFINISHED}")
    assert "[ERROR" in done.stderr
    assert done.stdout == "member\n"


def test_etcd_may_have_a_disk_of_its_own(attempt):
    done = attempt(kubeadm.init_script(target(facts(1))), "mkdir -p /var/lib/etcd/lost+found")
    assert "[ERROR" in done.stderr
    assert "is not empty" not in done.stderr
