"""Spark as a service on the lab, and TensorFlowOnSpark on it."""

import json
import re
import socket
from base64 import b64decode
from dataclasses import replace

import httpx
import pytest

from tests.support.admin import eventually
from tests.support.examples import example_with_digits
from tests.support.lab import run_on
from tests.support.laptop import PAI
from tests.support.services import states

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(2400)]

LINGER = """
import os, sys
from pyspark import SparkContext

def describe(_):
    return os.environ["HADOOP_USER_NAME"], sys.version

spark = SparkContext()
[(user, version)] = spark.parallelize([0], 1).map(describe).collect()
spark.parallelize(["a line"], 1).saveAsTextFile("lines")
print(f"Executors are {user}, with the same Python: {version == sys.version}")
spark.parallelize(range(2), 2).foreach(lambda _: os.system("sleep 3601"))
"""


@pytest.fixture(scope="module")
def spark(admin):
    """With HDFS. What was not running before is stopped afterwards."""
    before = states(admin)
    names = ["hadoop-name-node", "hadoop-data-node", "spark"]
    started = [name for name in names if before.get(name) != "ready"]
    try:
        if started:
            admin.paictl("service", "start", "-n", *started)
        yield
    finally:
        if started:
            admin.paictl("service", "stop", "-n", *started)
        for name in set(started) - before.keys():
            admin.kubectl("delete", "configmap", "-n", "kube-system", f"paictl-service-{name}")


@pytest.fixture
def pai(admin, spark, researcher, tmp_path):
    """As the researcher, in the folder `pai.project`."""
    token = researcher.api.headers["Authorization"].split()[1]
    laptop = replace(admin, home=tmp_path)

    def pai(*arguments, **options):
        login = (f"PAI_MASTER={admin.api_url}", f"PAI_TOKEN={token}")
        return laptop.run("env", "-C", pai.project, *login, PAI, *arguments, **options)

    pai.project = tmp_path / "project"
    pai.project.mkdir()
    return pai


def spark_status(pai):
    return json.loads(pai("spark", "status", "--json").stdout)


def processes(lab):
    return "".join(run_on(machine, "ps -eww -o args").stdout for machine in lab.machines)


def test_tensorflow_on_spark_learns_the_digits(pai, tmp_path):
    pai.project = example_with_digits("tensorflow-on-spark", tmp_path)
    output = pai("spark", "submit", "--cluster-size", "2", "mnist.py").stdout
    assert "on 2 nodes" in output

    lines = pai("fs", "cat", "hdfs://~/mnist/predictions/part-*").stdout.splitlines()
    pairs = [line.split() for line in lines]
    assert sorted(label for label, _ in pairs) == sorted("0123456789" * 100)
    accuracy = sum(label == prediction for label, prediction in pairs) / len(pairs)
    assert accuracy >= 0.90
    assert f"Accuracy on held-out digits: {accuracy:.3f}" in output
    assert "model.keras" in pai("fs", "ls", "hdfs://~/mnist").stdout


def test_a_cluster_that_exceeds_the_slots_is_refused(pai, researcher):
    (pai.project / "app.py").touch()
    refused = pai("spark", "submit", "app.py", "--cluster_size", "3", check=False)
    assert refused.returncode == 1
    assert re.search(r"needs 3 task slots.*Spark has 2.*2 workers of 1 core", refused.stdout, re.S)
    assert not researcher.jobs()


def test_an_application_runs_as_its_user_until_its_job_is_stopped(admin, lab, pai, researcher):
    (pai.project / "linger.py").write_text(LINGER)
    pai("spark", "submit", "--detach", "--name", "linger", "linger.py")
    researcher.until("linger", lambda _: "Executors are" in researcher.log("linger"), 900)
    assert f"are {researcher.name}, with the same Python: True" in researcher.log("linger")
    assert pai("fs", "cat", "hdfs://~/lines/part-00000").stdout == "a line\n"
    [application] = spark_status(pai)["applications"]
    assert (application["user"], application["cores"]) == (researcher.name, 2)

    eventually(lambda: "sleep 3601" in processes(lab))
    stored = admin.get("secret", "-n", "pai-jobs", "spark-client")["data"]["spark-defaults.conf"]
    [secret] = re.findall(r"spark.authenticate.secret (\w+)", b64decode(stored).decode())
    logs = admin.paictl("service", "logs", "-n", "spark", "--tail", "100000").stdout
    assert "Launch command" in logs
    pages = [f"/spark/proxy/{application['id']}/environment/", "/spark/"]
    gateway = f"http://{admin.config.platform_master.address}"
    shown = [
        httpx.get(gateway + page, headers=researcher.api.headers, timeout=60) for page in pages
    ]
    assert all(application["id"] in page.text for page in shown)
    for text in (processes(lab), logs, researcher.log("linger"), *(page.text for page in shown)):
        assert secret not in text

    pai("job", "stop", "linger")
    assert researcher.ended("linger").state == "STOPPED"
    eventually(lambda: not spark_status(pai)["applications"])
    eventually(lambda: "sleep 3601" not in processes(lab))


def test_a_driver_with_another_secret_is_turned_away(pai, researcher):
    commands = [
        """sed '/authenticate.secret/s/$/x/' "$SPARK_CONF_DIR/spark-defaults.conf" >/tmp/other""",
        "spark-submit --properties-file /tmp/other $SPARK_HOME/examples/src/main/python/pi.py",
    ]
    size = {"cpu": 1, "memoryMB": 1536, "gpu": 0}
    driver = {"dockerImage": "image", "resourcePerInstance": size, "commands": commands}
    researcher.submit("job", driver, image="pai.internal/spark", paictl={"spark": True})
    researcher.until("job", lambda _: "SaslException" in researcher.log(), 600)
    assert not spark_status(pai)["applications"]


def test_the_master_listens_on_no_port_that_lacks_a_lock(admin, lab, spark):
    master = admin.config.platform_master.address
    listening = run_on(lab.machines[0], "ss -ltnH").stdout
    assert ":7077 " in listening
    assert ":6066 " not in listening
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((master, 7080), timeout=10).close()
    assert httpx.get(f"http://{master}/spark/json/").status_code in (302, 303, 307, 401)


def test_jobs_are_not_given_sparks_cores(pai, researcher):
    refused = pai("run", "--no-upload", "--cpus", "2", "true", check=False)
    assert refused.returncode == 1 and "can never start" in refused.stdout
