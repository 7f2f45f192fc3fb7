"""The service's settings, and the end-to-end test's history."""

import json
from datetime import UTC, datetime

import kubernetes
import pytest

from pai_formats.problems import PaiError
from pai_management.services.manifests import host_ports
from pai_platform import self_test
from pai_platform.self_test_history import KEPT, Run, extend_history, read_history
from tests.support.dashboard import start_service
from tests.support.services import SECRETS, make_configuration, rendered, secret_files


@pytest.mark.parametrize(
    ("sections", "port"),
    [
        ({}, 9090),
        ({"k8s-dashboard": {"server-port": 7000}}, 7000),
        ({"k8s-dashboard": {"server-port": 7000, "api-servers-url": "of OpenPAI"}}, 7000),
        ({"webportal": {"server-port": 9090}}, 9089),
    ],
)
def test_its_port(tmp_path, sections, port):
    config = make_configuration(tmp_path, sections)
    assert list(host_ports(rendered(config, "k8s-dashboard"))) == [port]
    assert f"127.0.0.1:{port};" in secret_files(rendered(config, "pylon"), "pylon")["nginx.conf"]


def test_a_port_that_is_taken_is_refused(tmp_path):
    with pytest.raises(PaiError, match="k8s-dashboard cannot have port 9186"):
        make_configuration(tmp_path, {"k8s-dashboard": {"server-port": 9186}})


def test_it_speaks_tls_is_closed_to_jobs_and_holds_none_of_the_servers_secrets(tmp_path):
    config = make_configuration(tmp_path, {"tls": True})
    manifests = rendered(config, "k8s-dashboard")
    own = secret_files(manifests, "k8s-dashboard-settings")
    servers = secret_files(rendered(config, "rest-server"), "rest-server-settings")
    settings = json.loads(own["settings.json"])
    assert settings["tls"]
    assert "PRIVATE KEY" in own["key.pem"]
    assert not {"database_url", "token_secret", "admin_password"} & settings.keys()
    assert settings["dashboard_key"] == json.loads(servers["settings.json"])["dashboard_key"]
    assert settings["dashboard_key"] != SECRETS.jwt_secret
    assert "pai/open-to-jobs" not in json.dumps(manifests)


def test_the_history_is_bounded_and_an_outage_takes_one_place_in_it():
    stored = "damaged"
    for number in range(400):
        ok = number < 200
        run = Run(at=datetime.now(UTC), ok=ok, seconds=number, detail="ran" if ok else "x" * 9000)
        stored = extend_history(stored, run)
    runs = read_history(stored)
    assert len(runs) == KEPT
    assert [(run.ok, run.count, run.seconds) for run in runs[:2]] == [
        (False, 200, 399),
        (True, 1, 199),
    ]
    assert len(stored) < 20_000


def test_the_end_to_end_test_keeps_its_history_with_the_rights_that_it_has(plane, config):
    start_service(plane, config, "end-to-end-test")
    login = kubernetes.client.Configuration(host=plane.url)
    login.ssl_ca_cert, login.proxy = str(plane.authority), None
    bearer = f"Bearer {plane.token_of('end-to-end-test')}"
    core = kubernetes.client.CoreV1Api(kubernetes.client.ApiClient(login, "Authorization", bearer))
    for result in (self_test.Result(True, "it ran.", 4, 60), self_test.Result(False, "No.", 1, 60)):
        assert self_test._publish(core, "pai", result)
    stored = plane.get("/api/v1/namespaces/pai/configmaps/end-to-end-test-result")["data"]
    assert [run.detail for run in read_history(stored["history"])] == ["No.", "it ran."]
    assert stored["ok"] == "false"
