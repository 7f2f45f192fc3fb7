import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from pai_formats.problems import PaiError
from tests.support.ssh_logins import connected, problem_of
from tests.support.sshd import CUT_CONNECTION, wait_until

LOCK = "/run/paictl/the lock"


def take(connection, holder="second", path=LOCK):
    with connection.hold_lock(path, holder):
        return connection.run("echo working").stdout


def test_a_lock_keeps_others_out_and_names_its_holder(connection, sshd):
    with connected(sshd.login("fisher")) as other:
        with connection.hold_lock(LOCK, "admin's $(laptop)"):
            problem_of(connection.run, "sleep 60", timeout=0.2)
            assert connection.run("id -un", sudo=False).stdout == "admin\n"
            problem = problem_of(take, other)
            assert problem.cause == f"The lock {LOCK} is held by admin's $(laptop)."
        assert take(other) == "working\n"


@contextmanager
def holding_process(sshd, lapse=70):
    program = f"""
import sys
from pathlib import PosixPath
from pai_management.config.model import Login
from pai_management.remote import connect_all, locks
locks._HEARTBEAT_SECONDS, locks._LAPSE_SECONDS = 0.2, {lapse}
login = {sshd.login("root")!r}
with connect_all([login]) as fleet, fleet[login].hold_lock({LOCK!r}, "doomed"):
    print("held", flush=True)
    sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    project = Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", program], cwd=project, **pipes) as holder:
        try:
            assert holder.stdout.readline() == b"held\n"
            yield holder
        finally:
            holder.kill()


def test_a_lock_dies_with_its_holder(connection, sshd):
    with holding_process(sshd):
        assert "doomed" in problem_of(take, connection).cause
    wait_until(lambda: sshd.inside(f"flock -n '{LOCK}' echo free || true"))


def test_a_silent_holder_is_waited_out(connection, sshd):
    with holding_process(sshd, lapse=4) as holder:
        holder.send_signal(signal.SIGSTOP)
        time.sleep(1)  # For the heartbeats that are under way.
        assert take(connection) == "working\n"


def test_work_stops_when_the_lock_is_lost(connection, sshd):
    with connection.hold_lock(LOCK, "first"):
        sshd.inside(f"""
            pid=$(find /proc/[0-9]*/fd -lname '{LOCK}' 2>/dev/null | head -n 1 | cut -d/ -f3)
            {CUT_CONNECTION}
        """)

        def noticed():
            try:
                connection.run("true")
            except PaiError as error:
                return "was lost" in str(error)

        wait_until(noticed)
    assert take(connection) == "working\n"


def test_a_lock_that_cannot_be_made_is_explained(connection):
    problem = problem_of(take, connection, path="/etc/passwd/lock")
    assert problem.cause == "Cannot take the lock /etc/passwd/lock."
    assert "File exists" in problem.detail
