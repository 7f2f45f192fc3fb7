"""The three real programs on loopback, with the files and arguments that their pods get.

Machine `one` is this host, with stand-in cards. Nothing answers for machine `two`.
"""

import email
import email.policy
import json
import re
import ssl
import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from pai_formats.gpus import METRICS_FOLDER, Slot
from pai_management.config import resolve_certificate
from pai_management.progress import Progress
from pai_platform import jobs, monitoring
from pai_platform.device_plugin.machine import Machine
from pai_platform.device_plugin.metrics import MetricsFile
from pai_platform.settings import Settings
from tests.services.test_pylon import running_gateway
from tests.support.admin import eventually
from tests.support.api_server import plain_settings, serving
from tests.support.postgres import database_url, free_port  # noqa: F401
from tests.support.prometheus import running
from tests.support.services import make_configuration, rendered, secret_files
from tests.support.stored_jobs import StoredJob, add_machine, v2_job
from tests.support.webhook import webhook

SMTP_PASSWORD = 'a mail "pass": {{ word }} #\''
ONE = "127.0.8.1"


@contextmanager
def mail_server(folder, received):
    """It insists on STARTTLS and a login."""
    resolve_certificate(make_configuration(folder, {"tls": True}), Progress())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "tls/certificate.pem", folder / "tls/key.pem")

    async def take(server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        received.append((envelope.rcpt_tos, message))
        return "250 OK"

    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=login == (b"sender", SMTP_PASSWORD.encode()), handled=False)

    server = Controller(
        SimpleNamespace(handle_DATA=take),
        "127.0.0.1",
        free_port(),
        ready_timeout=60,
        tls_context=tls,
        require_starttls=True,
        authenticator=check,
        auth_required=True,
        auth_exclude_mechanism=["LOGIN"],  # aiosmtpd words its questions as no other server does.
    )
    server.start()
    try:
        yield f"127.0.0.1:{server.port}"
    finally:
        server.stop()


def as_in_its_pod(config, name):
    """But for the paths and the addresses, and with the long waits cut."""
    manifests, folder = rendered(config, name), config.folder / name
    folder.mkdir()
    (folder / "token").write_text("no kubelet reads this")
    port = config.services.sections[name]["port"]
    address = ONE if name == "node-exporter" else "127.0.0.1"
    changes = {
        "/etc/pai|/var/run/secrets/kubernetes.io/serviceaccount": folder,
        "/var/lib/pai": folder / "data",
        "/var/lib/cards": f"{config.folder}{METRICS_FOLDER}",
        "=/host/?": "=/",
        r"192\.0\.2\.": "127.0.8.",
        r"0\.0\.0\.0": address,
        ":10250": f":{free_port()}",
        '"5s"': '"1s"',
        "for: 30s": "for: 1s",
    }

    def local(text):
        for pattern, replacement in changes.items():
            text = re.sub(pattern, str(replacement), text)
        return text

    for file, text in secret_files(manifests, name).items():
        (folder / file).write_text(local(text))
    [pod] = (each["spec"]["template"]["spec"] for each in manifests if "spec" in each)
    command = [local(word) for word in pod["containers"][0]["command"]]
    trust = ["env", f"SSL_CERT_FILE={config.folder}/tls/certificate.pem"]
    return running([*trust, *command], folder / "log", f"http://{address}:{port}/", 401)


@contextmanager
def cards_held_by(pod, root):
    slots = [Slot(0, "GPU-0", 'The "T4"', pod=f"pai-jobs/{pod}"), Slot(1, "GPU-1", "T4", fault="!")]
    has_ended = threading.Event()

    def report():
        file = MetricsFile(Machine(root))
        while not has_ended.wait(0.1):
            file.update(slots, {"GPU-0": {"utilization_ratio": 0.5}})

    thread = threading.Thread(target=report)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


