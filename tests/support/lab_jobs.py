"""Researchers who run jobs on the lab, and the faults that befall the platform meanwhile."""

import json
import secrets
from base64 import b64decode, b64encode
from contextlib import closing, contextmanager

import httpx
import pytest

from pai_client import Client
from pai_client.transport import UnavailableError
from pai_management.machine_paths import CTR
from tests.support.admin import eventually
from tests.support.job_texts import job_text
from tests.support.lab import run_on

GPUS_PER_MACHINE = 2
LOG_LIMIT = 2**20
WAIT_FOR_GO = "until [ -e /tmp/go ]; do sleep 0.1; done"


class Researcher:
    """A new user, whose requests ride out the platform's outages."""

    def __init__(self, admin, as_admin):
        self.name, self.password = f"user-{secrets.token_hex(3)}", secrets.token_hex(8)
        as_admin.post(
            "users", json={"username": self.name, "password": self.password}
        ).raise_for_status()
        self.client, self.api = _logged_in(admin, self.name, self.password)

    def submit(self, name, roles, **more):
        self.client.submit(job_text(roles, name=name, **more))
        return name

    def run(self, roles, **more):
        """The final status of a job called `job`."""
        return self.ended(self.submit("job", roles, **more))

    def until(self, job, condition, seconds=120):
        seen = []

        def look():
            seen[:] = [patiently(lambda: self.client.status(job))]
            return seen[0].has_ended or condition(seen[0])

        try:
            eventually(look, seconds)
        except AssertionError:
            pytest.fail(f"{job} is stuck: {seen}")
        assert condition(seen[0]), (seen[0], self.log(job))
        return seen[0]

    def running(self, job):
        return self.until(job, lambda now: all(task.state == "RUNNING" for task in now.tasks))

    def ended(self, job):
        return self.until(job, lambda now: now.has_ended)

    def log(self, job="job", **which):
        return patiently(lambda: self.client.logs(job, **which))

    def prints(self, job, text, **which):
        self.until(job, lambda _: text in self.log(job, **which))

    def events(self, job="job"):
        events = self.api.get(f"jobs/{job}/events").raise_for_status().json()["data"]
        return {event["reason"]: event["message"] for event in events}

    def jobs(self):
        return patiently(lambda: self.client.jobs(user=self.name, limit=1000))

    def leave(self):
        jobs = self.jobs()
        for job in jobs:
            if not job.has_ended:
                self.client.stop(job.id)
        for job in jobs:
            if not job.has_ended:
                self.ended(job.id)
            self.client.delete(job.id)
        self.client.close()
        self.api.close()


@pytest.fixture
def researchers(admin):
    """Makes users. They and their jobs are erased afterwards."""
    client, as_admin = _logged_in(admin, "admin", admin.password)
    made = []

    def make():
        made.append(Researcher(admin, as_admin))
        return made[-1]

    with client, closing(as_admin):
        yield make
        for researcher in made:
            researcher.leave()
            as_admin.delete(f"users/{researcher.name}").raise_for_status()


@pytest.fixture
def researcher(researchers):
    return researchers()


@pytest.fixture(scope="module")
def gpu_cluster(admin, lab):
    """The workers claim to have GPUs, and the scheduler has a small log limit and little patience.

    The periodic self-test is paused: its job would take part in the sharing.
    """
    workers = [machine.name for machine in lab.machines[1:]]
    secret = ("secret", "-n", "pai", "rest-server-settings")
    usual = json.loads(b64decode(admin.get(*secret)["data"]["settings.json"]))
    impatient = usual | {
        "log_limit_bytes": LOG_LIMIT,
        "pools": {"default": {"preemption_warning_seconds": 5}},
        "job_timeouts": {"image_failure_seconds": 3, "machine_lost_seconds": 3},
    }

    def arrange(settings, gpus, self_tests):
        admin.kubectl("scale", "-n", "pai", "deployment/end-to-end-test", "--replicas", self_tests)
        cards = {key: {"nvidia.com/gpu": gpus} for key in ("capacity", "allocatable")}
        for node in workers:
            change = json.dumps({"status": cards})
            admin.kubectl("patch", "node", node, "--subresource=status", "-p", change)
        data = {"settings.json": b64encode(json.dumps(settings).encode()).decode()}
        admin.kubectl("patch", *secret, "--patch-file=/dev/stdin", stdin=json.dumps({"data": data}))
        kill(admin, lab, "scheduler")
        await_service(admin, "scheduler")

    try:
        arrange(impatient, str(GPUS_PER_MACHINE), self_tests=0)
        yield
    finally:
        arrange(usual, None, self_tests=1)


def kill(admin, lab, app):
    """SIGKILL. Its pod is then replaced, which spares the test kubelet's growing back-off."""
    pod = await_service(admin, app)
    container = pod["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
    run_on(lab.machine(pod["spec"]["nodeName"]), f"{CTR} task kill --all -s KILL {container}")
    admin.kubectl("delete", "pod", "-n", "pai", pod["metadata"]["name"], "--grace-period=1")


def await_service(admin, app):
    def ready_pod():
        for pod in admin.get("pods", "-n", "pai", "-l", f"app={app}")["items"]:
            if any(status["ready"] for status in pod["status"].get("containerStatuses", ())):
                return pod
        return None

    return eventually(ready_pod, 180)


@contextmanager
def platform_down(admin):
    workloads = ("-n", "pai", "deployment/rest-server", "deployment/scheduler", "sts/postgresql")
    apps = "app in (rest-server,scheduler,postgresql)"
    try:
        admin.kubectl("scale", *workloads, "--replicas=0")
        eventually(lambda: not admin.get("pods", "-n", "pai", "-l", apps)["items"])
        yield
    finally:
        admin.kubectl("scale", *workloads, "--replicas=1")


def pods_of(admin, researcher, job=None):
    def is_wanted(notes):
        return notes["pai/user"] == researcher.name and job in (None, notes["pai/job-name"])

    pods = admin.get("pods", "-n", "pai-jobs", "-l", "pai/job")["items"]
    return [pod for pod in pods if is_wanted(pod["metadata"]["annotations"])]


def say_go(admin, pods):
    """Ends `WAIT_FOR_GO`."""
    for pod in pods:
        admin.kubectl("exec", "-n", "pai-jobs", pod["metadata"]["name"], "--", "touch", "/tmp/go")


def patiently(request):
    def attempt():
        try:
            return [request()]
        except UnavailableError:
            return []

    return eventually(attempt, 180)[0]


def _logged_in(admin, user, password):
    client = Client(admin.api_url)
    token = patiently(lambda: client.login(user, password))
    headers = {"Authorization": f"Bearer {token}"}
    url = f"{admin.api_url}/api/v2"
    return client, httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60)
