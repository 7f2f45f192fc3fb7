"""Homes, data sets and named storages in real tasks, and what a job is told when they fail."""

import pytest
import yaml

from pai_management import lab as library
from pai_management.machine_paths import STORAGE_RUN
from pai_management.progress import Progress
from tests.support.admin import eventually
from tests.support.job_texts import role
from tests.support.lab import run_on
from tests.support.lab_jobs import (  # noqa: F401
    WAIT_FOR_GO,
    _logged_in,
    pods_of,
    researcher,
    researchers,
    say_go,
)
from tests.support.services import copy_of, states

pytestmark = [pytest.mark.lab, pytest.mark.long]

WRITE = "cd $PAI_HOME; head -c 20M /dev/urandom >model; sha256sum model >sum"
CHECK = "cd $PAI_HOME; sha256sum --check sum"
ON_EACH_WORKER = {"instances": 2, "memory": 2100}


@pytest.fixture
def ada(researcher):  # noqa: F811
    return researcher


@pytest.fixture
def disturbed(admin):
    yield admin
    admin.paictl("service", "start", "-n", "storage", "rest-server")


def succeeds(user, name, *commands, extras=None, **size):
    more = {"extras": extras} if extras else {}
    status = user.ended(user.submit(name, role(*commands, **size), **more))
    assert status.succeeded, (status.reason, user.log(name))
    return status


def paused_job(admin, user, *commands):
    """Its machine's name, and a function that lets it go on and returns how it ended."""
    job = user.submit("paused", role(WAIT_FOR_GO, *commands))
    (task,) = user.running(job).tasks

    def go_on():
        say_go(admin, pods_of(admin, user, job))
        return user.ended(job)

    return task.machine, go_on


def mounts_on(lab):
    find = f"grep -e seaweedfs -e {STORAGE_RUN}/ /proc/mounts || true"
    return "".join(run_on(machine, find).stdout for machine in lab.machines)


def configured(admin, folder, **sections):
    changed = copy_of(admin, folder)
    file = changed.folder / "services-configuration.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | sections))
    return changed


def test_files_are_on_every_machine_and_a_home_only_for_its_user(ada, researchers):  # noqa: F811
    data_set = f"{ada.name}/words"
    publish = f"mkdir /datasets/{data_set}; cp model sum /datasets/{data_set}"
    as_another_user = "python3 -c \"import os; os.setuid(1234); open('note', 'w').write('x')\""
    succeeds(ada, "write", WRITE, publish, as_another_user, 'test "$(stat -c %u .)" = $PAI_UID')
    read = succeeds(ada, "read", CHECK, **ON_EACH_WORKER)
    assert len({task.machine for task in read.tasks}) == 2

    bob = researchers()
    succeeds(
        bob,
        "look",
        'test "$(id -u) $(ls /home) $(ls -A $PAI_HOME)" = "0 $PAI_USER_NAME "',
        f"ln -s ../../homes $PAI_HOME/up; test ! -e $PAI_HOME/up/ -a ! -e /home/{ada.name}",
        f"for at in /datasets /local-datasets; do cd $at/{data_set}; sha256sum --check sum; done",
        f"for at in /datasets /local-datasets; do touch $at/{data_set}/sum 2>&1 || true; done",
        extras={"paictl": {"localCopies": [data_set]}},
    )
    assert bob.log("look").count("Read-only file system") == 2

    missing = bob.run(role(), paictl={"localCopies": [f"{ada.name}/none"]})
    assert f"{ada.name}/none cannot be copied: No such file" in missing.reason


def test_a_full_quota_is_named_and_removing_files_ends_it(admin, ada):
    client, api = _logged_in(admin, "admin", admin.password)
    with client:
        api.put(f"users/{ada.name}/quota", json={"quotaBytes": 2**20}).raise_for_status()
        api.close()
    hoard = "cd $PAI_HOME; echo closed >kept; mkdir -m 700 own; head -c 2M /dev/zero >own/large"
    full = ada.run(role(hoard, "while /bin/echo more >>log; do sleep 0.5; done; exit 1"))
    assert f"quota is full. The files of {ada.name} take 2 MiB" in full.reason
    retry = "until mkdir again; do sleep 0.5; done"
    succeeds(ada, "tidy", "cd $PAI_HOME; grep closed kept; rm -r own", retry, "/bin/echo x >new")