@pytest.fixture
def stack(database_url, tmp_path):  # noqa: F811
    mails, calls, beats = [], [], []
    values = plain_settings(database_url, tmp_path)
    with ExitStack() as running_now:
        enter = running_now.enter_context
        sections = {
            "prometheus": {"port": free_port(), "scrape-interval": 5},
            "node-exporter": {"port": free_port()},
            "alert-manager": {
                "port": free_port(),
                "receiver": ["a@example.org", "b@example.org"],
                "smtp-url": enter(mail_server(tmp_path, mails)),
                "smtp-from": "cluster@example.org",
                "smtp-auth-username": "sender",
                "smtp-auth-password": SMTP_PASSWORD,
                "webhook-url": f"{enter(webhook(calls.append))}/hook?key=sesame",
                "heartbeat-url": f"{enter(webhook(beats.append))}/ping/sesame",
            },
        }
        gateway = enter(running_gateway(tmp_path, values["api_port"], free_port(), **sections))
        config = make_configuration(
            tmp_path, {"rest-server": {"server-port": values["api_port"]}, **sections}
        )
        text = secret_files(rendered(config, "rest-server"), "rest-server-settings")[
            "settings.json"
        ]
        settings = Settings.model_validate_json(text.replace("192.0.2.1", "127.0.0.1")).monitoring
        api = enter(serving(values | {"monitoring": settings}))
        add_machine(api.database)
        api.as_user("ada").post("/api/v2/jobs", json=v2_job(gpus=1)).raise_for_status()
        StoredJob(api, "ada").start()
        pod = jobs.job_detail(api.database, "ada", "train").tasks[0].runs[0].pod
        enter(cards_held_by(pod, tmp_path))
        for name in ("node-exporter", "alert-manager", "prometheus"):
            enter(as_in_its_pod(config, name))
        sent = {"mails": mails, "calls": calls, "beats": beats}
        yield SimpleNamespace(api=api, config=config, gateway=gateway, **sent)


def test_the_programs_together(stack):
    """One test, since they take seconds to start and to scrape."""
    a_dead_machine_is_told_by_mail_and_webhook(stack)
    the_heartbeat_goes_to_its_receiver_alone(stack)
    load_is_measured_and_a_card_names_its_job(stack)
    every_query_of_grafanas_dashboards_runs(stack)
    nothing_answers_without_its_password(stack)
    the_gateway_lets_only_admins_through(stack)


def a_dead_machine_is_told_by_mail_and_webhook(stack):
    call = eventually(lambda: [c for c in stack.calls if "MachineDown" in str(c)])[0]
    assert call["path"] == "/hook?key=sesame"
    assert [alert["labels"]["machine"] for alert in call["alerts"]] == ["two"]
    receivers, mail = eventually(lambda: [m for m in stack.mails if "Down" in m[1]["Subject"]])[0]
    assert receivers == ["a@example.org", "b@example.org"]
    assert mail["Subject"] == "[pai] Firing: MachineDown on two"
    assert re.search(r"UTC: two does not answer.*\s+Fix: Check", mail.get_body().get_content())
    firing = stack.api.as_user("admin").get("/api/v2/alerts").json()
    assert ("MachineDown", "two") in [(alert["name"], alert["machine"]) for alert in firing]


def the_heartbeat_goes_to_its_receiver_alone(stack):
    beat = eventually(lambda: stack.beats)[0]
    assert (beat["path"], beat["status"]) == ("/ping/sesame", "firing")
    assert {each["commonLabels"]["alertname"] for each in stack.beats} == {"MasterHeartbeat"}
    shown = stack.api.as_user("admin").get("/api/v2/alerts").text
    assert "Heartbeat" not in str([shown, stack.calls, [m["Subject"] for _, m in stack.mails]])


def load_is_measured_and_a_card_names_its_job(stack):
    prometheus = monitoring.Prometheus(stack.api.settings.monitoring)
    [(labels, value)] = eventually(
        lambda: prometheus.now('pai_gpu_utilization_ratio{username!=""}')
    )
    owner = [labels[key] for key in ("username", "job_name", "role_name", "task_index", "model")]
    assert (owner, value) == (["ada", "train", "worker", "0", 'The "T4"'], 0.5)
    eventually(lambda: prometheus.now("pai_machine_cpu_ratio"))
    one, two = monitoring.machine_loads(prometheus)
    assert (one.is_up, two.is_up, two.cpu) == (True, False, None)
    assert 0 <= one.cpu <= 1 and 0 < one.memory < 1
    assert [(card.is_healthy, card.utilization) for card in one.gpus] == [
        (True, 0.5),
        (False, None),
    ]
    assert prometheus.now('pai_jobs{state="running"} == 1 and on () pai_database_up == 1')
    eventually(lambda: prometheus.now('pai_http_request_seconds_count{route="submit_job"} == 1'))


