"""The real Prometheus on loopback, holding the series and firing the alerts that a test gives."""

import json
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import bcrypt
import httpx

from pai_platform import monitoring
from pai_platform.settings import Monitoring
from tests.support.postgres import free_port

STEP_SECONDS = 15
PASSWORD = "the-password-of-prometheus"


@dataclass
class Series:
    name: str
    labels: dict
    values: list
    """One for each 15 seconds. None is a gap."""
    end: float | None = None
    """The time of the last. Unset: now, and that value then stays."""


@dataclass
class Server:
    settings: Monitoring
    process: subprocess.Popen


@contextmanager
def running(command, log, url, status=200):
    """One of Prometheus' programs, from when it answers at `url`."""
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        while _status_at(url) != status:
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def running_prometheus(folder, series=(), alerts=()):
    """An alert is its labels, with `alertname`, and may have a `summary` and a `fix`."""
    folder, port = folder / "prometheus", free_port()
    folder.mkdir()
    settings = Monitoring(url=f"http://127.0.0.1:{port}", password=PASSWORD)
    _store(folder, series)
    lasting = [
        {"record": each.name, "expr": f"vector({each.values[-1]})", "labels": each.labels}
        for each in series
        if each.end is None and each.values[-1] is not None
    ]
    groups = [
        {"name": "series", "interval": f"{STEP_SECONDS}s", "rules": lasting},
        {"name": "alerts", "interval": "200ms", "rules": [_rule(**alert) for alert in alerts]},
    ]
    hashed = bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()
    (folder / "rules.json").write_text(json.dumps({"groups": groups}))
    (folder / "settings.json").write_text(json.dumps({"rule_files": ["rules.json"]}))
    (folder / "web.json").write_text(json.dumps({"basic_auth_users": {settings.username: hashed}}))
    command = [
        *("prometheus", f"--web.listen-address=127.0.0.1:{port}"),
        *(f"--config.file={folder}/settings.json", f"--web.config.file={folder}/web.json"),
        f"--storage.tsdb.path={folder}/data",
    ]
    ready = f"http://{settings.username}:{PASSWORD}@127.0.0.1:{port}/-/ready"
    with running(command, folder / "log", ready) as process:
        while len(monitoring.firing_alerts(monitoring.Prometheus(settings))) < len(alerts):
            time.sleep(0.05)
        yield Server(settings, process)


def _store(folder, series):
    now, lines = int(time.time()) - 1, []
    if now % STEP_SECONDS == 0:
        now -= 1  # A sample on the edge between two of a chart's steps would count in both.
    for each in sorted(series, key=lambda each: each.name):
        labels = ",".join(
            f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in each.labels.items()
        )
        first = int(each.end or now) - STEP_SECONDS * (len(each.values) - 1)
        lines += [
            f"{each.name}{{{labels}}} {value} {first + STEP_SECONDS * position}\n"
            for position, value in enumerate(each.values)
            if value is not None
        ]
    if lines:
        (folder / "samples").write_text("".join(lines) + "# EOF\n")
        command = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "samples", "data"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def _rule(alertname, summary="", fix="", **labels):
    annotations = {"summary": summary, "fix": fix}
    return {"alert": alertname, "expr": "vector(1)", "labels": labels, "annotations": annotations}


def _status_at(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False, verify=False).status_code
    return None
