"""Jobs on the lab: what a task gets, how jobs share the machines, and what they outlive."""

import json
import secrets
from collections import Counter
from contextlib import contextmanager

import httpx
import pytest

from pai_formats.problems import PaiError
from pai_management.machine_paths import CTR
from tests.support.admin import eventually
from tests.support.job_texts import role
from tests.support.lab import run_on
from tests.support.lab_jobs import (
    LOG_LIMIT,
    WAIT_FOR_GO,
    await_service,
    kill,
    platform_down,
    pods_of,
    say_go,
)

pytestmark = [
    pytest.mark.lab,
    pytest.mark.long,
    pytest.mark.timeout(1800),
    pytest.mark.usefixtures("gpu_cluster"),
]

MEET = """python3 - <<'PYTHON'
import json, os, socket, time
master = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if os.environ["RANK"] == "0":
    peer = socket.create_server(master).accept()[1][0]
else:
    while (call := socket.socket()).connect_ex(master):
        time.sleep(0.1)
    peer = call.getpeername()[0]
print(json.dumps({**os.environ, "peer": peer, "by name": socket.gethostbyname("ps-0")}))
PYTHON"""
SLEEP = "sleep 900"


def test_tasks_on_two_machines_find_each_other_by_their_variables(researcher):
    until_all_end = {"completion": {"minSucceededInstances": -1}}
    roles = {
        "ps": role(MEET, gpus=2, ports={"grpc": 2}, **until_all_end),
        "worker": role(MEET, gpus=2, **until_all_end),
    }
    status = researcher.run(roles, paictl={"env": {"NOTE": "$HOME $(id) 'é'"}})
    assert status.succeeded, (status, researcher.log())
    first, second = status.tasks
    ps, worker = (json.loads(researcher.log(role=name)) for name in roles)

    assert first.machine != second.machine
    assert (ps["peer"], worker["peer"]) == (second.address, first.address)
    assert worker["by name"] == worker["PAI_HOST_IP_ps_0"] == first.address
    assert worker["PAI_PORT_LIST_ps_0_grpc"] == ps["PAI_CONTAINER_HOST_grpc_PORT_LIST"]
    assert json.loads(ps["TF_CONFIG"])["cluster"] == json.loads(worker["TF_CONFIG"])["cluster"]
    expected = {
        "RANK": "1",
        "WORLD_SIZE": "2",
        "PET_NPROC_PER_NODE": "2",
        "GLOO_SOCKET_IFNAME": "eth0",
        "NCCL_SOCKET_IFNAME": "=eth0",
        "PAI_JOB_NAME": f"{researcher.name}~job",
        "NOTE": "$HOME $(id) 'é'",
    }
    assert {name: worker[name] for name in expected} == expected


def test_a_task_has_its_memory_and_its_secret_but_no_privilege(admin, lab, researcher):
    secret = secrets.token_hex(8)
    commands = (
        "head -c 200M /dev/zero > /dev/shm/batch",
        'echo "locked: $(ulimit -l), cards: $NVIDIA_VISIBLE_DEVICES, <% $secrets.key %>"',
        "test ! -e /var/run/secrets/kubernetes.io",
        "echo ready",
        WAIT_FOR_GO,
    )
    researcher.submit("job", role(*commands, memory=300), secrets={"key": secret})
    researcher.prints("job", "ready")
    (pod,) = pods_of(admin, researcher)
    machine = lab.machine(pod["spec"]["nodeName"])

    # A lab machine cannot lift the limit above its host's, as a real machine does.
    runtime = "$(systemctl show -p MainPID --value paictl-containerd)"
    most = run_on(machine, f"prlimit -l --pid {runtime} -o HARD --noheadings").stdout.strip()
    most = most if most == "unlimited" else int(most) // 1024
    assert f"locked: {most}, cards: none, {secret}" in researcher.log()
    assert secret not in json.dumps(pod) + run_on(machine, "ps axww").stdout
    namespace = admin.get("namespace", "pai-jobs")["metadata"]["labels"]
    assert namespace["pod-security.kubernetes.io/enforce"] == "baseline"

    say_go(admin, [pod])
    assert researcher.ended("job").succeeded
    labelled = ("-n", "pai-jobs", "-l", f"pai/job={pod['metadata']['labels']['pai/job']}")
    eventually(lambda: not admin.get("pods,secrets", *labelled)["items"])


