import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from pai_formats.problems import PaiError, Problem
from pai_management.remote import for_each
from tests.support.sshd import wait_until


def test_results_keep_their_order_and_the_limit_holds():
    together = threading.Barrier(3, timeout=30)
    threads = set()

    def double(number):
        threads.add(threading.get_ident())
        together.wait()
        return number * 2

    assert for_each(range(9), double, limit=3) == list(range(0, 18, 2))
    assert len(threads) == 3
    assert for_each([], double) == []


def test_every_item_runs_and_every_failure_is_reported():
    def check(number):
        if number % 2:
            raise PaiError(Problem("Odd.", "Add one.", str(number)))

    with pytest.raises(PaiError) as caught:
        for_each(range(6), check, limit=1)
    assert [problem.where for problem in caught.value.problems] == ["1", "3", "5"]


def test_a_bug_is_not_hidden_among_problems():
    def fail(error):
        raise error

    with pytest.raises(KeyError):
        for_each([PaiError(Problem("Down.", "Wait.")), KeyError()], fail)


def test_ctrl_c_ends_the_program_and_the_remote_command(sshd):
    program = f"""
import signal, time
from pathlib import PosixPath
from pai_management.config.model import Login
from pai_management.remote import connect_all, for_each
signal.signal(signal.SIGINT, signal.default_int_handler)
login = {sshd.login("root")!r}
script = "trap 'touch /run/stopped' EXIT; touch /run/started; sleep 3600"
try:
    with connect_all([login]) as fleet:
        tasks = [lambda: fleet[login].run(script, timeout=3600), lambda: time.sleep(3600)]
        for_each(tasks, lambda task: task())
except KeyboardInterrupt:
    raise SystemExit(130)
"""
    project = Path(__file__).parents[2]
    process = subprocess.Popen([sys.executable, "-c", program], cwd=project, stderr=subprocess.PIPE)
    try:
        wait_until(lambda: "started" in sshd.inside("ls /run"))
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30) == (None, b"")
    finally:
        process.kill()
    assert process.returncode == 130
    wait_until(lambda: "stopped" in sshd.inside("ls /run"))
