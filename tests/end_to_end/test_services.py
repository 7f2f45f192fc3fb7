"""The built-in services, on the lab."""

import json
import socket
import ssl

import httpx
import pytest
import yaml

from pai_client import Client
from tests.support.admin import eventually
from tests.support.lab import run_on
from tests.support.services import copy_of, states

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(900)]

JOB = """
protocolVersion: 2
name: {name}
type: job
prerequisites: [{{name: python, type: dockerimage, uri: "paictl/python:bundled"}}]
taskRoles:
  main:
    dockerImage: python
    resourcePerInstance: {{cpu: 1, memoryMB: 64, gpu: 0}}
    commands: [echo $((6 * 7))]
"""


@pytest.fixture
def disturbed(admin):
    """For a test that stops or changes built-in services."""
    yield admin
    admin.paictl("service", "start", "-n", *states(admin))


def pods(admin):
    items = admin.get("pods", "-n", "pai")["items"]
    return {pod["metadata"]["labels"]["app"]: pod["metadata"]["uid"] for pod in items}


def log_in(admin, password, root="http://{}/rest-server", **options):
    url = root.format(admin.config.platform_master.address) + "/api/v2/authn/basic/login"
    form = {"username": "admin", "password": password}
    return httpx.post(url, data=form, trust_env=False, timeout=20, **options)


def with_settings(admin, folder, **sections):
    changed = copy_of(admin, folder)
    file = changed.folder / "services-configuration.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | sections))
    return changed


def exposed_ports(machine):
    """Those that answer from outside the cluster, each as (address, port), but for SSH's."""
    listeners = run_on(machine, "ss -Hltn not src 127.0.0.0/8 and not src [::1] and not sport 22")
    ports = {int(line.split()[3].rpartition(":")[2]) for line in listeners.stdout.splitlines()}
    return list(filter(answers, ((machine.address, port) for port in sorted(ports))))


def answers(port):
    try:
        socket.create_connection(port, timeout=30).close()
    except ConnectionRefusedError:
        return False
    return True


def speaks_tls(port):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with socket.create_connection(port, timeout=30) as connection:
        try:
            context.wrap_socket(connection).close()
        except ssl.SSLError:
            return False
    return True


def await_self_test(admin):
    def passed():
        shown = admin.paictl("service", "status", "-n", "end-to-end-test", "--json").stdout
        (status,) = json.loads(shown)
        return status["state"] == "ready" and status["detail"].startswith("Passed")

    eventually(passed, 300)


def test_the_self_test_passes_without_gpus(admin):
    assert not any(machine.hardware.gpus for machine in admin.config.machines)
    await_self_test(admin)


def test_an_unchanged_run_changes_nothing_and_says_where_the_portal_is(admin):
    admin.paictl("service", "start")
    before = pods(admin)
    output = admin.paictl("service", "start").stdout
    assert output.count("is unchanged") == len(states(admin))
    assert pods(admin) == before
    assert f"The portal is at http://{admin.config.platform_master.address}\n" in output
    assert admin.password not in output.replace("default-pai-admin-password", "")


def test_history_outlives_a_stop_and_a_refused_delete(disturbed):
    admin = disturbed
    with admin.client() as client:
        job = client.submit(JOB.format(name="remembered")).id
        assert client.wait(job, timeout=300).succeeded

    refused = admin.paictl("service", "delete", stdin="n\n", check=False)
    assert refused.returncode == 1
    master = admin.config.platform_master.hostname
    assert f"job history, in /datastorage/postgresql on {master} (" in refused.stdout
    assert f"/datastorage/rest-server on {master} (" in refused.stdout

    admin.paictl("service", "stop")
    assert pods(admin) == {}
    admin.paictl("service", "start")
    with admin.client() as client:
        assert "42" in client.logs(job).splitlines()
        client.delete(job)


def test_a_service_deleted_by_name_stays_off_and_the_rest_runs_on(disturbed):
    admin = disturbed
    before = pods(admin)
    admin.paictl("service", "delete", "-n", "end-to-end-test")  # A question would fail: no stdin.
    del before["end-to-end-test"]
    assert pods(admin) == before
    assert "end-to-end-test" not in admin.kubectl("get", "secrets,roles,configmaps", "-n", "pai")

    assert "end-to-end-test stays off" in admin.paictl("service", "start").stdout
    assert states(admin)["end-to-end-test"] == "off"


def test_a_held_port_is_named_before_anything_is_applied(disturbed, lab, tmp_path):
    before, master = pods(disturbed), lab.machines[0]
    changed = with_settings(disturbed, tmp_path, pylon={"port": 8099})
    run_on(master, "systemd-run --unit holder systemd-socket-activate -l 8099 true")
    try:
        eventually(lambda: run_on(master, "ss -Hltn sport 8099").stdout)
        failed = changed.paictl("service", "start", check=False)
    finally:
        run_on(master, "systemctl stop holder")
    assert failed.returncode == 1
    assert "pylon needs port 8099, which systemd-socket- (process " in failed.stdout
    assert pods(disturbed) == before


def test_with_the_database_down_a_login_fails_clearly_and_then_recovers(disturbed):
    admin = disturbed
    admin.kubectl("scale", "statefulset/postgresql", "--replicas=0", "-n", "pai")
    eventually(lambda: "postgresql" not in pods(admin))
    response = log_in(admin, admin.password)
    assert response.status_code == 503
    assert "database" in response.json()["message"]

    admin.paictl("service", "start", "-n", "postgresql")
    eventually(lambda: log_in(admin, admin.password).status_code == 200)


def test_a_changed_password_applies_and_tls_covers_every_port(disturbed, lab, tmp_path):
    old, new = disturbed.password, 'a "new" one: $HOME {{ 7 }}'
    sections = {"tls": True, "rest-server": {"default-pai-admin-password": new}}
    admin = with_settings(disturbed, tmp_path, **sections)
    database = pods(admin)["postgresql"]
    admin.kubectl("delete", "configmap", "end-to-end-test-result", "-n", "pai")
    admin.paictl("service", "refresh")
    assert pods(admin)["postgresql"] == database

    certificate = admin.folder / "tls" / "certificate.pem"
    trust = ssl.create_default_context(cafile=certificate)
    assert log_in(admin, new, "https://{}/rest-server", verify=trust).status_code == 200
    assert log_in(admin, old, "https://{}:9186", verify=trust).status_code in (400, 401)
    master = admin.config.platform_master.address
    for port in (443, 9286):
        page = f"https://{master}:{port}/"
        assert httpx.get(page, verify=trust, trust_env=False, follow_redirects=True).is_success
    for port in (80, 9186, 9286):
        with pytest.raises(httpx.TransportError):
            httpx.get(f"http://{master}:{port}/healthz", trust_env=False)
    ports = [port for machine in lab.machines for port in exposed_ports(machine)]
    assert (str(master), 9186) in ports
    assert [port for port in ports if not speaks_tls(port)] == []
    with Client(f"https://{master}:9186", trust=certificate) as client:
        client.login("admin", new)
    await_self_test(admin)
