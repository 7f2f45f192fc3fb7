"""The network as real jobs see it, with the firewall's agents running, gone, and stopped."""

import json
import shlex

import pytest

from pai_management.machine_paths import FIREWALL
from tests.support.admin import eventually
from tests.support.job_texts import role
from tests.support.lab import run_on
from tests.support.lab_jobs import pods_of

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(900)]

PORT = 8000
SERVE = f"exec /pai/runtime/busybox httpd -f -p {PORT}"
# Prints the names of the targets that answer. A refusal is an answer: the packet got through.
PROBE = """
import json, socket, sys
from concurrent.futures import ThreadPoolExecutor

def answers(target):
    host, port, seconds = target
    try:
        socket.create_connection((host, port), seconds).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return True

targets = json.loads(sys.argv[1])
found = ThreadPoolExecutor(len(targets)).map(answers, targets.values())
print(json.dumps([name for name, answered in zip(targets, found) if answered]))
"""


def probe(allowed, forbidden):
    """A generous wait for what should answer, and a short one for what should not."""
    targets = {name: (*target, 60) for name, target in allowed.items()}
    targets |= {name: (*target, 2) for name, target in forbidden.items()}
    return ["python3", "-c", PROBE, json.dumps(targets)]


def reached_from(admin, pod, allowed, forbidden):
    command = ("exec", "-n", "pai-jobs", pod["metadata"]["name"], "--", *probe(allowed, forbidden))
    return json.loads(admin.kubectl(*command))


def port_of(pod, port=PORT):
    return pod["status"]["podIP"], port


def agents(admin):
    return admin.get("pods", "-n", "pai", "-l", "app=job-firewall")["items"]


def select_agents_machines(admin, label):
    change = {"spec": {"template": {"spec": {"nodeSelector": {"no-such-label": label}}}}}
    admin.kubectl("patch", "-n", "pai", "daemonset/job-firewall", "-p", json.dumps(change))


@pytest.fixture
def platform(admin, lab):
    """What any task may reach, and what none may."""
    master = lab.machines[0].address
    database = admin.get("pod", "-n", "pai", "postgresql-0")
    allowed = {"REST server": (master, 9186), "gateway": (master, 80)}
    forbidden = {
        "database": port_of(database, 5432),
        "database by name": ("postgresql.pai.svc.cluster.local", 5432),
        "Kubernetes": (master, 6443),
        **{f"sshd on {machine.name}": (machine.address, 22) for machine in lab.machines},
    }
    return allowed, forbidden


def test_a_task_reaches_its_own_job_and_the_platform_s_door_only(admin, lab, platform, researchers):
    allowed, forbidden = platform
    one, other = researchers(), researchers()
    one.running(one.submit("gang", role(SERVE, instances=3)))
    gang = pods_of(admin, one)
    assert len({pod["spec"]["nodeName"] for pod in gang}) == 2
    tasks = {pod["metadata"]["name"]: port_of(pod) for pod in gang}
    for pod in gang:
        assert reached_from(admin, pod, allowed | tasks, forbidden) == [*allowed, *tasks]
    for address, port in tasks.values():
        run_on(lab.machines[0], f"timeout 60 bash -c '< /dev/tcp/{address}/{port}'")

    def what_a_new_job_reaches(name):
        """With its first instruction."""
        lookup = "python3 -c 'import socket; socket.gethostbyname(\"postgresql.pai\")'"
        command = shlex.join(probe(allowed, forbidden | tasks))
        assert other.ended(other.submit(name, role(command, lookup))).succeeded, other.log(name)
        return json.loads(other.log(name))

    assert what_a_new_job_reaches("watched") == [*allowed]
    try:
        select_agents_machines(admin, "true")
        eventually(lambda: not agents(admin))
        assert what_a_new_job_reaches("unwatched") == [*allowed]
        assert reached_from(admin, gang[0], tasks, forbidden) == [*tasks]
    finally:
        select_agents_machines(admin, None)
        admin.paictl("service", "start", "-n", "job-firewall")

    try:
        admin.paictl("service", "stop", "-n", "job-firewall")
        for machine in lab.machines:
            assert run_on(machine, f"ls {FIREWALL}").stdout == ""
        assert reached_from(admin, gang[0], forbidden, {}) == [*forbidden]
    finally:
        admin.paictl("service", "start", "-n", "job-firewall")
    assert reached_from(admin, gang[0], tasks, forbidden) == [*tasks]
