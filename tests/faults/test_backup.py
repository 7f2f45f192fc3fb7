"""A cluster in use is backed up, loses its master, and is restored. The tests run in order."""

import json
from dataclasses import replace

import httpx
import pytest

from pai_formats.backups.model import PARTS
from pai_management.cluster.facts import CLUSTER_CA
from pai_management.lab.model import SSH_KEY, USER
from tests.support.admin import eventually
from tests.support.belongings import plant
from tests.support.faults import kill_at
from tests.support.job_texts import job_text, role
from tests.support.lab import reinstall, run_on
from tests.support.lab_clusters import Blueprint
from tests.support.lab_jobs import WAIT_FOR_GO, patiently, pods_of, say_go
from tests.support.moments import Moment
from tests.support.services import editing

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


def result_of_schedule(admin):
    return admin.get("configmap", "-n", "pai", "backup-result")["data"]


def metric(admin, name):
    with admin.client() as client:
        headers = {"Authorization": f"Bearer {client.login('admin', admin.password)}"}
    url = f"http://{admin.config.platform_master.address}/prometheus/api/v1/query"
    answer = httpx.get(url, params={"query": name}, headers=headers, trust_env=False, timeout=60)
    return [float(each["value"][1]) for each in answer.raise_for_status().json()["data"]["result"]]


@pytest.fixture
def schedule(admin, machines, key):
    """Sets the section `backup`, given a folder on the last worker."""
    keeper, file = machines[-1], admin.folder / "services-configuration.yaml"
    ssh = {
        "host": keeper.address,
        "username": USER,
        "key-file": str(SSH_KEY),
        "host-key": run_on(keeper, "cat /etc/ssh/ssh_host_ed25519_key.pub").stdout,
    }

    def set_up(folder):
        with editing(file) as sections:
            sections["backup"] = {"encrypt-to": key[1], "ssh": ssh | {"folder": folder}}
        admin.paictl("service", "start", "-n", "backup")

    usual = file.read_text()
    yield set_up
    file.write_text(usual)
    admin.paictl("service", "delete", "-n", "backup", "--yes")


def test_a_failing_schedule_is_reported_and_a_mended_ones_backup_is_restored_under_a_job(
    admin, machines, belongings, before, key, schedule, researcher
):
    schedule("/root/closed")
    eventually(lambda: result_of_schedule(admin).get("ok") == "false", 300)
    findings = json.loads(admin.paictl("doctor", "--json", check=False).stdout)["findings"]
    assert [each["code"] for each in findings] == ["backup-failed"]
    assert "Permission denied" in findings[0]["detail"]
    eventually(lambda: metric(admin, "pai_backup_passed") == [0], 300)

    researcher.running(researcher.submit("job", role(WAIT_FOR_GO)))
    schedule("backups")
    eventually(lambda: result_of_schedule(admin)["ok"] == "true", 600)
    eventually(lambda: metric(admin, "pai_backup_passed") == [1], 300)
    [archive] = (machines[-1].folder / f"root/home/{USER}/backups").iterdir()
    heir = replace(admin, folder=admin.home / "scheduled-configuration")

    print(heir.paictl("cluster", "restore", archive, "--key", key[0], "--yes").stdout)

    assert belongings.read() == before
    say_go(heir, pods_of(heir, researcher))
    ended = researcher.ended("job")
    assert (ended.state, ended.attempt) == ("SUCCEEDED", 0)
