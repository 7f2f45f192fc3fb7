"""Shells, ports, SSH and TensorBoard, through the gateway and Kubernetes.

The notebook is in test_first_week.py.
"""

import json
import random
import shlex

import httpx
import pytest
from websockets.sync.client import connect

from tests.support.admin import eventually
from tests.support.browser import chromium
from tests.support.laptop import PAI
from tests.support.students import SMALL, student  # noqa: F401

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(900)]

NOISE = random.Random(0).randbytes(8 * 2**20)
IDLE_SECONDS = 6


@pytest.fixture(scope="module")
def laptop(student):  # noqa: F811
    """Its owner has a shell job called `work`."""
    student.pai("shell", "--detach", "--name", "work", "-e", "SEED=a $b", *SMALL)
    return student


def status_of(laptop, job):
    return json.loads(laptop.pai("job", "status", job, "--json").out)


def test_exec_carries_streams_and_the_status(laptop):
    script = 'cat; echo "$SEED $1 $PWD" >&2; exit 7'
    command = ["bash", "-c", script, "-", "é&x"]
    ran = laptop.pai("job", "exec", "work", "--", *command, stdin=NOISE, check=False)
    assert ran.err.endswith(f"a $b é&x /home/{laptop.user}\n")
    assert (ran.returncode, ran.stdout == NOISE) == (7, True)


def test_a_terminal_is_resized_and_hung_up(laptop):
    def sleeps():
        return "sleep 12345" in laptop.pai("job", "exec", "work", "ps").out

    with laptop.terminal(PAI, "shell", "--attach", "work") as terminal:
        terminal.shows("# ")
        terminal.type("stty size\r")
        terminal.shows("30 100")
        terminal.resize(40, 120)
        terminal.type("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.1; done; sleep 12345\r")
        eventually(sleeps)
    eventually(lambda: not sleeps())


def test_ssh_rsync_and_scp_reach_the_home_and_a_port_is_forwarded(laptop):
    (laptop.home / "noise").write_bytes(NOISE)
    laptop.run("rsync", "-e", shlex.join(["ssh", *laptop.ssh_options()]), "noise", "work.pai:")
    laptop.run("scp", *laptop.ssh_options(), "work.pai:noise", "copy")
    assert (laptop.home / "copy").read_bytes() == NOISE
    server = "nohup python -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1 &"
    laptop.ssh("work.pai", f"{server} until busybox nc 127.0.0.1 8000 -e true; do sleep 0.1; done")
    with laptop.terminal(PAI, "job", "port-forward", "work", "0:8000") as forward:
        address = forward.shows(r"(127\S+) leads")[1]
        assert httpx.get(f"http://{address}/noise", trust_env=False, timeout=60).content == NOISE


def test_a_job_outlives_its_idle_time_out_only_while_a_command_runs(laptop):
    options = ["--name", "brief", "--idle-timeout", f"{IDLE_SECONDS}s", *SMALL]
    with laptop.terminal(PAI, "shell", *options) as terminal:
        terminal.type(f"sleep {2 * IDLE_SECONDS}; echo $((6*7))\r")
        terminal.shows(r"\b42\r")
        terminal.shows(f"Job brief was stopped.*idle for {IDLE_SECONDS} seconds")
    status = status_of(laptop, "brief")
    assert (status["state"], "idle time-out" in status["reason"]) == ("STOPPED", True)


def test_the_rest_server_may_only_enter_tasks_and_read_the_test_s_result(admin):
    def rights(account, namespace):
        who = f"--as=system:serviceaccount:pai:{account}"
        table = admin.kubectl("auth", "can-i", "--list", who, "-n", namespace)
        return {" ".join(line.split()) for line in table.splitlines()}

    own = {
        "pai-jobs": "pods/exec [] [] [get create]",
        "pai": "configmaps [] [end-to-end-test-result] [get]",
    }
    for namespace, right in own.items():
        assert rights("rest-server", namespace) - rights("default", namespace) == {right}


def test_tensorboard_shows_a_run_in_the_home(admin, student):  # noqa: F811
    admin.paictl("image", "push", "-n", "jupyter", "--prepull")
    write = (
        "from tensorboard.summary import Writer; import os\n"
        "run = Writer(os.environ['PAI_HOME'] + '/my runs/first')\n"
        "for step in range(9): run.add_scalar('falling_loss', 1 / (1 + step), step)\n"
        "run.close()"
    )
    image = ["--image", "pai.internal/jupyter", "--memory", "512M"]
    student.pai("run", "--no-upload", *image, "--", "python", "-c", write)
    with (
        student.terminal(PAI, "tensorboard", "my runs", *image) as terminal,
        chromium() as browser,
    ):
        page = browser.new_page()
        page.goto(terminal.shows(r"(http://\S+)\r")[1], timeout=120_000)
        page.get_by_text("falling_loss").first.wait_for(timeout=120_000)


def test_a_notebook_is_not_idle_while_its_kernel_sleeps(admin, student):  # noqa: F811
    admin.paictl("image", "push", "-n", "jupyter", "--prepull")
    seconds = 20
    options = ["--name", "napping", "--memory", "1G", "--idle-timeout", f"{seconds}s"]
    with student.terminal(PAI, "notebook", *options) as terminal:
        port, token = terminal.shows(r"localhost:(\d+)/lab\?token=(\w+)\r").groups()
        api, login = f"127.0.0.1:{port}/api/kernels", {"Authorization": f"token {token}"}
        kernel = httpx.post(f"http://{api}", headers=login, trust_env=False, timeout=60).json()
        code = f"import time; time.sleep({2.5 * seconds}); open('woke', 'w').write('yes')"
        header = {"msg_id": "1", "msg_type": "execute_request", "session": "1", "version": "5.3"}
        request = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
        channels = f"ws://{api}/{kernel['id']}/channels"
        with connect(channels, additional_headers=login, proxy=None, open_timeout=60) as socket:
            socket.send(json.dumps(request | {"content": {"code": code, "silent": False}}))
            next(message for message in socket if "execute_input" in message)
        terminal.shows(f"Job napping was stopped.*idle for {seconds} seconds")
    assert student.pai("fs", "cat", "woke").out == "yes"
