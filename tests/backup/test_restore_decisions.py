"""What a restore refuses, and which machines it spares. tests/faults has the real one."""

import hashlib
import subprocess
from dataclasses import replace
from ipaddress import IPv4Network

import pytest
from click.testing import CliRunner

from pai_formats.backups.reading import Archive
from pai_formats.backups.streams import tar
from pai_formats.problems import PaiError, Problem
from pai_management.backup import foresight, open_backup
from pai_management.backup.shell import script
from pai_management.cli.cluster import cluster
from pai_management.cluster.facts import CLUSTER_CA, KUBELET_KUBECONFIG
from pai_management.cluster.preflight import findings
from pai_management.cluster.preflight.findings import Caution
from pai_management.cluster.target import assign_pod_subnets
from pai_management.config import BundleSettings
from tests.support import imagined_machines as imagined
from tests.support.archives import members_of, membership, write_archive

CONFIGURATION = {
    "configuration/cluster-configuration.yaml": b"machine-list: []\n",
    "configuration/services/own/blob": b"\xff\x00",
}


@pytest.fixture
def backup(tmp_path):
    return open_backup(Archive(write_archive(tmp_path / "backup", CONFIGURATION)))


def joined(number, authority=b"pki/ca.crt", **changes):
    return imagined.facts(
        number,
        paths=frozenset({"/run/systemd/system", KUBELET_KUBECONFIG}),
        file_digests={CLUSTER_CA: hashlib.sha256(authority).hexdigest()},
        membership=membership(number, **changes),
    )


@pytest.mark.parametrize(
    ("worker", "stays"),
    [
        (joined(2), True),
        (imagined.facts(2), False),
        (joined(2, authority=b"a later cluster's"), False),
        (joined(2, kubernetes_version="1.35.0"), False),
        (joined(2, pod_subnet="10.244.3.0/24"), False),
    ],
    ids=["as it was", "wiped", "another authority", "upgraded since", "another subnet"],
)
def test_a_worker_stays_only_if_the_backups_control_plane_can_take_it(backup, worker, stays):
    survey = imagined.survey(joined(1), worker)

    staying = foresight.survivors(backup, survey)

    assert staying == [imagined.machine(2)] * stays
    assert list(findings(foresight.once_emptied(backup, survey, staying))) == []


def test_a_machine_of_another_cluster_is_refused(backup):
    survey = imagined.survey(imagined.facts(1), joined(2, b"other", masters=("203.0.113.9",)))

    [problem] = findings(foresight.once_emptied(backup, survey, []))

    assert "belongs to the cluster whose master is 203.0.113.9" in problem.cause


def test_wiped_machines_get_their_subnets_back(backup):
    survey = foresight.with_restored_nodes(backup, imagined.survey(*map(imagined.facts, (1, 2))))

    subnets = assign_pod_subnets(survey)

    assert [str(subnets[imagined.machine(n)]) for n in (1, 2)] == ["10.244.1.0/24", "10.244.2.0/24"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"pod_range": IPv4Network("10.9.0.0/16")}, "pod-ip-range is 10.244.0.0/16"),
        ({"bundle": BundleSettings(kubernetes_version="1.33")}, "of Kubernetes 1.34.3"),
        ({"machines": [imagined.machine(1, address="203.0.113.7")]}, "which is no master here"),
    ],
)
def test_a_folder_that_does_not_fit_is_refused(backup, settings, cause):
    config = imagined.survey(imagined.facts(1), **settings).config

    [problem] = foresight.check_configuration(backup, config)

    assert cause in problem.cause


def test_a_dead_worker_can_be_skipped_and_a_dead_master_cannot():
    down = {imagined.machine(n): (Problem("It is silent.", "Start it."),) for n in (1, 2)}
    survey = replace(imagined.survey(imagined.facts(1)), unreachable=down)

    assert list(map(type, foresight.check_absences(survey, True))) == [Problem, Caution]
    assert list(map(type, foresight.check_absences(survey, False))) == [Problem, Problem]


def test_a_newer_paictls_backup_is_refused(tmp_path):
    with pytest.raises(PaiError, match=r"paictl 99\.0, a newer one"):
        open_backup(Archive(write_archive(tmp_path / "backup", paictl_version="99.0")))


def test_the_configuration_is_written_privately_and_over_nothing(backup, tmp_path):
    folder = tmp_path / "new"
    backup.write_configuration(folder)
    blob = folder / "services/own/blob"
    assert (blob.read_bytes(), blob.stat().st_mode & 0o777) == (b"\xff\x00", 0o600)

    blob.write_text("the admin's")
    with pytest.raises(PaiError, match="would overwrite"):
        backup.write_configuration(folder)
    assert blob.read_text() == "the admin's"


def test_a_damaged_archive_ends_the_command_before_it_writes_or_connects(backup, tmp_path):
    file = backup.archive.path
    file.write_bytes(file.read_bytes()[:-5])

    done = CliRunner().invoke(cluster, ["restore", str(file), "-p", str(tmp_path / "new"), "-y"])

    assert isinstance(done.exception, PaiError) and "damaged" in str(done.exception)
    assert not (tmp_path / "new").exists()


def run_script(name, stdin=b"", **values):
    return subprocess.run(["sh", "-euc", script(name, **values)], input=stdin, capture_output=True)


def test_the_swap_sets_the_old_index_aside_and_leaves_the_contents(tmp_path):
    folder = tmp_path / "a disk" / "storage"
    for name in ("index", "contents"):
        (folder / name).mkdir(parents=True)
        (folder / name / "file").write_text("present")
    stream = b"".join(tar(members_of({"storage/index/file": b"restored"})))
    places = {"data_path": folder.parent, "staged": ".staged", "aside": ".aside"}
    places["lock"] = tmp_path / "lock"

    for kibibytes, stdin in ((2**50, stream), (1, stream[:520])):
        failed = run_script("unpack-data.sh", stdin, folder=folder, kibibytes=kibibytes, **places)
        assert failed.returncode and not (folder / ".staged").exists()
    run_script("unpack-data.sh", stream, folder=folder, kibibytes=1, **places).check_returncode()
    swapped = run_script("swap-data.sh", services="storage", containerd_unit="no-such", **places)

    assert swapped.stdout.decode() == f"{folder}/.aside\n"
    assert {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("file")} == {
        "index/file": "restored",
        "contents/file": "present",
        ".aside/index/file": "present",
    }
