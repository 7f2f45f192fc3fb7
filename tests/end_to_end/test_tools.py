"""Hadoop's and Spark's commands of docs/dev-box.md, for an admin who has no dev-box."""

import os
import re
import stat

import pytest

from tests.support.dev_box import use_hadoop, use_spark
from tests.support.installs import PROJECT
from tests.support.services import also_running, copy_of

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(2400)]

AWKWARD = "it's $mine"

SHOW_OWN_PROCESSES = """
from pathlib import Path
from pyspark import SparkContext

def up_to_java(_=None):
    process = Path("/proc/self")
    while True:
        yield (process / "cmdline").read_bytes() + (process / "environ").read_bytes()
        if (process / "comm").read_text() == "java\\n":
            return
        process = Path("/proc", (process / "stat").read_text().split()[3])

with SparkContext() as spark:
    print(*up_to_java(), *spark.parallelize([0], 1).flatMap(up_to_java).collect())
"""


@pytest.fixture(scope="module")
def own(admin, tmp_path_factory):
    """With a configuration folder of their own."""
    return copy_of(admin, tmp_path_factory.mktemp("tools"))


@pytest.fixture(scope="module")
def type_in(own):
    def type_in(line):
        path = f"PATH={own.home / AWKWARD}:{os.environ['PATH']}"
        return own.run("env", "-C", PROJECT, path, "bash", "-o", "pipefail", "-c", line).stdout

    return type_in


@pytest.fixture(scope="module")
def hadoop(admin, own, type_in):
    with also_running(admin, "hadoop"):
        shown = own.paictl("cluster", "install-tools", "-n", "hadoop", "--to", AWKWARD).stdout
        assert "hadoop, hdfs, mapred, yarn." in shown and "warning" not in shown
        yield
        type_in("hadoop fs -rm -r -f manual")


@pytest.fixture(scope="module")
def spark(admin, own, hadoop):
    with also_running(admin, "spark"):
        assert "spark-submit" in own.paictl("cluster", "install-tools", "--to", AWKWARD).stdout
        yield


def test_hadoops_commands_reach_hdfs_and_yarn(hadoop, type_in):
    use_hadoop(type_in, workers=2)
    refusal = type_in("! HADOOP_USER_NAME=ada hadoop fs -touchz /user/hadoop/manual/ada")
    assert "Permission denied: user=ada" in refusal


def test_spark_submit_reads_hdfs_on_the_workers(spark, type_in):
    type_in("hadoop fs -mkdir -p manual && hadoop fs -put -f docs/dev-box.md manual")
    use_spark(type_in)


def test_the_pyspark_shell_has_the_cluster(spark, type_in):
    assert "spark:// 5050" in type_in("echo 'print(sc.master[:8], sc.range(101).sum())' | pyspark")


def test_sparks_secret_is_only_in_a_private_file(spark, own, type_in, tmp_path):
    settings = own.folder / "tool-settings/spark/spark-defaults.conf"
    [secret] = re.findall(r"spark.authenticate.secret (\S+)", settings.read_text())
    assert stat.S_IMODE(settings.stat().st_mode) == 0o600
    assert secret not in (own.home / AWKWARD / "spark-submit").read_text()

    (tmp_path / "show.py").write_text(SHOW_OWN_PROCESSES)
    processes = type_in(f"spark-submit {tmp_path}/show.py")
    assert "SparkSubmit" in processes and "CoarseGrainedExecutorBackend" in processes
    assert secret not in processes


def test_a_command_of_the_admins_own_is_left_alone(hadoop, own, tmp_path):
    (tmp_path / "yarn").write_text("JavaScript's package manager")
    refused = own.paictl("cluster", "install-tools", "--to", tmp_path, check=False)
    assert refused.returncode == 1 and f"{tmp_path}/yarn" in refused.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["yarn"]
    assert (tmp_path / "yarn").read_text() == "JavaScript's package manager"


def test_a_missing_java_is_named(hadoop, own, tmp_path):
    command = (*own.program, "cluster", "install-tools", "-p", own.folder, "--to", tmp_path)
    refused = own.run("env", f"JAVA_HOME={tmp_path}", *command, check=False)
    assert refused.returncode == 1 and f"there is no {tmp_path}/bin/java" in refused.stdout
    assert not any(tmp_path.iterdir())
