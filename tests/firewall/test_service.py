"""The service's manifests, as the agent will read them."""

import socket
from dataclasses import replace
from pathlib import Path

import certifi
import pytest

from pai_formats.health.objects import pod_template
from pai_formats.problems import PaiError
from pai_management.machine_paths import FIREWALL
from pai_management.services import load_catalog
from pai_management.services.manifests import WORKLOADS
from pai_platform.firewall.__main__ import DAEMON_SET, FOLDER
from pai_platform.firewall.kubernetes import Kubernetes
from pai_platform.firewall.members import OPEN_TO_JOBS
from tests.support.services import make_configuration, rendered


def declared(config):
    return {
        manifest["metadata"]["name"]: ports
        for name in load_catalog()
        for manifest in rendered(config, name)
        if manifest["kind"] in WORKLOADS
        and (ports := pod_template(manifest)["metadata"].get("annotations", {}).get(OPEN_TO_JOBS))
    }


def test_only_the_public_ports_and_the_admin_s_are_open_to_jobs(tmp_path):
    public = {"rest-server": "9186", "webportal": "9286", "pylon": "80"}
    public |= {
        "hadoop-name-node": "9000, 9870, 50070",
        "hadoop-data-node-small": "9864, 9866, 9867",
        "spark-master": "7077, 7100-7139",
    }
    assert declared(make_configuration(tmp_path)) == public
    config = make_configuration(tmp_path, {"job-firewall": {"open-ports": [3128, 22]}})
    assert declared(config) == public | {"job-firewall": "3128 22"}


def test_a_bad_port_is_refused_with_its_line(tmp_path):
    with pytest.raises(PaiError, match=r"services-configuration\.yaml:3"):
        make_configuration(tmp_path, {"job-firewall": {"open-ports": [70000]}})


def test_another_pod_network_gets_a_notice_and_only_the_guard(tmp_path):
    config = make_configuration(tmp_path)
    config = replace(config, kubernetes=replace(config.kubernetes, pod_network="none"))
    manifests = {manifest["kind"]: manifest for manifest in rendered(config, "job-firewall")}
    (agent,) = pod_template(manifests["DaemonSet"])["spec"]["containers"]
    assert {"name": "ISOLATES", "value": "false"} in agent["env"]
    assert "not isolated" in manifests["ConfigMap"]["data"]["result"]


def test_the_agent_leaves_its_tools_where_the_machine_looks():
    assert str(FOLDER) == FIREWALL


def test_kubernetes_silence_is_not_taken_for_a_stop(tmp_path):
    (tmp_path / "ca.crt").write_text(Path(certifi.where()).read_text())
    (tmp_path / "token").write_text("token")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        kubernetes = Kubernetes(f"https://127.0.0.1:{closed.getsockname()[1]}", tmp_path)
        assert not kubernetes.is_deleted(DAEMON_SET)
