"""The first process of a task, and the hand-over of files, under a real static busybox."""

import io
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tarfile
from base64 import b64decode
from pathlib import Path

import pytest

from pai_formats.jobs import parse_job
from pai_platform.jobs import manifests
from pai_platform.jobs.controller.handover import RECEIVE
from pai_platform.settings import Settings
from tests.support.admin import eventually
from tests.support.job_texts import job_text, role
from tests.support.stored_jobs import v1_job


class Container:
    def __init__(self, root):
        self.root, self.work = root, root / "work"
        self.busybox = root / "runtime" / "busybox"
        for folder in ("runtime", "task", "work"):
            (root / folder).mkdir()
        self.busybox.symlink_to(shutil.which("busybox"))
        self.process = None

    def start(self, text, *arrivals, path=os.defpath, **options):
        parsed = parse_job(text, "job")
        plan = manifests.AttemptPlan(parsed.job, "0" * 16, "ada", "default", 0, Settings())
        for name, content in manifests.secret_manifests(plan, parsed.secrets)[0]["data"].items():
            (self.root / "task" / name).write_bytes(b64decode(content))
        self.process = subprocess.Popen(
            [self.busybox, "sh", self.root / "task/wrapper.sh", self.root, "command-0", *arrivals],
            env={"PATH": path, "PAI_CONTAINER_HOST_IP": "127.0.0.1"},
            cwd=self.work,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )
        return self.process

    def finish(self):
        return self.process.stdout.read(), self.process.wait(60)

    def run(self, *commands, **job):
        self.start(job_text(role(*commands), **job))
        return self.finish()

    def receive(self, name, content, size=None):
        size = str(len(content) if size is None else size)
        command = [self.busybox, "sh", "-c", RECEIVE, self.busybox, self.work / name, size]
        return subprocess.run(command, input=content).returncode


@pytest.fixture
def container(tmp_path):
    container = Container(tmp_path)
    yield container
    if container.process:
        container.process.terminate()
        container.process.communicate()


@pytest.mark.parametrize(("command", "status"), [("true", 0), ("exit 3", 3), ("kill -9 $$", 137)])
def test_the_exit_status_is_the_commands(container, command, status):
    assert container.run(command)[1] == status


def test_continuations_comments_and_variables_span_lines(container):
    commands = ("echo one \\", "  two", "# a comment", "WORD=three", "echo $WORD >&2")
    assert container.run(*commands, "false", "echo never") == ("one two\nthree\n", 1)


def test_a_v1_command_reaches_the_shell_unchanged(container):
    job = v1_job()
    job["taskRoles"][0]["command"] = "cat <<'END'\n\"it's\" $HOME\n\\n `id`\nEND\nfalse; echo on"
    container.start(json.dumps(job))
    assert container.finish() == ('"it\'s" $HOME\n\\n `id`\non\n', 0)


def test_the_jobs_variables_stay_text_and_cannot_upset_the_wrapper(container):
    variables = {"TEXT": "a 'b' $(id)\n`id` é", "PATH": "/nowhere", "busybox": "x", "root": "y"}
    output = container.run('printf %s "$TEXT $PATH $root"', paictl={"env": variables})
    assert output == ("a 'b' $(id)\n`id` é /nowhere y", 0)


def test_an_image_needs_no_bash(container):
    container.start(job_text(role("echo ${BASH:-no bash}", "false | true")), path="/nowhere")
    assert container.finish() == ("no bash\n", 1)


def test_the_interface_is_the_one_with_the_tasks_address_unless_the_job_says(container):
    chosen = {"env": {"GLOO_SOCKET_IFNAME": "ib0"}}
    output, _ = container.run("echo $NCCL_SOCKET_IFNAME $GLOO_SOCKET_IFNAME", paictl=chosen)
    assert output == "=lo ib0\n"


def test_locked_memory_is_raised_to_the_hard_limit(container):
    def lower():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 65536))

    container.start(job_text(role("ulimit -l")), preexec_fn=lower)
    assert container.finish() == ("64\n", 0)


def test_the_command_waits_for_its_peers_and_its_code(container):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as code:
        member = tarfile.TarInfo("src/é.txt")
        member.size = 5
        code.addfile(member, io.BytesIO(b"code\n"))
    commands = ("cat src/é.txt", "echo $RANK", '[ "$PAI_WORK_DIR" = "$PWD" ]')
    process = container.start(job_text(role(*commands)), "code.tar.gz", "peers.sh")

    container.receive("code.tar.gz", archive.getvalue())
    assert container.receive("peers.sh", b"export RA", size=14) != 0
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.5)
    assert container.receive("peers.sh", b"export RANK=7\n") == 0
    assert container.finish() == ("code\n7\n", 0)


def test_damaged_code_is_named(container):
    container.receive("code.tar.gz", b"not an archive")
    output, status = container.run("echo begun")
    assert output.endswith("The uploaded code could not be unpacked.\n")
    assert status == 125


def test_a_task_at_the_barrier_ends_on_sigterm(container):
    process = container.start(job_text(role("echo begun")), "peers.sh")
    eventually(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text, 30)
    process.terminate()
    assert container.finish() == ("", 143)


def trainer(name):
    """A command that saves slowly on that signal."""
    return f"""{sys.executable} -u - <<'PYTHON'
import signal, sys, time
def save(*_):
    time.sleep(0.5)
    print("saved")
    sys.exit(0)
signal.signal(signal.{name}, save)
print("ready")
time.sleep(60)
PYTHON"""


def test_sigterm_reaches_the_children_and_they_have_time_to_save(container):
    process = container.start(job_text(role(trainer("SIGTERM"), "echo went on")))
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert process.wait(60) == 143
    os.set_blocking(process.stdout.fileno(), False)
    assert os.read(process.stdout.fileno(), 100) == b"saved\n"


@pytest.mark.parametrize("name", ["SIGINT", "SIGUSR1"])
def test_other_signals_are_passed_on(container, name):
    process = container.start(job_text(role(f"exec {trainer(name)}")))
    assert process.stdout.readline() == "ready\n"
    process.send_signal(getattr(signal, name))
    assert container.finish() == ("saved\n", 0)
