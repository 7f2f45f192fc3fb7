"""What jobs get of a real HDFS as they are submitted, and what is said when there is none."""

import json

import pytest

from pai_client import Client, PaiError, RefusedError
from pai_client.cli import submitting
from pai_client.spark import SparkCluster, Worker
from pai_platform import jobs
from pai_platform.hdfs import code
from pai_platform.jobs.tasks import tasks_of
from pai_platform.jobs.variables import Peer, own_variables
from tests.client.helpers import run_next_job
from tests.client.test_self_test import run_with_a_machine  # noqa: F401
from tests.support.api_server import PASSWORD, plain_settings, serving
from tests.support.postgres import free_port
from tests.support.stored_jobs import v1_job, v2_job

CODE_DIR = "$PAI_DEFAULT_FS_URI/$PAI_USERNAME/examples/code"


def submit(client, command="true", **keys):
    job = v1_job(**keys)
    job["taskRoles"][0]["command"] = command
    return client.submit(json.dumps(job))


def variables(api, user, submission):
    job = jobs.job_detail(api.database, user, submission.id.partition("~")[2]).job
    task = tasks_of(job)[0]
    ports = {port.label: [1] for port in task.role.ports}
    return own_variables(job, user, Peer(task, "127.0.0.1", ports), "pod")


@pytest.fixture
def code_dir(client, user, tmp_path):
    (tmp_path / "code/lib").mkdir(parents=True)
    (tmp_path / "code/run.sh").write_text("#!/bin/sh\ncat code/lib/*")
    (tmp_path / "code/lib/a b").write_text("from HDFS")
    (tmp_path / "code/lib/empty").touch()
    client.files.put(tmp_path / "code", f"hdfs:///{user}/examples/code")


def test_the_code_s_folder_itself_lands_in_the_working_directory(
    api, client, hdfs, user, code_dir, tmp_path
):
    submission = submit(client, "code/run.sh", codeDir=CODE_DIR, dataDir="$PAI_DEFAULT_FS_URI/d")
    client.files.remove(f"hdfs:///{user}/examples", recursive=True)
    job = run_next_job(api, user, tmp_path / "task")
    assert (client.logs(submission.id), submission.warnings) == ("from HDFS", ())
    expected = {
        "PAI_DEFAULT_FS_URI": hdfs.uri,
        "PAI_WEBHDFS_URI": hdfs.webhdfs_url,
        "PAI_CODE_DIR": f"{hdfs.uri}/{user}/examples/code",
        "PAI_DATA_DIR": f"{hdfs.uri}/d",
        "PAI_OUTPUT_DIR": f"{hdfs.uri}/Output/{user}/{job.name}",
        "HADOOP_USER_NAME": user,
    }
    assert expected.items() <= variables(api, user, submission).items()
    client.files.put(tmp_path / "code/run.sh", f"{expected['PAI_OUTPUT_DIR']}/result")
    assert [entry.name for entry in client.files.ls(f"hdfs:///Output/{user}")] == [job.name]


def test_the_default_output_folder_is_made_and_a_v2_job_learns_the_address(api, client, hdfs, user):
    output = variables(api, user, submit(client, jobName="old"))["PAI_OUTPUT_DIR"]
    assert client.files.stat(output).kind == "folder"
    found = variables(api, user, client.submit(json.dumps(v2_job())))
    assert (found["PAI_DEFAULT_FS_URI"], found["HADOOP_USER_NAME"]) == (hdfs.uri, user)


def test_code_that_cannot_be_fetched_is_refused_at_once(client, user, code_dir, monkeypatch):
    with pytest.raises(RefusedError, match=f"`codeDir`.*/{user}/examples/code/x does not exist"):
        submit(client, codeDir=f"{CODE_DIR}/x")
    monkeypatch.setattr(code, "MOST_ENTRIES", 4)
    with pytest.raises(RefusedError, match=r"in 5 files and folders\. The limits are"):
        submit(client, codeDir=CODE_DIR)
    assert not list(client.jobs())


def test_another_cluster_s_code_is_not_fetched(client, hdfs):
    (warning,) = submit(client, codeDir=f"hdfs://127.0.0.1:{free_port()}/code").warnings
    assert f"not fetched: this cluster's HDFS is {hdfs.uri}" in warning.cause


def test_spark_is_told_where_a_file_in_one_s_own_folder_is(
    fs, pai, client, hdfs, user, monkeypatch
):
    cluster, started = SparkCluster("", "image", (Worker("", 1, 0, 1024, 0),), ()), []
    monkeypatch.setattr(Client, "spark", lambda _: cluster)
    monkeypatch.setattr(submitting, "start", lambda job, *_, **__: started.append(job))
    assert "/my app.py does not exist" in pai("spark", "submit", "hdfs://~/my app.py").err
    client.files.write("hdfs://~/my app.py", b"")
    assert pai("spark", "submit", "hdfs://~/my app.py").code == 0
    [job] = started
    assert f"{hdfs.uri}/user/{user}/my%20app.py" in job["taskRoles"]["driver"]["commands"][-1]


def test_the_self_test_writes_and_reads_hdfs(run_with_a_machine, monkeypatch):  # noqa: F811
    result, _ = run_with_a_machine()
    assert result.ok and "HDFS kept a file" in result.text
    monkeypatch.setattr("pai_client.files.Files.read", lambda *_: iter([b"other bytes"]))
    result, _ = run_with_a_machine()
    assert not result.ok and "HDFS" in result.text


@pytest.mark.parametrize("is_configured", [False, True])
def test_hdfs_being_off_is_named(database_url, tmp_path, is_configured):
    off = {"webhdfs_url": f"http://127.0.0.1:{free_port()}", "is_configured": is_configured}
    with serving(plain_settings(database_url, tmp_path, hdfs=off)) as api, Client(api.url) as ada:
        api.as_user("ada")
        ada.login("ada", PASSWORD)
        with pytest.raises(PaiError, match=r"HDFS is not running.*service start -n hdfs"):
            ada.files.ls("hdfs://~")
        plain = ada.submit(json.dumps(v2_job(name="plain")))
        assert plain.warnings == ()
        assert bool(variables(api, "ada", plain)["PAI_DEFAULT_FS_URI"]) == is_configured
        if is_configured:
            with pytest.raises(PaiError, match=r"cannot be fetched\. HDFS is not running"):
                submit(ada, codeDir=CODE_DIR)
        else:
            warnings = submit(ada, codeDir=CODE_DIR, outputDir=CODE_DIR).warnings
            assert [each.cause.split()[0] for each in warnings] == ["`codeDir`", "`outputDir`"]
            assert all("not running" in each.cause for each in warnings)
