"""A disk fills up during k8s-bootup, on a machine or on the admin's computer."""

import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from pai_management.local_files import cache_folder
from tests.support.admin import Admin
from tests.support.faults import small_disk
from tests.support.lab_clusters import Blueprint
from tests.support.sound_clusters import assert_changes_nothing, assert_cluster_works

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1800)]

BLUEPRINT = Blueprint(2, services=None)
BOOTUP = ("cluster", "k8s-bootup")


@dataclass(frozen=True)
class AdminWithCache(Admin):
    cache: Path = Path()

    @property
    def environment(self):
        return super().environment | {"PAICTL_CACHE": str(self.cache)}


def fails_and_then_finishes(admin, machines, make_room):
    """Returns the errors of the run that failed."""
    failed = admin.paictl(*BOOTUP, check=False)
    assert failed.returncode == 1, failed.stdout
    assert "Traceback" not in failed.stdout
    errors = failed.stdout[failed.stdout.index("error: ") :]
    print(errors)
    assert "fix: Make room" in errors

    make_room()
    assert "runs on 2 machines" in admin.paictl(*BOOTUP).stdout
    assert_cluster_works(admin, machines)
    assert "Nothing needed to change" in assert_changes_nothing(admin, machines, *BOOTUP)
    return errors


def fill(folder):
    with suppress(OSError), (folder / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    return (folder / "filler").unlink


def test_a_machine_s_disk_for_programs_and_for_etcd(configured, machines):
    master, worker = machines
    configured.paictl("cluster", "k8s-clean", "-f", "--yes")
    with (
        small_disk("/var/lib/etcd", 16, master) as enlarge_master_s,
        small_disk("/opt/paictl", 100, worker) as enlarge_worker_s,
    ):
        errors = fails_and_then_finishes(
            configured, machines, lambda: (enlarge_master_s(), enlarge_worker_s())
        )
        configured.paictl("cluster", "k8s-clean", "--yes")
    of_master, of_worker = re.split(r"(?m)^error: ", errors)[1:]
    assert of_master.startswith(master.address)
    assert "at /var/lib/etcd" in of_master
    assert of_worker.startswith(worker.address)
    assert "at /opt/paictl" in of_worker


def test_the_admin_s_disk_for_the_cache(configured, machines, tmp_path):
    configured.paictl("cluster", "k8s-clean", "-f", "--yes")
    configured.paictl("bundle", "build")
    with small_disk(tmp_path, 32) as enlarge:
        link_the_cache_but_for_compressed_copies(tmp_path)
        admin = AdminWithCache(configured.folder, configured.home, cache=tmp_path)
        errors = fails_and_then_finishes(admin, machines, enlarge)
    assert errors.startswith(f"error: {tmp_path}/")
    assert "A disk of this computer is full." in errors


def test_the_admin_s_disk_for_the_configuration(configured, machines, tmp_path):
    configured.paictl("cluster", "k8s-clean", "--yes")
    with small_disk(tmp_path, 1):
        admin = replace(configured, folder=shutil.copytree(configured.folder, tmp_path / "folder"))
        errors = fails_and_then_finishes(admin, machines, make_room=fill(tmp_path))
    assert errors.startswith(f"error: {admin.folder}/")
    assert "A disk of this computer is full." in errors


def link_the_cache_but_for_compressed_copies(copy):
    """Building a bundle anew would take minutes."""
    for folder in cache_folder().glob("**/blobs"):
        store = copy / folder.parent.relative_to(cache_folder())
        for name in ("blobs", "notes"):
            (store / name).mkdir(parents=True)
            for file in (folder.parent / name).iterdir():
                if not file.suffix:
                    (store / name / file.name).symlink_to(file)
