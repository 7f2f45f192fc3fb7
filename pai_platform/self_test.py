"""The end-to-end test: a small job and a file in HDFS, through the REST server as any user's."""

import hashlib
import json
import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

import kubernetes
from urllib3.exceptions import HTTPError

from pai_client import Client, JobStatus, PaiError, Problem, UnavailableError
from pai_platform.self_test_history import HISTORY_KEY, RESULT_CONFIG_MAP, Run, extend_history
from pai_platform.settings import SELF_TEST_USER, Settings

logger = logging.getLogger(__name__)

JOB_SECONDS = 600
SECONDS_AFTER_FAILURE = 300
SECONDS_AFTER_OUTAGE = 10

# The answer is in neither the job's file nor its environment, so only a real run can print it.
_PROGRAM = "import hashlib, os; print('answer', hashlib.sha256(os.environb[b'NONCE']).hexdigest())"


@dataclass(frozen=True)
class Result:
    ok: bool
    detail: str
    seconds: float
    seconds_to_next: float
    at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def text(self) -> str:
        return f"{'Passed' if self.ok else 'Failed'} {self.at:%Y-%m-%d %H:%M} UTC: {self.detail}"


def main(settings: Settings) -> None:
    kubernetes.config.load_incluster_config()
    core = kubernetes.client.CoreV1Api()
    while True:
        result = run_once(settings)
        logger.info("%s", result.text)
        published = _publish(core, settings.namespace, result)
        time.sleep(result.seconds_to_next if published else SECONDS_AFTER_OUTAGE)


def run_once(settings: Settings, job_seconds: float = JOB_SECONDS) -> Result:
    """After a failure the next run comes sooner, so that a repair shows."""
    interval = settings.self_test_interval_seconds
    started = time.monotonic()
    try:
        with _logged_in(settings) as client:
            status = _run_job(client, settings, job_seconds)
            seconds = time.monotonic() - started
            of_hdfs = _try_hdfs(client)
    except PaiError as error:
        pause = (
            SECONDS_AFTER_OUTAGE if isinstance(error, UnavailableError) else SECONDS_AFTER_FAILURE
        )
        cause = " ".join(str(error).split())
        return Result(False, cause, time.monotonic() - started, min(pause, interval))
    detail = f"a job ran on {status.tasks[0].machine} in {seconds:.0f} s."
    return Result(True, detail + of_hdfs, seconds, interval)


@contextmanager
def _logged_in(settings: Settings) -> Iterator[Client]:
    trust = settings.tls.client_context() if settings.tls else None
    with Client(settings.api_url, trust=trust) as client:
        client.login(SELF_TEST_USER, settings.self_test_password.get_secret_value())
        try:
            yield client
        finally:
            client.logout()


def _run_job(client: Client, settings: Settings, job_seconds: float) -> JobStatus:
    nonce = secrets.token_hex(16)
    _clear_old_jobs(client)
    job = client.submit(_job_file(nonce, settings.default_job_image)).id
    status = client.wait(job, timeout=job_seconds)
    _check(status, client.logs(job), nonce)
    return status


def _try_hdfs(client: Client) -> str:
    """A stopped HDFS is no failure: it is optional, and `service status` shows its state."""
    content, address = secrets.token_bytes(2**16), "hdfs://~/self-test"
    try:
        client.files.write(address, content)
    except UnavailableError as error:
        if "HDFS is not running" in str(error):
            return ""
        raise
    found = b"".join(client.files.read(address))
    client.files.remove(address)
    if found != content:
        raise PaiError(Problem("HDFS gave back other bytes than it was given.", "", address))
    return " HDFS kept a file."


def _clear_old_jobs(client: Client) -> None:
    """The latest job stays until the next run, for an admin to look at."""
    for job in client.jobs(user=SELF_TEST_USER):
        (client.delete if job.has_ended else client.stop)(job.id)


def _job_file(nonce: str, image: str) -> str:
    # No GPU, ever: some clusters have none, and on the others people need them.
    role = {
        "dockerImage": "python",
        "resourcePerInstance": {"cpu": 1, "memoryMB": 128, "gpu": 0},
        "commands": [f'python3 -c "{_PROGRAM}"'],
    }
    job = {
        "protocolVersion": 2,
        "name": f"self-test-{nonce[:8]}",
        "type": "job",
        "prerequisites": [{"name": "python", "type": "dockerimage", "uri": image}],
        "taskRoles": {"check": role},
        "extras": {"paictl": {"env": {"NONCE": nonce}}},
    }
    return json.dumps(job)


def _check(status: JobStatus, output: str, nonce: str) -> None:
    if not status.succeeded:
        raise PaiError(Problem(f"{status.state}. {status.reason}", "", status.id))
    if f"answer {hashlib.sha256(nonce.encode()).hexdigest()}" not in output.splitlines():
        cause = f"The job succeeded, but its log lacks the right answer: {output[-100:]!r}."
        raise PaiError(Problem(cause, "", status.id))


def _publish(core: kubernetes.client.CoreV1Api, namespace: str, result: Result) -> bool:
    change = {"data": {"ok": str(result.ok).lower(), "result": result.text}}
    run = Run(at=result.at, ok=result.ok, seconds=result.seconds, detail=result.detail)
    try:
        stored = core.read_namespaced_config_map(RESULT_CONFIG_MAP, namespace, _request_timeout=30)
        change["data"][HISTORY_KEY] = extend_history((stored.data or {}).get(HISTORY_KEY), run)
        core.patch_namespaced_config_map(RESULT_CONFIG_MAP, namespace, change, _request_timeout=30)
    except (kubernetes.client.ApiException, HTTPError) as error:
        logger.warning("The result cannot be stored: %s", " ".join(str(error).split())[:300])
        return False
    return True
