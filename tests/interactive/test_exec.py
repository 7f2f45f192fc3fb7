"""`pai job exec` and `pai job port-forward`."""

import random
import shutil
import signal
import socket
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.services.test_pylon import running_gateway
from tests.support.laptop import PAI
from tests.support.sshd import free_port, wait_until

NOISE = random.Random(0).randbytes(5 * 2**20)
REVERSER = """
import socket
with socket.create_server(("127.0.0.1", 8000)) as server:
    open("/listening", "w")
    while True:
        with server.accept()[0] as client:
            client.sendall(client.makefile("rb").read()[::-1])
"""


def running(laptop):
    return laptop.pai("job", "exec", "Train", "--", "busybox", "ps", "-o", "args").out


def test_streams_arguments_variables_and_the_exit_status_arrive(laptop, task):
    script = 'cat; printf "[%s]" "$GREETING" "$PAI_WORK_DIR" "$@" >&2; exit 7'
    arguments = ["a b", "", "$(id)", "é&x=1", "--index"]
    command = ["bash", "-c", script, "-", *arguments]
    ran = laptop.pai("job", "exec", "Train", "--", *command, stdin=NOISE, check=False)
    assert ran.err == "".join(f"[{text}]" for text in ["it's $HOME", "/", *arguments])
    assert (ran.returncode, ran.stdout == NOISE) == (7, True)


def test_the_images_programs_come_first_and_busybox_fills_in(laptop, task):
    assert "GNU coreutils" in laptop.pai("job", "exec", "Train", "--", "ls", "--version").out
    assert "sleep inf" in laptop.pai("job", "exec", "Train", "ps").out
    missing = laptop.pai("job", "exec", "Train", "nvidia-smi", check=False)
    assert (missing.returncode, missing.err) == (127, "nvidia-smi: command not found\n")


def test_a_terminal_has_its_size_and_its_keys_and_is_left_as_it_was(laptop, task):
    with laptop.terminal(PAI, "job", "exec", "Train") as terminal:
        terminal.shows("# ")
        terminal.type("echo $TERM $(stty size)\r")
        terminal.shows("xterm 30 100")
        terminal.resize(40, 120)
        terminal.type("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.1; done; echo $((6*7))\r")
        terminal.shows("42")
        terminal.type("bash -c 'echo $((6*8)); exec sleep 999'\r")
        terminal.shows("48")
        terminal.type("\x03")
        terminal.shows("# ")
        terminal.type("exit 3\r")
        assert terminal.exit_status() == 3
        assert termios.tcgetattr(terminal.master)[3] & termios.ECHO


@pytest.mark.parametrize(("option", "ending"), [("-t", signal.SIGKILL), ("-T", signal.SIGINT)])
def test_a_command_ends_when_its_user_leaves(laptop, task, option, ending):
    command = ["sh", "-c", "echo begun; sleep 12345; echo"]
    with laptop.terminal(PAI, "job", "exec", option, "Train", "--", *command) as terminal:
        terminal.shows("begun")
        assert "sleep 12345" in running(laptop)
        terminal.process.send_signal(ending)
        terminal.exit_status()
    wait_until(lambda: "sleep 12345" not in running(laptop))


def test_what_cannot_be_entered_says_why(laptop, task):
    def refusal(*arguments):
        ran = laptop.pai("job", "exec", *arguments, check=False)
        assert ran.returncode == 1
        return ran.err

    assert "`pai job list`" in refusal("other")
    assert "Its roles are worker (0 to 0)" in refusal("Train", "--index", "1")
    assert "100,000 bytes at most" in refusal("Train", "x" * 100_001)
    task.kill()
    assert "Kubernetes cannot reach the task" in refusal("Train")
    task.job.end()
    assert "Job Train succeeded" in refusal("Train")


def test_a_forwarded_port_carries_connections_until_the_job_ends(laptop, task):
    def reversed_by_the_task(data):
        with socket.create_connection(("127.0.0.1", port), 60) as connection:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            return connection.makefile("rb").read()

    with laptop.terminal(PAI, "job", "port-forward", "Train", "0:8000") as forward:
        port = int(forward.shows(r"127.0.0.1:(\d+) leads to port 8000")[1])
        assert reversed_by_the_task(b"") == b""
        forward.shows("Nothing in the task listens on 127.0.0.1:8000")
        with laptop.terminal(PAI, "job", "exec", "Train", "--", "python", "-c", REVERSER):
            wait_until((task.files / "listening").exists)
            requests = [NOISE, b"one", b"two"]
            with ThreadPoolExecutor() as threads:
                answers = list(threads.map(reversed_by_the_task, requests))
            assert answers == [request[::-1] for request in requests]

            as_nobody = {"user": 65534, "capture_output": True, "timeout": 60}
            talk = f"exec 3<>/dev/tcp/127.0.0.1/{port}; cat <&3"
            assert subprocess.run(["bash", "-c", talk], **as_nobody).stdout == b""
            forward.shows("Refused a connection from another user")

        taken = laptop.pai("job", "port-forward", "Train", f"{port}:80", check=False)
        assert f"Cannot listen on port {port} of this computer: it is in use" in taken.err
        task.job.end()
        forward.shows("Job Train succeeded")
        assert forward.exit_status() == 0


@pytest.mark.parametrize("ports", ["0", "http", "70000", "70000:80", "1:2:3"])
def test_a_bad_port_is_refused(ports):
    ran = subprocess.run([PAI, "job", "port-forward", "x", ports], capture_output=True, text=True)
    assert (ran.returncode, "is no port" in ran.stderr) == (2, True)


class TestThroughTheGatewayWithTls:
    @pytest.fixture
    def settings(self, tls):
        return {"tls": tls}

    def test_exec_and_ssh_work(self, api, laptop, start, tls, tmp_path):
        shutil.copytree(tls["key_file"].parent, tmp_path / "gateway/tls")
        ports = api.settings.api_port, free_port()
        with running_gateway(tmp_path / "gateway", *ports, tls=True) as gateway:
            laptop.variables["PAI_MASTER"] = f"https://127.0.0.1:{gateway.port}/rest-server"
            laptop.variables["PAI_CA_FILE"] = str(tls["certificate_file"])
            laptop.pai("shell", "--detach", "--name", "work")
            start("work")
            assert laptop.pai("job", "exec", "work", "cat", stdin=NOISE).stdout == NOISE
            assert laptop.ssh("work.pai", "pwd").out == "/home/owner\n"
