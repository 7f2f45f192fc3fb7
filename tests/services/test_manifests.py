import json
import subprocess

import pytest
import yaml
from psycopg.conninfo import conninfo_to_dict

from pai_formats.health.objects import pod_template
from pai_formats.problems import PaiError
from pai_management.services import Selection, in_use, load_catalog, portal_url, preview_services
from pai_management.services.manifests import WORKLOADS, host_ports
from pai_platform.settings import Settings
from tests.support.services import SECRETS, add_service, make_configuration, rendered, secret_files


def settings_of(config, name):
    text = secret_files(rendered(config, name), f"{name}-settings")["settings.json"]
    return Settings.model_validate_json(text)


def built_in_pods(config):
    names = in_use(load_catalog(), config, Selection())
    manifests = [manifest for name in names for manifest in rendered(config, name)]
    return [pod_template(m)["spec"] for m in manifests if m["kind"] in WORKLOADS]


def test_the_rest_server_gets_awkward_secrets_unharmed(tmp_path):
    settings = settings_of(make_configuration(tmp_path), "rest-server")
    assert settings.admin_password.get_secret_value() == SECRETS.admin_password
    assert settings.token_secret.get_secret_value() == SECRETS.jwt_secret
    database = conninfo_to_dict(settings.database_url.get_secret_value())
    assert (database["password"], database["host"]) == (SECRETS.database_password, "10.254.0.11")


def test_each_process_gets_only_the_secrets_that_it_needs(tmp_path):
    config = make_configuration(tmp_path)
    server, portal, test = (
        settings_of(config, name) for name in ["rest-server", "webportal", "end-to-end-test"]
    )
    for other in (portal, test):
        assert not (other.database_url or other.token_secret or other.admin_password)
    assert not portal.self_test_password
    assert test.self_test_password
    assert test.self_test_password == server.self_test_password


def test_configured_ports_reach_the_pods_and_their_settings(tmp_path):
    sections = {
        "rest-server": {"server-port": 1186},
        "webportal": {"server-port": 1286},
        "pylon": {"port": 8080, "pages-port": 1287, "notebook-port": 1288},
    }
    config = make_configuration(tmp_path, sections)
    ports = {name: list(host_ports(rendered(config, name))) for name in [*sections, "postgresql"]}
    assert ports == {
        "rest-server": [1186],
        "webportal": [1286],
        "pylon": [8080, 1287, 1288],
        "postgresql": [],
    }
    settings = settings_of(config, "webportal")
    assert (settings.portal_port, settings.api_url) == (1286, "http://192.0.2.1:1186")


def test_secrets_are_in_secrets_only(tmp_path):
    config = make_configuration(tmp_path)
    public = [m for name in load_catalog() for m in rendered(config, name) if m["kind"] != "Secret"]
    for secret in (SECRETS.admin_password, SECRETS.jwt_secret, SECRETS.database_password):
        assert json.dumps(secret)[1:-1] not in json.dumps(public)


def test_the_services_run_on_the_master_and_leave_a_small_one_room_for_a_job(tmp_path):
    pods = built_in_pods(make_configuration(tmp_path))
    elsewhere = [pod for pod in pods if pod["nodeSelector"] != {"pai-master": "true"}]
    assert len(elsewhere) == 4  # The firewall, node-exporter, and the storage's mount and disks.
    assert not any("cpu" in pod["containers"][0]["resources"]["requests"] for pod in elsewhere)
    containers = [c for pod in pods if pod not in elsewhere for c in pod["containers"]]
    requests = [container["resources"]["requests"]["cpu"] for container in containers]
    assert sum(int(cpu.removesuffix("m")) for cpu in requests) < 300


def test_a_preview_hides_an_admins_secrets_too(tmp_path):
    template = """
        apiVersion: v1
        kind: Secret
        metadata: {name: wiki}
        stringData: {key: {{ settings.key }}}
    """
    add_service(tmp_path, "wiki", template)
    config = make_configuration(tmp_path, {"wiki": {"key": "open sesame"}})
    assert secret_files(rendered(config, "wiki"), "wiki") == {"key": "open sesame"}
    shown = yaml.safe_load_all(preview_services(load_catalog(tmp_path).values(), config))
    values = [value for m in shown if m["kind"] == "Secret" for value in m["data"].values()]
    assert set(values) == {"(hidden)"}


@pytest.mark.parametrize(
    ("template", "fault"),
    [
        ("kind: ConfigMap", "lacks the key 'apiVersion'"),
        ("{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}}", "lacks the key 'spec'"),
        ("- a list", "has the wrong shape"),
    ],
)
def test_a_malformed_object_is_refused_with_its_file(tmp_path, template, fault):
    add_service(tmp_path, "wiki", template)
    with pytest.raises(PaiError, match=rf"main\.yaml\.j2: .*{fault}"):
        rendered(make_configuration(tmp_path), "wiki")


def test_sharing_and_sign_in_settings_reach_the_rest_server(tmp_path):
    sections = {
        "virtual-clusters": {"default": {"capacity": 1}, "vision": {"capacity": 3, "pool": "fast"}},
        "pools": {"fast": {"machines": ["two"], "fit": "worst"}},
        "oidc": {"issuer": "https://id.example.org", "client-id": "pai", "client-secret": "sesame"},
    }
    config = make_configuration(tmp_path, sections)
    settings = settings_of(config, "rest-server")
    assert settings.virtual_clusters["vision"].pool == "fast"
    assert settings.pools["fast"].machines == (config.machines[1].node_name,)
    assert settings.oidc.client_secret.get_secret_value() == "sesame"
    assert not settings_of(config, "webportal").oidc.client_secret


@pytest.mark.parametrize(("allowed", "level"), [(False, "baseline"), (True, "privileged")])
def test_jobs_are_held_to_baseline_unless_a_pool_allows_the_host_network(tmp_path, allowed, level):
    config = make_configuration(tmp_path, {"pools": {"default": {"allow-host-network": allowed}}})
    labels = {
        m["metadata"]["name"]: m["metadata"]["labels"]
        for m in rendered(config, "cluster-configuration")
    }
    assert labels["pai-jobs"]["pod-security.kubernetes.io/enforce"] == level


def test_with_tls_the_key_goes_only_to_those_that_listen(tmp_path):
    config = make_configuration(tmp_path, {"tls": True})
    for name, listens in [("rest-server", True), ("webportal", True), ("end-to-end-test", False)]:
        files = secret_files(rendered(config, name), f"{name}-settings")
        settings = settings_of(config, name)
        assert settings.api_url == "https://192.0.2.1:9186"
        assert settings.tls.certificate_file.name in files
        assert (settings.tls.key_file.name in files) == listens
    assert portal_url(config) == "https://192.0.2.1"


def test_the_portals_address_is_one_that_a_given_certificate_covers(tmp_path):
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=pai -keyout key -out certificate"
    names = "subjectAltName=DNS:*.example.org,DNS:pai.example.org"
    subprocess.run([*request.split(), "-addext", names], cwd=tmp_path, check=True)
    tls = {"certificate-file": "certificate", "key-file": "key"}
    assert portal_url(make_configuration(tmp_path, {"tls": tls})) == "https://pai.example.org"
