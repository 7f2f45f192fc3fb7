import json
import subprocess
import sys

import pytest

from pai_formats.health.diagnosis import event_fault
from pai_formats.health.objects import pod_template
from pai_formats.problems import PaiError
from pai_management.services import load_catalog
from pai_management.services.catalog import BUILT_IN
from pai_management.tools.engines import ENGINES
from tests.support.services import make_configuration, rendered, secret_files


def worker_of(config):
    [workers] = (m for m in rendered(config, "spark") if m["kind"] == "DaemonSet")
    [container] = pod_template(workers)["spec"]["containers"]
    return container, {variable["name"]: variable.get("value") for variable in container["env"]}


def properties_of(manifests, secret):
    lines = secret_files(manifests, secret)["spark-defaults.conf"].splitlines()
    return dict(line.split(" ", 1) for line in lines if line.startswith("spark."))


def test_spark_offers_no_more_than_its_pod_takes_from_the_jobs(tmp_path):
    config = make_configuration(tmp_path, {"spark": {"cores": 2, "memory": "4Gi"}})
    container, variables = worker_of(config)
    assert container["resources"] == {"limits": {"cpu": 2, "memory": "4096Mi"}}
    assert (variables["SPARK_WORKER_CORES"], variables["SPARK_WORKER_MEMORY"]) == ("2", "2048m")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"cores": 3}, "3 cores on each worker: two has 2"),
        ({"memory": "5Gi"}, "5120 MiB on each worker: two has 4096"),
        ({"memory": "1Gi"}, "do not fit"),
    ],
)
def test_a_slice_that_cannot_be_is_refused_at_its_line(tmp_path, keys, words):
    with pytest.raises(PaiError, match=words) as refusal:
        make_configuration(tmp_path, {"spark": keys})
    assert refusal.value.problems[0].where.endswith("services-configuration.yaml:2")


def test_the_secret_is_required_and_lies_in_secrets_only(tmp_path):
    manifests = rendered(make_configuration(tmp_path), "spark")
    daemons, drivers = (properties_of(manifests, s) for s in ("spark-settings", "spark-client"))
    assert (daemons["spark.authenticate"], daemons["spark.master.rest.enabled"]) == (
        "true",
        "false",
    )
    secret = daemons["spark.authenticate.secret"]
    assert secret == drivers["spark.authenticate.secret"]
    assert secret not in json.dumps([m for m in manifests if m["kind"] != "Secret"])


def test_the_dev_box_s_tools_look_for_spark_at_its_configured_port(tmp_path):
    config = make_configuration(tmp_path, {"spark": {"port": 7177}})
    ports = {engine.name: engine.port_on_master(config) for engine in ENGINES}
    assert ports == {"hadoop": 9000, "spark": 7177}


def test_spark_starts_only_when_named():
    assert load_catalog()["spark"].declared.optional


def test_a_long_pull_is_not_taken_for_the_failed_mount_before_it():
    pod = {"kind": "Pod", "metadata": {"name": "spark-master"}, "spec": {}, "status": {}}
    assert event_fault(pod, [{"reason": "FailedMount"}])
    assert not event_fault(pod, [{"reason": "FailedMount"}, {"reason": "Pulling"}])


def test_a_busy_api_server_is_not_taken_for_a_missing_volume():
    pod = {"kind": "Pod", "metadata": {"name": "spark-master"}, "spec": {}, "status": {}}
    busy, missing = (
        event_fault(pod, [{"reason": "FailedMount", "message": said}])
        for said in ("failed to sync configmap cache: timed out", 'configmap "script" not found')
    )
    assert busy.patience_seconds > missing.patience_seconds
    assert "template" in missing.fix and "template" not in busy.fix


def test_tensorflow_on_spark_is_told_its_address_when_it_is_imported(tmp_path):
    (tmp_path / "tensorflowonspark").mkdir()
    (tmp_path / "tensorflowonspark/util.py").write_text("def get_ip_address(): return 'guessed'")
    program = "from tensorflowonspark import util; print(util.get_ip_address())"
    path = {"PYTHONPATH": f"{BUILT_IN}/spark:{tmp_path}"}
    for given, wanted in (({}, "guessed"), ({"SPARK_LOCAL_HOSTNAME": "10.244.1.7"}, "10.244.1.7")):
        printed = subprocess.check_output([sys.executable, "-Bc", program], env=path | given)
        assert printed.decode().strip() == wanted
