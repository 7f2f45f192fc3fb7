"""One cluster's life: machines leave, return and die, a disk is lost, and every file stays.

The tests build on each other. Copies are counted on the machines' disks, not asked of the stores.
"""

import json
import random
import re
import subprocess
from collections import Counter

import pytest

from pai_management.lab import start_machine, stop_machine
from pai_management.progress import Progress
from tests.support.admin import eventually
from tests.support.job_texts import role
from tests.support.lab import run_on
from tests.support.lab_clusters import Blueprint
from tests.support.lab_jobs import WAIT_FOR_GO, patiently, pods_of, say_go

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1800)]

BLUEPRINT = Blueprint(3, hadoop=True, keys={"master-takes-jobs": True})
DATA = "/datastorage"
FILES = {
    f"{place}kept/{index} é": random.Random(f"{place}{index}").randbytes(100_000 * (index + 1))
    for place in ("hdfs://~/", "")
    for index in range(8)
}
COMMENT = "# Rack 2 is on the left.\n"


@pytest.fixture(scope="module")
def files(admin):
    """Returns a check that all are as they were written."""
    with patiently(admin.client) as client:
        for path, content in FILES.items():
            patiently(lambda path=path, content=content: client.files.write(path, content))

        def are_whole():
            read = patiently(lambda: {path: b"".join(client.files.read(path)) for path in FILES})
            return read == FILES

        yield are_whole


@pytest.fixture(scope="module")
def workers(machines, files):
    """The one that holds more of the shared files first."""
    return sorted(machines[1:], key=lambda machine: -len(volumes_on(machine)))


def volumes_on(machine):
    return names_below(machine, "storage", "*.dat")


def blocks_on(machine):
    return {name for name in names_below(machine, "hadoop-data-node", "blk_*") if "." not in name}


def names_below(machine, folder, pattern):
    find = f"find {DATA}/{folder} -name '{pattern}' -printf '%f\\n'"
    return set(run_on(machine, find, check=False).stdout.split())


def copies(machines):
    return Counter(name for each in machines for name in volumes_on(each) | blocks_on(each))


def hdfs_on(machine, admin, *arguments, **options):
    pods = admin.get("pods", "-n", "pai", "-l", "pai/service=hadoop-data-node")["items"]
    [pod] = (pod["metadata"]["name"] for pod in pods if pod["spec"]["nodeName"] == machine.name)
    admin.kubectl("exec", "-i", "-n", "pai", pod, "--", "hdfs", "dfs", *arguments, **options)


def write_only_copy(admin, machine, path):
    """A client on a data node writes its first copy there. Returns the block's name."""
    before = blocks_on(machine)
    hdfs_on(machine, admin, "-Ddfs.replication=1", "-put", "-f", "-", path, stdin=path)
    new = blocks_on(machine) - before
    assert new
    return max(new)


def read_hdfs(admin, path):
    with patiently(admin.client) as client:
        return patiently(lambda: b"".join(client.files.read(f"hdfs://{path}"))).decode()


def listed(admin):
    said = admin.paictl("machine", "list", "--json").stdout
    return {each["name"]: each for each in json.loads(said[said.index("[") :])}


def start_job_on(machine, admin, researcher, *commands):
    others = [name for name in listed(admin) if name != machine.name]
    admin.paictl("machine", "drain", *others, "--wait", "0")
    assert all(listed(admin)[name]["marks"] == ["drained"] for name in others)
    job = researcher.submit("job", role(*commands), jobRetryCount=0)
    status = researcher.until(job, lambda now: now.tasks[0].state == "RUNNING", seconds=600)
    assert status.tasks[0].machine == machine.name
    admin.paictl("machine", "uncordon", *others)
    return job


def assert_clean(machine):
    left = run_on(
        machine,
        f"""
        ip -o link | grep -E 'cni0|pai-vxlan|veth'
        ip route show proto 112
        iptables-save | grep -E 'KUBE|PAICTL|CNI'
        grep -E 'kubelet|paictl' /proc/mounts /etc/hosts
        pgrep -a 'kubelet|containerd|java|weed'
        find /etc/kubernetes /etc/paictl /opt/paictl /var/lib/cni /var/lib/kubelet {DATA} -type f
        """,
        check=False,
    )
    assert left.stdout == ""


def traces(peer, address, subnet):
    said = run_on(peer, "ip route; ip neighbour show dev pai-vxlan; bridge fdb; iptables -S").stdout
    return re.findall(rf".*(?:{re.escape(address)}|{re.escape(subnet.split('/')[0])})\b.*", said)


