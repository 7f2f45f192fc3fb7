"""A cluster in use is backed up, loses its master, and is restored. The tests run in order."""

import json
from dataclasses import replace

import pytest

from pai_formats.backups.model import PARTS
from pai_management.cluster.facts import CLUSTER_CA
from tests.support.belongings import plant
from tests.support.faults import kill_at
from tests.support.job_texts import job_text, role
from tests.support.lab import reinstall, run_on
from tests.support.lab_clusters import Blueprint
from tests.support.lab_jobs import patiently
from tests.support.moments import Moment

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(3000)]

BLUEPRINT = Blueprint(3, hadoop=True)
INSIDE_KUBEADM = Moment("inside kubeadm", 0, written="/etc/kubernetes/manifests/*apiserver*")
FOLDERS = ("hdfs://~/", "")


@pytest.fixture(scope="module")
def belongings(admin):
    return plant(admin)


@pytest.fixture(scope="module")
def before(belongings):
    return belongings.read()


@pytest.fixture(scope="module")
def key(admin):
    """The secret key's file, and the public key."""
    file = admin.home / "backup.key"
    made = admin.run(*admin.program, "cluster", "backup", "keygen", "-o", file)
    return file, made.stdout.split()[0]


@pytest.fixture(scope="module")
def backup(admin, before, key):
    """The arguments that name it and its key."""
    file = admin.home / "backup.age"
    admin.kubectl("delete", "configmap", "earlier", "later", "--ignore-not-found")
    admin.kubectl("create", "configmap", "earlier")
    print(admin.paictl("cluster", "backup", "-o", file, "--encrypt-to", key[1]).stdout)
    return file, "--key", key[0]


def work_on(admin, name):
    """Runs a job, and writes a file to HDFS and one to the shared storage."""
    with patiently(admin.client) as client:
        client.submit(job_text(role("echo done"), name=name))
        for folder in FOLDERS:
            client.files.write(folder + name, name.encode() * 100_000)
        assert client.wait(name, timeout=600).state == "SUCCEEDED"
        for folder in FOLDERS:
            assert b"".join(client.files.read(folder + name)) == name.encode() * 100_000
    assert traces_of(admin, name) == 1 + len(FOLDERS)


def traces_of(admin, name):
    with patiently(admin.client) as client:
        names = [job.name for job in client.jobs(user="admin", limit=1000)]
        names += [entry.name for folder in FOLDERS for entry in client.files.ls(folder)]
    return names.count(name)


def config_maps(admin):
    return {each["metadata"]["name"] for each in admin.get("configmaps")["items"]}


def test_a_backup_of_a_running_cluster_holds_every_part(admin, backup):
    verified = admin.run(*admin.program, "cluster", "backup", "verify", *backup, "--json")

    found = json.loads(verified.stdout)
    assert found["parts"].keys() == PARTS.keys()
    assert "contents of HDFS's files" in found["left_out"][0]


def test_a_wiped_master_gets_back_every_user_job_record_and_file(
    admin, machines, belongings, before, backup
):
    master = machines[0]
    authority = run_on(master, f"cat {CLUSTER_CA}").stdout
    work_on(admin, "forgotten")
    admin.kubectl("create", "configmap", "later")
    reinstall(master)
    # The configuration folder is lost with it.
    heir = replace(admin, folder=admin.home / "restored-configuration")
    command = ("cluster", "restore", *backup, "--yes")

    foreseen = heir.paictl(*command, "--dry-run").stdout
    assert "would restore users, jobs and experiments" in foreseen
    assert not heir.folder.exists()
    run_on(master, f"! test -e /etc/paictl && ! test -e {admin.config.services.data_path}")
    kill_at(INSIDE_KUBEADM, heir, machines, *command)
    print(heir.paictl(*command).stdout)

    assert belongings.read() == before
    assert run_on(master, f"cat {CLUSTER_CA}").stdout == authority
    assert config_maps(heir) & {"earlier", "later"} == {"earlier"}
    assert traces_of(heir, "forgotten") == 0
    work_on(heir, "after-the-restore")
    assert belongings.read() == before
    assert "Nothing needed to change" in heir.paictl("cluster", "k8s-bootup").stdout
    heir.paictl("service", "status")


def test_only_the_data_goes_back_on_a_running_cluster(admin, machines, belongings, before, backup):
    work_on(admin, "regretted")
    admin.kubectl("create", "configmap", "later")

    print(said := admin.paictl("cluster", "restore", *backup, "--only-data", "--yes").stdout)

    assert belongings.read() == before
    assert traces_of(admin, "regretted") == 0
    assert "later" in config_maps(admin)
    [aside] = [word for word in said.split() if "/postgresql/.before-restore-" in word]
    run_on(machines[0], f"test -s {aside}/data/PG_VERSION")
    work_on(admin, "after-the-second")
