"""What may befall a run of paictl: being killed, a cut link, a full disk."""

import json
import os
import random
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from pai_management.lab import require_lab, ssh_command
from tests.support.lab import in_lab_network, run_on
from tests.support.moments import STOPPED_WHILE

SEED = int(os.environ.get("PAICTL_TEST_SEED", "1"))


def draw(moments, count):
    """One from each of `count` equal stretches, so that they are spread over the whole list."""
    chance = random.Random(f"{SEED} {count}")
    bounds = [len(moments) * part // count for part in range(count + 1)]
    return [chance.choice(moments[bounds[part] : bounds[part + 1]]) for part in range(count)]


@dataclass(frozen=True)
class StoppedRun:
    process: subprocess.Popen
    log: Path

    def go_on(self):
        """Returns its exit status and what it said."""
        self.process.send_signal(signal.SIGCONT)
        return self.process.wait(), self.log.read_text()


@contextmanager
def stopped_at(moment, admin, machines, *arguments):
    """Runs paictl until the moment, and holds it there. The machines work on."""
    watched = json.dumps({"moment": asdict(moment), "machine": machines[moment.machine].name})
    command = [sys.executable, "-m", "tests.support.moments", watched, *arguments]
    with (
        tempfile.NamedTemporaryFile() as output,
        subprocess.Popen(
            [*map(str, command), "-p", admin.folder],
            env=admin.environment | {"PYTHONPATH": str(Path(__file__).parents[2])},
            cwd=admin.home,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        ) as process,
    ):
        try:
            event = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            run = StoppedRun(process, Path(output.name))
            assert event.si_code == os.CLD_STOPPED, f"{moment} never came:\n{run.log.read_text()}"
            yield run
        finally:
            process.kill()


def kill_at(moment, admin, machines, *arguments):
    """Returns the SSH commands that were under way when paictl died."""
    with stopped_at(moment, admin, machines, *arguments) as run:
        run.process.kill()
        assert run.process.wait() == -signal.SIGKILL
        said = run.log.read_text()
    under_way = re.search(f"{STOPPED_WHILE}(.+)", said)
    assert under_way, f"it was not at work:\n{said}"
    return under_way[1]


@contextmanager
def cut_link(machine, *, silently):
    """Between this host and the machine's sshd. Either way, the machine is not told."""
    host = require_lab().host_address
    answer = "DROP" if silently else "REJECT --reject-with tcp-reset"
    rules = [f"INPUT -s {host} -p tcp --dport 22 -j {answer}"]
    if silently:
        rules.append(f"OUTPUT -d {host} -p tcp --sport 22 -j DROP")

    def change(verb):
        script = " && ".join(f"iptables -w {verb} {rule}" for rule in rules)
        # From the lab's gateway, whose link stays.
        subprocess.run(in_lab_network(*ssh_command(machine, [script], root=True)), check=True)

    change("-I")
    try:
        yield
    finally:
        change("-D")


@contextmanager
def small_disk(folder, mebibytes, machine=None):
    """An empty file system at the folder, on the machine or here. Yields a way to enlarge it."""

    def run(script):
        if machine:
            run_on(machine, script)
        else:
            subprocess.run(["sh", "-c", script], check=True)

    path = shlex.quote(str(folder))
    run(f"mkdir -p {path} && mount -t tmpfs -o size={mebibytes}m,mode=755 tmpfs {path}")
    try:
        yield lambda: run(f"mount --options-mode ignore -o remount,size=2g {path}")
    finally:
        run(f"umount --lazy {path}")