def test_an_image_needs_neither_python_nor_a_shell(admin, lab, researcher):
    images = run_on(lab.machines[1], f"{CTR} images list -q").stdout.split()
    pause = next(image for image in images if "/pause:" in image)
    commands = ("command -v python3 || echo no Python", 'echo "$RANK of $WORLD_SIZE"')
    assert researcher.run(role(*commands, instances=2), image=pause).succeeded
    assert researcher.log(index=1) == "no Python\n1 of 2\n"


def test_a_bad_image_fails_the_gang_before_any_command_begins(admin, researcher):
    # Nothing listens on this port of the machine's own loopback.
    missing = "127.0.0.1:1/missing:1"
    images = [
        {"name": name, "type": "dockerimage", "uri": uri}
        for name, uri in (("image", "paictl/python:bundled"), ("missing", missing))
    ]
    roles = {"good": role("echo begun", gpus=2), "bad": role(gpus=2, dockerImage="missing")}
    status = researcher.run(roles, prerequisites=images, jobRetryCount=3)
    assert (status.state, status.attempt, status.started_at) == ("FAILED", 0, None)
    assert f"Image {missing} cannot be pulled" in status.reason
    assert "connection refused" in status.reason
    assert researcher.log(role="good") == ""
    eventually(lambda: not pods_of(admin, researcher))


def test_a_task_that_outgrows_its_memory_is_told_so(researcher):
    status = researcher.run(role("python3 -c 'b\"x\" * 2**29'", memory=64))
    assert status.state == "FAILED"
    assert "more than its 64 MB of memory" in status.reason


def test_each_attempt_keeps_its_log_up_to_the_limit(researcher):
    commands = ("echo attempt $PAI_ATTEMPT", "[ $PAI_ATTEMPT = 0 ] || seq 300000", "exit 3")
    status = researcher.run(role(*commands), jobRetryCount=1)
    assert (status.state, status.exit_code, status.attempt) == ("FAILED", 3, 1)
    assert researcher.log(attempt=0) == "attempt 0\n"
    head, tail = researcher.log(attempt=1).split("\n[The log has reached its size limit.")
    assert head == ("attempt 1\n" + "".join(f"{n}\n" for n in range(1, 300001)))[:LOG_LIMIT]
    assert tail.endswith("\n299999\n300000\n")


def test_a_time_limit_leaves_time_to_save(researcher):
    saving = "bash -c 'trap \"sleep 1; echo saved; exit\" TERM; sleep 900 & wait'"
    status = researcher.run(role(saving, "echo went on"), paictl={"timeLimit": "5s"})
    assert (status.state, status.reason) == ("FAILED", "It ran past its time limit of 5 seconds.")
    assert researcher.log() == "saved\n"


def test_two_gangs_that_each_need_most_of_the_cluster_both_finish(admin, researcher):
    with pytest.raises(PaiError, match=r"can never start.*lab-2"):
        researcher.submit("huge", role(gpus=3))
    most = {"a": role(WAIT_FOR_GO, gpus=2), "b": role(WAIT_FOR_GO, gpus=1)}
    first, second = researcher.submit("first", most), researcher.submit("second", most)

    researcher.running(first)
    waiting = researcher.until(second, lambda now: now.queue_position == 1)
    assert waiting.state == "WAITING"
    assert "GPU" in waiting.reason
    assert not pods_of(admin, researcher, second)
    for job in (first, second):
        researcher.running(job)
        say_go(admin, pods_of(admin, researcher, job)[:1])
        assert researcher.ended(job).succeeded

    (usage,) = (row for row in researcher.client.usage() if row.name == researcher.name)
    ran = sum((job.ended_at - job.started_at).total_seconds() for job in researcher.jobs())
    assert usage.gpu_hours * 3600 >= ran


def test_a_second_user_gets_their_share_back(admin, researchers):
    early, late = researchers(), researchers()
    warned = 'until [ -e "$PAI_PREEMPTION_FILE" ]; do sleep 0.2; done; echo warned'
    for name in ("a", "b"):
        early.submit(name, role(warned, SLEEP, gpus=2))
    for name in ("a", "b"):
        early.running(name)

    for name in ("c", "d"):
        late.submit(name, role(WAIT_FOR_GO, gpus=2))
    late.running("c")
    states = {job.state: job.name for job in early.jobs()}
    assert states.keys() == {"RUNNING", "WAITING"}
    victim = states["WAITING"]
    assert early.log(victim, attempt=0) == "warned\n"
    assert late.name in early.events(victim)["Preempted"]
    assert late.client.status("d").state == "WAITING"

    for name in ("d", "c"):
        late.client.stop(name)
    assert early.running(victim).attempt == 1
    assert early.client.status(states["RUNNING"]).attempt == 0