def test_a_stale_mount_is_named_and_the_next_job_has_the_files(admin, ada):
    succeeds(ada, "write", WRITE)
    machine, go_on = paused_job(admin, ada, CHECK)
    mount = ("-l", "app=storage-mount", "--field-selector", f"spec.nodeName={machine}")
    admin.kubectl("delete", "pod", "-n", "pai", *mount)
    eventually(lambda: "StaleMount" in ada.events("paused"))
    assert f"The mount of the shared files on {machine} is stale" in go_on().reason
    succeeds(ada, "read", CHECK, **ON_EACH_WORKER)


def test_with_a_storage_machine_stopped_files_read_whole_and_writes_say_why_not(admin, lab, ada):
    succeeds(ada, "write", WRITE)
    machine, go_on = paused_job(admin, ada, CHECK, "cp sum copy")
    (other,) = (each for each in lab.machines[1:] if each.name != machine)
    library.stop_machine(other, Progress())
    try:
        assert f"The storage on {other.name} does not answer" in go_on().reason
        assert "model: OK" in ada.log("paused")
        eventually(lambda: "is down" in admin.paictl("service", "status", "-n", "storage").stdout)
        admin.paictl("service", "start", "-n", "storage")
    finally:
        library.start_machine(other, Progress())
    succeeds(ada, "again", CHECK, "cp sum copy-$PAI_TASK_INDEX", **ON_EACH_WORKER)


def test_stopped_it_leaves_no_mount_and_jobs_run_and_deleted_no_file(disturbed, lab, ada):
    admin = disturbed
    succeeds(ada, "write", WRITE)
    admin.paictl("service", "stop", "-n", "storage")
    eventually(lambda: not mounts_on(lab))
    succeeds(ada, "without", 'test -z "${PAI_HOME-}" -a ! -e /datasets')
    admin.paictl("service", "start", "-n", "storage")
    succeeds(ada, "read", CHECK)

    shown = admin.paictl("service", "delete", "-n", "storage", "--yes").stdout
    assert "/datastorage/storage on lab-2" in shown
    eventually(lambda: not mounts_on(lab))
    for machine in lab.machines:
        run_on(machine, "test ! -e /datastorage/storage")


def test_an_existing_file_system_and_named_storages(disturbed, lab, ada, tmp_path):
    """The lab has no NFS. Each machine's own folder stands in, and looks shared from one task."""
    for machine in lab.machines:
        run_on(machine, "mkdir -p /srv/nfs/pai/homes /srv/nfs/pai/datasets /srv/nfs/pai/uploads")
        run_on(machine, "mkdir -p /srv/old /srv/scratch; echo 42 >/srv/old/answer")
    storages = {
        "old": {"host-path": "/srv/old", "read-only": True},
        "scratch": {"host-path": "/srv/scratch"},
    }
    existing = {"existing": {"host-path": "/srv/nfs"}}
    admin = configured(disturbed, tmp_path, storage=existing, storages=storages)
    admin.paictl("service", "start", "-n", "storage", "rest-server")
    assert states(admin)["storage"] == "ready"

    wanted = [{"name": "old"}, {"name": "scratch", "mountPath": "/scratch"}]
    commands = ("cp /mnt/old/answer /scratch; cp /scratch/answer $PAI_HOME", "! touch /mnt/old/x")
    (task,) = succeeds(ada, "mount", *commands, extras={"storages": wanted}).tasks
    assert "Read-only file system" in ada.log("mount")
    admin.paictl("service", "stop", "-n", "storage")
    eventually(lambda: not mounts_on(lab))
    answers = f"cat /srv/scratch/answer /srv/nfs/pai/homes/{ada.name}.*/answer"
    assert run_on(lab.machine(task.machine), answers).stdout == "42\n42\n"
