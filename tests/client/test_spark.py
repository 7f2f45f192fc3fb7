"""`pai spark` with the real REST server. The master's report is served from here."""

import json
import shlex
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pai_client.spark import Worker, fit_executors
from pai_formats.problems import PaiError
from pai_platform import jobs
from tests.client.helpers import USER
from tests.support.job_texts import job_text
from tests.support.postgres import free_port


def workers(*sizes):
    return [Worker("192.0.2.2", cores, 0, memory, 0) for cores, memory in sizes]


def fitted(sizes, cluster_size=None, **given):
    properties = {f"spark.{key.replace('_', '.')}": value for key, value in given.items()}
    found = fit_executors(workers(*sizes), properties, cluster_size)
    return {key.removeprefix("spark."): value for key, value in found.items()}


@pytest.mark.parametrize(
    ("sizes", "cluster_size", "given", "cores", "memory"),
    [
        ([(1, 1536)] * 2, 2, {}, "1", "1536m"),
        ([(8, 8192)] * 2, 2, {}, "8", "8192m"),
        ([(8, 8192)] * 2, 3, {}, "4", "4096m"),
        ([(8, 8192)] * 2, 2, {"cores_max": "5"}, "2", "2048m"),
        ([(8, 8192)] * 2, 4, {"executor_memory": "4G"}, "4", "4096m"),
        ([(16, 1536)], 3, {}, "5", "512m"),
        ([(4, 4096)] * 2, None, {}, "4", "4096m"),
        ([(4, 4096)] * 2, None, {"cores_max": "6"}, "3", "3072m"),
        ([(4, 4096)] * 2, None, {"task_cpus": "3"}, "3", "3072m"),
    ],
)
def test_executors_are_fitted_to_the_workers(sizes, cluster_size, given, cores, memory):
    found = fitted(sizes, cluster_size, **given)
    assert (found["executor.cores"], found["executor.memory"]) == (cores, memory)
    if cluster_size:
        assert found["task.cpus"] == cores
        assert int(found["cores.max"]) == cluster_size * int(cores)


@pytest.mark.parametrize(
    ("cluster_size", "given", "words"),
    [
        (9, {}, "needs 9 task slots at once, parameter servers included, and Spark has 8"),
        (3, {"executor_cores": "3"}, "Spark has 2"),
        (3, {"executor_memory": "3g"}, "Spark has 2"),
        (2, {"cores_max": "1"}, "Spark has 1"),
        (None, {"executor_cores": "5"}, "no room for an executor of 5 cores"),
        (None, {"executor_memory": "1t"}, "no room for an executor of 1 core and 1048576 MiB"),
        (None, {"executor_cores": "1", "task_cpus": "2"}, "A task of 2 cores does not fit"),
        (None, {"executor_cores": "-1"}, "no number of cores"),
        (None, {"executor_memory": "lots"}, "no size"),
        (None, {"executor_memory": "100m"}, "no size of 512 MiB or more"),
    ],
)
def test_what_spark_would_wait_for_without_end_is_refused(cluster_size, given, words):
    with pytest.raises(PaiError, match=words):
        fitted([(4, 4096)] * 2, cluster_size, **given)


@pytest.fixture
def settings_values(settings_values):
    return settings_values | {"spark": {"ui_port": free_port()}}


@pytest.fixture
def report(settings_values):
    worker = {"host": "10.244.1.7", "cores": 1, "coresused": 0, "memory": 1536, "memoryused": 0}
    report = {
        "url": "spark://192.0.2.1:7077",
        "workers": [worker | {"state": state} for state in ("ALIVE", "DEAD", "ALIVE")],
        "activeapps": [],
    }

    class Master(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(report).encode())

    with HTTPServer(("127.0.0.1", settings_values["spark"]["ui_port"]), Master) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield report
        server.shutdown()


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    (folder / "target").mkdir(parents=True)
    for name in ("app.py", "lib.py", "target/app.jar", "../outside.py"):
        (folder / name).touch()
    (folder / ".gitignore").write_text("target/\n")
    monkeypatch.chdir(folder)
    return folder


def test_nothing_is_submitted_while_spark_is_off(logged_in, client, project):
    for arguments in (["status"], ["submit", "app.py"]):
        ran = logged_in("spark", *arguments)
        assert (ran.code, "Spark is off" in ran.err, "-n spark" in ran.err) == (1, True, True)
    with pytest.raises(PaiError, match="Spark is off"):
        client.submit(job_text(paictl={"spark": True}))
    assert not client.jobs()


def test_an_application_becomes_a_job_with_its_arguments_unharmed(logged_in, api, report, project):
    arguments = ["--cluster_size", "2", "a b", "$HOME", "it's", "--conf"]
    options = ["-d", "-n", "app", "--py-files", f"{project}/lib.py, hdfs:///a.zip", "-e", "A=1 2"]
    ran = logged_in("spark", "submit", *options, "app.py", *arguments)
    assert (ran.code, ran.out) == (0, f"{USER}~app\n")

    job = jobs.job_detail(api.database, USER, "app").job
    [driver] = job.roles
    assert (job.spark, driver.name, driver.image) == (True, "driver", "pai.internal/spark")
    words = shlex.split(driver.script.strip().splitlines()[-1])
    assert words[-7:] == ["./app.py", *arguments]
    wanted = {"./lib.py,hdfs:///a.zip", "spark.executor.instances=2", "spark.executorEnv.A=1 2"}
    assert wanted < set(words)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--cluster-size 3 app.py", "2 workers of 1 core and 1536 MiB x 1 executor"),
        ("app.py --cluster_size=3", "Lower the cluster size to 2"),
        ("--cluster-size 1 app.py --cluster_size 2", "Leave out one of the two"),
        ("missing.py", "missing.py: There is no such file"),
        ("../outside.py", "the file is outside"),
        ("--jars target/app.jar app.py", "This file is ignored"),
        ("--conf spark.master=local app.py", "The platform sets spark.master"),
        ("--conf memory app.py", "spark.NAME=VALUE"),
    ],
)
def test_a_mistake_is_refused_before_there_is_a_job(
    logged_in, client, report, project, arguments, words
):
    ran = logged_in("spark", "submit", *arguments.split())
    assert ran.code and words in ran.err
    assert not client.jobs()


def test_another_program_on_the_masters_port_is_not_taken_for_spark(logged_in, report):
    report.clear()
    ran = logged_in("spark", "status")
    assert ran.code == 1 and "does not answer as it should" in ran.err
