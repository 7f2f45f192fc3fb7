"""A cluster in use gets a newer Kubernetes, and then a newer paictl. The tests run in order."""

import json
import re
import subprocess
from dataclasses import replace

import pytest

from pai_formats.backups.reading import Archive
from pai_management.cluster.membership import MEMBERSHIP_FILE
from tests.support.admin import eventually
from tests.support.belongings import plant
from tests.support.faults import kill_at
from tests.support.job_texts import role
from tests.support.lab import run_on
from tests.support.lab_clusters import Blueprint
from tests.support.lab_jobs import WAIT_FOR_GO, await_service, pods_of, say_go
from tests.support.moments import Moment
from tests.support.next_release import NEW_COLUMN, NEXT_VERSION, make_next_release
from tests.support.services import editing

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(3000)]

BLUEPRINT = Blueprint(
    2, hadoop=True, keys={"kubernetes-version": "1.33", "master-takes-jobs": True}
)
# Unlike the host names, which kubeadm would otherwise take.
MASTER, WORKER = "rack-0", "rack-1"
NEW = "1.34.3"
UPGRADE = ("cluster", "upgrade", "--to", "1.34", "--yes")
WAIT_SECONDS = 60
INSIDE_KUBEADM = Moment("inside kubeadm", 0, written="/etc/kubernetes/manifests/*apiserver*")
KEEP_WRITING = "until [ -e /tmp/go ]; do date >>$PAI_HOME/diary || exit 1; sleep 1; done"


@pytest.fixture(scope="module")
def configured(configured):
    with editing(configured.folder / "cluster-configuration.yaml") as file:
        for machine, name in zip(file["machine-list"], (MASTER, WORKER), strict=True):
            machine["nodename"] = name
    return configured


@pytest.fixture(scope="module")
def belongings(admin):
    return plant(admin)


def nodes(admin):
    return {node["metadata"]["name"]: node for node in admin.get("nodes")["items"]}


def kubelets(admin):
    found = {name: n["status"]["nodeInfo"]["kubeletVersion"] for name, n in nodes(admin).items()}
    return {name: re.search(r"\d+\.\d+\.\d+", version)[0] for name, version in found.items()}


def image_tags(admin):
    pods = admin.get("pods", "-n", "kube-system")["items"]
    images = (pod["spec"]["containers"][0]["image"] for pod in pods)
    return {image.rpartition(":")[2] for image in images if "/kube-" in image}


def mounts(admin):
    pods = admin.get("pods", "-n", "pai", "-l", "app=storage-mount")["items"]
    return {pod["spec"]["nodeName"]: pod["metadata"]["uid"] for pod in pods}


def job_columns(admin):
    query = "SELECT column_name FROM information_schema.columns WHERE table_name = 'jobs'"
    psql = ("psql", "--username=pai", "--no-align", "--tuples-only", "--command", query)
    return admin.kubectl("exec", "-n", "pai", "postgresql-0", "--", *psql).split()


def upgrade_and_let_end(admin, command, researcher, job):
    """Ends the job once the upgrade says that it is waiting for it. Returns all that it said."""
    lines = []
    with subprocess.Popen(
        [*admin.program, *map(str, command), "-p", admin.folder],
        env=admin.environment | {"PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        for line in process.stdout:
            print(line, end="")
            lines.append(line)
            if line.startswith("Waiting up to") and f"~{job}" in line:
                say_go(admin, pods_of(admin, researcher, job))
    assert process.returncode == 0
    return "".join(lines)


def test_an_upgrade_keeps_what_users_have_and_gives_jobs_time(
    admin, machines, belongings, researcher, tmp_path
):
    before, bundle = belongings.read(), tmp_path / "new.bundle"
    admin.paictl("bundle", "build", "--kubernetes", "1.34", "-o", bundle)
    command = (*UPGRADE, "--bundle", bundle, "--wait", WAIT_SECONDS)
    lock_file = (admin.folder / "bundle-lock.json").read_text()
    assert "would run kubeadm upgrade apply" in admin.paictl(*command, "--dry-run").stdout
    assert (admin.folder / "bundle-lock.json").read_text() == lock_file

    for job in ("brief", "endless"):
        researcher.running(researcher.submit(job, role(WAIT_FOR_GO)))
    admin.kubectl("cordon", WORKER)

    kill_at(INSIDE_KUBEADM, admin, machines, *command)
    refused = admin.paictl("cluster", "k8s-bootup", check=False)
    assert refused.returncode == 1
    assert f"Finish it first: paictl cluster upgrade --to {NEW}" in refused.stdout
    said = upgrade_and_let_end(admin, command, researcher, "brief")
    bundle.unlink()

    assert kubelets(admin) == {MASTER: NEW, WORKER: NEW}
    eventually(lambda: image_tags(admin) == {f"v{NEW}"})
    assert belongings.read() == before

    brief = researcher.ended("brief")
    assert (brief.state, brief.attempt) == ("SUCCEEDED", 0)
    assert f"Moving {researcher.name}~endless." in said
    closed = {name for name, node in nodes(admin).items() if node["spec"].get("unschedulable")}
    assert closed == {WORKER}
    admin.kubectl("uncordon", WORKER)
    # It has no retries, so it would have failed had the move counted.
    assert researcher.running("endless").attempt > 0

    (backup,) = (admin.folder / "backups").iterdir()
    Archive(backup).verify()
    assert admin.config.kubernetes.bundle.kubernetes_version == "1.34"
    (locked,) = json.loads((admin.folder / "bundle-lock.json").read_text())["bundles"].values()
    members = [json.loads(run_on(machine, f"cat {MEMBERSHIP_FILE}").stdout) for machine in machines]
    assert {locked["kubernetes"], *(member["kubernetes_version"] for member in members)} == {NEW}
    assert "already runs" in admin.paictl(*UPGRADE).stdout
    assert "Nothing needed to change" in admin.paictl("cluster", "k8s-bootup").stdout


def test_a_new_paictl_migrates_and_rolls_the_services_under_a_running_job(
    admin, belongings, researcher, tmp_path
):
    newer = replace(admin, program=make_next_release(tmp_path))
    before = belongings.read()
    (task,) = researcher.running(researcher.submit("job", role(KEEP_WRITING))).tasks
    old_mounts, old_scheduler = mounts(admin), await_service(admin, "scheduler")
    assert NEW_COLUMN not in job_columns(admin)

    print(said := newer.paictl("cluster", "apply", "--yes").stdout)

    assert NEW_COLUMN in job_columns(admin)
    assert await_service(admin, "scheduler")["spec"] != old_scheduler["spec"]
    assert mounts(admin).items() & old_mounts.items() == {(task.machine, old_mounts[task.machine])}
    assert f"storage-mount stays as it is on {task.machine}" in said
    say_go(admin, pods_of(admin, researcher))
    ended = researcher.ended("job")
    assert (ended.state, ended.attempt) == ("SUCCEEDED", 0)
    assert belongings.read() == before

    newer.paictl("service", "refresh", "-n", "storage")
    assert not mounts(admin).items() & old_mounts.items()
    for command in (("cluster", "k8s-bootup"), ("service", "start"), ("service", "stop")):
        refused = admin.paictl(*command, check=False)
        assert refused.returncode == 1
        assert f"paictl {NEXT_VERSION} manages this cluster" in refused.stdout
