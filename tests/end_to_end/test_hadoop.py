"""HDFS and YARN on the lab, used from this host with Hadoop's own commands."""

import os
import re
from pathlib import Path

import httpx
import pytest

from tests.support.admin import eventually
from tests.support.hadoop import HadoopClient
from tests.support.lab import run_on
from tests.support.services import states

pytestmark = [pytest.mark.lab, pytest.mark.timeout(900)]

WORD_COUNT = Path(__file__).parents[2] / "examples/mapreduce/word-count.sh"


@pytest.fixture(scope="module")
def hadoop(admin, tmp_path_factory):
    return HadoopClient(admin.config, tmp_path_factory.mktemp("client"))


@pytest.fixture
def restarted_afterwards(admin):
    running = [n for n, state in states(admin).items() if "hadoop" in n and state == "ready"]
    assert "hadoop-data-node" in running, "a generated configuration turns Hadoop on in the lab"
    yield
    admin.paictl("service", "start", "-n", *running)


@pytest.mark.usefixtures("restarted_afterwards")
def test_a_file_reads_back_after_stop_and_start_with_one_data_node_down(admin, hadoop, tmp_path):
    content, path = os.urandom(5_000_000), f"/tmp/kept-{os.getpid()}"
    (tmp_path / "file").write_bytes(content)
    hadoop.run("hadoop", "fs", "-Ddfs.blocksize=1m", "-put", tmp_path / "file", path)

    admin.paictl("service", "stop", "-n", "hadoop")
    admin.kubectl("taint", "node", "lab-2", "test=down:NoSchedule")
    try:
        assert "format" not in admin.paictl("service", "start", "-n", "hdfs").stdout
        pods = admin.get("-n", "pai", "pods", "-l", "app=hadoop-data-node")["items"]
        assert [pod["spec"]["nodeName"] for pod in pods] == ["lab-3"]
        hadoop.run("hadoop", "fs", "-get", path, tmp_path / "copy")
    finally:
        admin.kubectl("taint", "node", "lab-2", "test-")
    assert (tmp_path / "copy").read_bytes() == content
    hadoop.run("hadoop", "fs", "-rm", path)


def test_webhdfs_also_answers_on_openpais_port(admin):
    url = f"http://{admin.config.platform_master.address}:50070/webhdfs/v1/tmp?op=GETFILESTATUS"
    assert httpx.get(url, trust_env=False, timeout=60).json()["FileStatus"]["type"] == "DIRECTORY"


def test_a_word_count_runs_on_yarn_and_leaves_its_logs(hadoop, tmp_path):
    (tmp_path / "one").write_text("to be or not to be\n" * 1000)
    (tmp_path / "the other").write_text("to do\n")
    done = hadoop.run(WORD_COUNT, tmp_path / "one", tmp_path / "the other", user="ada")
    assert done.stdout == "to\t2001\nbe\t2000\nnot\t1000\nor\t1000\ndo\t1\n"

    application = re.search(r"Submitted application (application_\w+)", done.stderr)[1]
    assert "Final-State : SUCCEEDED" in hadoop.run("yarn", "app", "-status", application).stdout
    # The node managers hand the logs in some seconds after the application has ended.
    logs = ("yarn", "logs", "-applicationId", application)
    eventually(
        lambda: "Starting flush of map output" in hadoop.run(*logs, user="ada", check=False).stdout
    )


@pytest.mark.long
def test_delete_says_how_much_it_would_erase(admin):
    refused = admin.paictl("service", "delete", "-n", "hdfs", stdin="n\n", check=False)
    assert refused.returncode == 1
    for part, machine in (("name", "lab-1"), ("data", "lab-2"), ("data", "lab-3")):
        place = rf"/datastorage/hadoop-{part}-node on {machine} \([\d.]+ [kMG]B\)"
        assert re.search(place, refused.stdout), refused.stdout
    assert re.search(r"That is [\d.]+ [kMG]B in all", refused.stdout)
    assert states(admin)["hadoop-name-node"] == "ready"


@pytest.mark.long
@pytest.mark.usefixtures("restarted_afterwards")
def test_a_lost_index_is_not_formatted_over_the_data_nodes_blocks(lab, admin):
    master, folder = lab.machines[0], "/datastorage/hadoop-name-node"
    admin.paictl("service", "stop", "-n", "hadoop-name-node")
    run_on(master, f"mv {folder} {folder}.aside")
    try:
        refused = admin.paictl("service", "start", "-n", "hdfs", check=False)
        assert refused.returncode == 1
        assert "nothing was formatted" in refused.stdout
        assert "/datastorage/hadoop-data-node on lab-3" in refused.stdout
        assert run_on(master, f"ls -A {folder}").stdout == ""
    finally:
        run_on(master, f"rm -rf {folder} && mv {folder}.aside {folder}")