def kill_once_it_says(text, admin, *arguments):
    command = [*admin.program, *arguments, "-p", str(admin.folder)]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=admin.environment, cwd=admin.home, **output) as run:
        said = ""
        for line in run.stdout:
            said += line
            if line.startswith(f"✓ {text}"):
                run.kill()
                return
    pytest.fail(f"It never said {text}:\n{said}")


def test_a_removed_machine_takes_nothing_with_it(admin, machines, workers, files, researcher):
    leaver, staying = workers[0], [machines[0], workers[1]]
    only_copy = write_only_copy(admin, leaver, "/tmp/moved")
    assert copies(machines)[only_copy] == 1
    needed = volumes_on(leaver)
    assert needed
    job = start_job_on(leaver, admin, researcher, WAIT_FOR_GO)
    subnet = admin.get("node", leaver.name)["spec"]["podCIDR"]
    assert all(traces(peer, leaver.address, subnet) for peer in staying)
    file = admin.folder / "cluster-configuration.yaml"
    file.write_text(text := file.read_text() + COMMENT)

    preview = admin.paictl("machine", "remove", leaver.name, "--dry-run").stdout
    assert f"would move {researcher.name}~job" in preview
    assert re.search(r"would copy .* of HDFS.*would copy .* of the shared", preview, re.DOTALL)
    assert file.read_text() == text
    assert listed(admin)[leaver.name]["marks"] == []

    print(admin.paictl("machine", "remove", leaver.address, "--wait", "0", "-y").stdout)

    assert set(listed(admin)) == {machine.name for machine in staying}
    assert file.read_text().endswith(COMMENT)
    assert files()
    assert read_hdfs(admin, "/tmp/moved") == "/tmp/moved"
    assert all(copies(staying)[volume] == 2 for volume in needed)
    assert_clean(leaver)
    assert [traces(peer, leaver.address, subnet) for peer in staying] == [[], []]

    status = researcher.until(job, lambda now: now.tasks[0].state == "RUNNING", seconds=600)
    assert status.tasks[0].machine != leaver.name
    say_go(admin, pods_of(admin, researcher))
    assert researcher.ended(job).state == "SUCCEEDED"
    retries = researcher.api.get(f"jobs/{job}").json()["jobStatus"]["retryDetails"]
    assert retries["user"] == 0
    assert "removed already" in admin.paictl("machine", "remove", leaver.address, "-y").stdout


def test_it_joins_again_when_every_token_is_gone(admin, machines, workers, files, researcher):
    newcomer, master = workers[0], admin.config.master
    tokens = ("secrets", "-n", "kube-system", "--field-selector=type=bootstrap.kubernetes.io/token")
    admin.kubectl("delete", *tokens)
    entry = {
        "hostname": newcomer.name,
        "hostip": newcomer.address,
        "machine-type": master.hardware.name,
        "k8s-role": "worker",
        "pai-worker": "true",
    }
    node_list = admin.home / "node-list.yaml"
    node_list.write_text(json.dumps({"machine-list": [entry]}))

    preview = admin.paictl("machine", "add", "-l", node_list, "--dry-run").stdout
    assert "would join the cluster" in preview
    assert len(admin.config.machines) == 2
    print(admin.paictl("machine", "add", "-l", node_list).stdout)

    assert (admin.folder / "cluster-configuration.yaml").read_text().endswith(COMMENT)
    assert not admin.get(*tokens)["items"]
    assert listed(admin)[newcomer.name]["marks"] == []
    job = start_job_on(newcomer, admin, researcher, "echo here >$PAI_HOME/x", WAIT_FOR_GO)
    say_go(admin, pods_of(admin, researcher))
    assert researcher.ended(job).state == "SUCCEEDED"
    assert b"".join(researcher.client.files.read("x")) == b"here\n"
    write_only_copy(admin, newcomer, "/tmp/on-the-newcomer")
    assert run_on(newcomer, f"ls {DATA}/storage/contents").stdout
    assert run_on(newcomer, "/var/lib/paictl/firewall/nft list table inet paictl").stdout
    hdfs_on(newcomer, admin, "-rm", "-f", "-skipTrash", "/tmp/on-the-newcomer", "/tmp/moved")
    assert newcomer.address in admin.kubectl(
        "get", "secrets,configmaps", "-n", "pai", "-o", "yaml", "-l", "pai/service=prometheus"
    )
    assert files()