def every_query_of_grafanas_dashboards_runs(stack):
    prometheus = monitoring.Prometheus(stack.api.settings.monitoring)
    manifests = rendered(stack.config, "grafana")
    [source] = json.loads(secret_files(manifests, "grafana")["sources.yaml"])["datasources"]
    login = (source["basicAuthUser"], source["secureJsonData"]["basicAuthPassword"])
    assert httpx.get(f"{source['url']}/-/ready", auth=login, trust_env=False).is_success

    groups = json.loads((stack.config.folder / "prometheus/series.json").read_text())["groups"]
    recorded = {rule["record"] for group in groups for rule in group["rules"]}
    [dashboards] = (each["data"] for each in manifests if each["kind"] == "ConfigMap")
    for dashboard in map(json.loads, dashboards.values()):
        queries = [panel["targets"][0]["expr"] for panel in dashboard["panels"]]
        choices = dashboard["templating"]["list"]
        queries += [re.fullmatch(r"label_values\((.*), \w+\)", c["query"])[1] for c in choices]
        for query in queries:
            query = query.replace("$__rate_interval", "1m")
            for choice in choices:
                query = query.replace(f"${choice['name']}", choice["allValue"])
            # Here there is no kubelet, and the cards tell little. test_rules.py has those series.
            assert prometheus.now(query) or recorded & set(re.findall(r"\w+", query)), query


def nothing_answers_without_its_password(stack):
    sections, settings = stack.config.services.sections, stack.api.settings.monitoring
    of_prometheus = (settings.username, settings.password.get_secret_value())
    for url, login in [
        (f"{settings.url}/api/v1/query?query=up", None),
        (f"http://{ONE}:{sections['node-exporter']['port']}/metrics", of_prometheus),
        (f"http://127.0.0.1:{sections['alert-manager']['port']}/api/v2/alerts", of_prometheus),
        (f"{stack.api.url}/metrics", of_prometheus),
    ]:
        assert httpx.get(url, trust_env=False).status_code == 401
        assert httpx.get(url, auth=login, trust_env=False).status_code == 401


def the_gateway_lets_only_admins_through(stack):
    http = stack.gateway.http
    admin, user = (stack.api.as_user(name).headers["Authorization"] for name in ("admin", "ada"))
    for path in ("/prometheus/api/v1/alerts", "/alert-manager/api/v2/alerts"):
        assert http.get(path).status_code == 401
        assert http.get(path, headers={"Authorization": user}).status_code == 403
        assert "MachineDown" in http.get(path, headers={"Authorization": admin}).text

    silence = {
        "matchers": [{"name": "machine", "value": "two", "isRegex": False}],
        "startsAt": "2020-01-01T00:00:00Z",
        "endsAt": "2100-01-01T00:00:00Z",
        "createdBy": "admin",
        "comment": "It is being repaired.",
    }
    silences = "/alert-manager/api/v2/silences"
    pages = f"http://127.0.0.1:{stack.gateway.pages_port}"
    cookie = {"Cookie": f"pai-pai-session={admin.removeprefix('Bearer ')}"}
    assert http.get(f"{pages}/prometheus/api/v1/alerts", headers=cookie).is_success
    assert http.post(pages + silences, json=silence, headers=cookie).status_code == 403
    assert http.post(silences, json=silence, headers=cookie).status_code == 401
    assert http.post(silences, json=silence, headers={"Authorization": admin}).is_success
    for change in ("api/v1/admin/tsdb/clean_tombstones", "-/quit"):
        assert http.post(f"/prometheus/{change}", headers={"Authorization": admin}).is_error
    assert http.get("/grafana/d/jobs?a=1").headers["Location"] == "http://127.0.0.1:3000/d/jobs?a=1"