def test_100_small_jobs_drain_while_the_platform_is_killed(admin, lab, researcher):
    def progress():
        return sum(job.has_ended for job in researcher.jobs())

    # In batches, so that each kill finds jobs that are queued, starting and ending.
    victims = ("rest-server", "scheduler", "rest-server", "postgresql", "scheduler", "rest-server")
    for turn, app in enumerate(victims):
        done, submitted = progress(), 100 * (turn + 1) // 6
        for number in range(100 * turn // 6, submitted):
            researcher.submit(f"small-{number}", role(f"echo {number}", memory=64))
        eventually(lambda done=done: progress() > done)
        assert progress() < submitted
        kill(admin, lab, app)
    eventually(lambda: progress() == 100, 900)

    assert Counter((job.state, job.retries) for job in researcher.jobs()) == {("SUCCEEDED", 0): 100}
    assert [researcher.log(f"small-{n}") for n in range(100)] == [f"{n}\n" for n in range(100)]
    # Kubernetes' own record: no pod was made anew under an old name.
    events = admin.get("events", "-n", "pai-jobs", "--field-selector=reason=Scheduled")["items"]
    pods = {(event["involvedObject"]["name"], event["involvedObject"]["uid"]) for event in events}
    assert len(pods) == len(dict(pods)) >= 100


def test_running_jobs_go_on_through_an_outage(admin, researcher):
    count = "until [ -e /tmp/go ]; do echo $((++n)); sleep 0.05; done"
    for name in ("ends-meanwhile", "goes-on"):
        researcher.submit(name, role("n=0", count, 'echo "counted to $n"'))
    for name in ("ends-meanwhile", "goes-on"):
        researcher.prints(name, "1\n2\n")

    with platform_down(admin):
        say_go(admin, pods_of(admin, researcher, "ends-meanwhile"))
        eventually(lambda: "Succeeded" in str(pods_of(admin, researcher, "ends-meanwhile")))
    await_service(admin, "scheduler")
    researcher.running("goes-on")
    say_go(admin, pods_of(admin, researcher, "goes-on"))

    for name in ("ends-meanwhile", "goes-on"):
        status = researcher.ended(name)
        assert (status.state, status.attempt) == ("SUCCEEDED", 0)
        *numbers, last = researcher.log(name).splitlines()
        assert numbers == [str(n + 1) for n in range(int(last.removeprefix("counted to ")))]


def test_an_attempt_replaced_while_its_machine_was_cut_off_is_fenced(admin, lab, researcher):
    marker = f"sleep 9{secrets.randbelow(10**6)}"
    researcher.submit("job", role("echo $PAI_TASK_TOKEN", marker))
    researcher.prints("job", "\n")
    machine = lab.machine(researcher.running("job").tasks[0].machine)

    def asks(attempt):
        token = researcher.log(attempt=attempt).strip()
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.get(f"{admin.api_url}/api/v2/task", headers=headers, trust_env=False)

    def still_runs():
        return marker in run_on(machine, "ps axww").stdout

    assert asks(attempt=0).status_code == 200
    with cut_off(machine, lab.machines[0]):
        again = researcher.until("job", lambda now: (now.attempt, now.state) == (1, "RUNNING"), 240)
        researcher.prints("job", "\n")
        assert again.tasks[0].machine != machine.name
        assert f"Machine {machine.name} stopped answering" in researcher.events()["Retrying"]
        assert still_runs()
        assert (asks(attempt=0).status_code, asks(attempt=1).status_code) == (401, 200)
    eventually(lambda: not still_runs(), 180)
    eventually(lambda: len(pods_of(admin, researcher)) == 1)
    assert researcher.running("job").attempt == 1


@contextmanager
def cut_off(machine, master):
    route = f"blackhole {master.address}/32"
    run_on(machine, f"ip route add {route}")
    try:
        yield
    finally:
        run_on(machine, f"ip route del {route}")