def test_a_lost_disk_is_filled_again(admin, machines, workers, files):
    owner = max(workers, key=lambda machine: len(volumes_on(machine)))
    volumes = volumes_on(owner)
    # Blocks of deleted files may linger, so only those are followed that the master has too.
    blocks = blocks_on(owner) & blocks_on(machines[0])
    assert volumes and len(blocks) >= 8
    run_on(owner, f"mv {DATA} /dead && rm -rf /dead && mkdir {DATA} && cp /etc/fstab /root/fstab")

    run_on(owner, f"echo 'LABEL=new {DATA} ext4 nofail 0 0' >>/etc/fstab")
    refusal = admin.paictl("machine", "replace-disk", owner.name, check=False)
    run_on(owner, "cp /root/fstab /etc/fstab")
    assert refusal.returncode and "nothing is mounted there" in refusal.stdout
    preview = admin.paictl("machine", "replace-disk", owner.name, "--dry-run").stdout
    assert f"would start storage on {DATA}/storage" in preview
    assert run_on(owner, f"ls {DATA}").stdout == ""

    print(admin.paictl("machine", "replace-disk", owner.name).stdout)

    found = copies(machines)
    assert all(found[volume] == 2 for volume in volumes)
    assert sum(found[block] == 2 for block in blocks) >= 8
    assert files()
    assert "No data folder" in admin.paictl("machine", "replace-disk", owner.name).stdout


def test_a_dead_machine_is_removed(admin, machines, workers, files):
    dead, other = sorted(workers, key=lambda machine: -len(volumes_on(machine)))
    staying, volumes = [machines[0], other], volumes_on(dead)
    write_only_copy(admin, dead, "/tmp/doomed")
    subnet = admin.get("node", dead.name)["spec"]["podCIDR"]
    stop_machine(dead, Progress())

    refusal = admin.paictl("machine", "remove", dead.name, "-y", check=False)
    assert refusal.returncode and "1 file of HDFS has no copy" in refusal.stdout, refusal.stdout
    assert "/tmp/doomed" in refusal.stdout and "--accept-data-loss" in refusal.stdout
    assert len(admin.config.machines) == 3
    print(admin.paictl("machine", "remove", dead.name, "-y", "--accept-data-loss").stdout)

    assert [file.read_text() for file in admin.folder.glob("lost-*")] == ["/tmp/doomed\n"]
    assert set(listed(admin)) == {machine.name for machine in staying}
    assert [traces(peer, dead.address, subnet) for peer in staying] == [[], []]
    assert all(copies(staying)[volume] == 2 for volume in volumes)
    assert len(blocks_on(staying[0]) & blocks_on(staying[1])) >= 8
    assert files()

    start_machine(dead, Progress())
    eventually(lambda: dead.name in listed(admin), 300)
    refusal = admin.paictl("machine", "add", dead.address, check=False)
    assert refusal.returncode and "removed while it was dead" in refusal.stdout, refusal.stdout
    admin.paictl("machine", "remove", dead.name, "-y")
    assert_clean(dead)
    assert dead.name not in listed(admin)


def test_the_last_worker_goes_only_where_its_data_can_and_in_spite_of_kills(admin, machines, files):
    master = machines[0]
    [leaver] = (machine for machine in machines[1:] if machine.name in listed(admin))
    remove = ("machine", "remove", leaver.name, "-y")
    admin.kubectl("delete", "-n", "pai", f"ds/storage-disks-{master.name}", "--cascade=foreground")
    refusal = admin.paictl(*remove, check=False)
    assert refusal.returncode and "No other machine can take" in refusal.stdout, refusal.stdout
    assert f"Bring back {master.name}" in refusal.stdout
    assert listed(admin)[leaver.name]["marks"] == []
    admin.paictl("service", "refresh", "-n", "storage")
    write_only_copy(admin, leaver, "/tmp/last")

    kill_once_it_says("Copy HDFS's blocks", admin, *remove)
    assert listed(admin)[leaver.name]["marks"] == ["drained", "leaving"]
    admin.paictl("machine", "uncordon", leaver.name)
    assert listed(admin)[leaver.name]["marks"] == []
    write_only_copy(admin, leaver, "/tmp/after-all")

    for step in ("Drain", "Move the shared files", "Clean", "Update hadoop-name-node"):
        kill_once_it_says(step, admin, *remove)
    print(admin.paictl(*remove).stdout)

    assert list(listed(admin)) == [master.name]
    assert_clean(leaver)
    assert files()
    assert all(read_hdfs(admin, path) == path for path in ("/tmp/last", "/tmp/after-all"))
    with patiently(admin.client) as client:
        for path in ("hdfs://~/new", "new"):
            patiently(lambda path=path: client.files.write(path, b"written to one machine"))
            assert b"".join(client.files.read(path)) == b"written to one machine"
