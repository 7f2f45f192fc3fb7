"""The real name node and data nodes on loopback, and the commands that come with them."""

import os
import re
import shutil
import subprocess
import zipfile
from types import SimpleNamespace

import httpx
import pytest

from pai_formats.problems import PaiError, Problem
from pai_management.services import load_catalog
from pai_management.services.hadoop import NAME_NODE, permit_first_format
from tests.support.config_files import HeardProgress, load
from tests.support.hadoop import SCRIPTS, running_hdfs


@pytest.fixture(scope="module")
def hdfs(tmp_path_factory):
    short_log = {"dfs.namenode.checkpoint.txns": 5}
    with running_hdfs(tmp_path_factory.mktemp("hdfs"), data_nodes=2, properties=short_log) as hdfs:
        yield hdfs


def ask(hdfs, path, operation):
    url = f"{hdfs.webhdfs_url}/webhdfs/v1{path}?user.name=hadoop&op={operation}"
    return httpx.get(url, trust_env=False, timeout=60).json()


def test_a_new_hdfs_has_its_folders_and_its_pages(hdfs):
    listed = ask(hdfs, "/", "LISTSTATUS")["FileStatuses"]["FileStatus"]
    modes = {entry["pathSuffix"]: entry["permission"] for entry in listed}
    assert modes == {"Output": "755", "tmp": "1777", "user": "755", "yarn": "755"}
    page = httpx.get(f"{hdfs.webhdfs_url}/dfshealth.html", trust_env=False, timeout=60)
    assert "Namenode information" in page.text


def test_a_file_outlives_a_killed_name_node_and_a_lost_data_node(hdfs, tmp_path):
    content = os.urandom(3_000_000)
    (tmp_path / "file").write_bytes(content)
    hdfs.run("hadoop", "fs", "-put", tmp_path / "file", "file")
    hdfs.stop_data_node(0)
    hdfs.stop_name_node()
    hdfs.stop_data_node(1)
    (hdfs.folder / "name-node/may-format").touch()  # Even a permit erases nothing.
    hdfs.start_name_node()
    hdfs.start_data_node(1)
    hdfs.run("hdfs", "dfs", "-get", "/user/hadoop/file", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == content


def test_a_checkpoint_gives_the_name_node_a_new_image(hdfs):
    hdfs.run("hdfs", "dfsadmin", "-safemode", "wait")
    # The name node turns an image down unless it holds that many new changes.
    hdfs.run("hdfs", "dfs", "-mkdir", "-p", "/tmp/1/2/3/4/5/6")
    images = set((hdfs.folder / "name-node/name/current").glob("fsimage_*"))
    command = ["hdfs", "secondarynamenode", "-checkpoint"]
    assert " ".join(command[1:]) in (SCRIPTS / "checkpoints.sh").read_text()
    subprocess.run(command, env=hdfs.server_environment("name-node"), check=True)
    assert set((hdfs.folder / "name-node/name/current").glob("fsimage_*")) - images


def test_a_name_node_whose_folder_is_lost_does_not_format_it(hdfs):
    environment = hdfs.server_environment("lost")
    done = subprocess.run(["sh", SCRIPTS / "name-node.sh"], env=environment, capture_output=True)
    assert done.returncode == 1
    assert b"HDFS's index is missing" in done.stderr
    assert list((hdfs.folder / "lost").iterdir()) == []


class LocalMachine:
    """Runs a machine's scripts here, with a folder for its `data-path`."""

    def __init__(self, folder):
        self.folder, self.is_down = folder, False

    def run(self, script, **_):
        if self.is_down:
            raise PaiError(Problem("It does not answer.", "Start it."))
        script = script.replace("/datastorage", str(self.folder))
        done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=True)
        return SimpleNamespace(stdout=done.stdout)


def test_formatting_is_permitted_only_while_no_machine_holds_blocks(hdfs, tmp_path):
    config, progress = load(tmp_path), HeardProgress()
    fleet = {m.login: LocalMachine(tmp_path / m.hostname) for m in config.machines}
    index, blocks = tmp_path / "head" / NAME_NODE, tmp_path / "two/hadoop-data-node"
    index.mkdir(parents=True)

    def is_permitted():
        permit_first_format(load_catalog()[NAME_NODE], config, fleet, progress)
        return (index / "may-format").exists()

    shutil.copytree(hdfs.folder / "data-node-1", blocks)
    with pytest.raises(PaiError, match="data nodes still hold") as refusal:
        is_permitted()
    assert "/datastorage/hadoop-data-node on two (" in refusal.value.problems[0].detail
    (index / "name").mkdir()
    assert not is_permitted()

    (index / "name").rmdir()
    shutil.rmtree(blocks)
    fleet[config.machines[1].login].is_down = True
    assert is_permitted()
    assert [warning.where for warning in progress.warnings] == ["one"]


def test_every_command_names_a_class_that_is_in_the_jars(hdfs):
    script = (hdfs.home / "bin/hadoop").read_text()
    listed = {word for word in script.split() if re.fullmatch(r"[a-z][\w.]*\.[A-Z][a-zA-Z]+", word)}
    classes = set()
    for jar in hdfs.home.rglob("hadoop-*.jar"):
        with zipfile.ZipFile(jar) as archive:
            classes.update(archive.namelist())
    assert len(listed) > 25
    assert {f"org/apache/hadoop/{name.replace('.', '/')}.class" for name in listed} <= classes


def test_a_wrong_command_or_a_missing_java_is_named(hdfs):
    assert "dfsadmin" in hdfs.run("hdfs", "--help").stdout
    assert "there is no command 'dsf'" in hdfs.run("hdfs", "dsf", check=False).stderr
    done = hdfs.run("env", "JAVA_HOME=/nowhere", "yarn", "version", check=False)
    assert (done.returncode, "Install Java 17" in done.stderr) == (1, True)
