import pytest

from pai_management.remote.full_disks import blame_full_disk
from tests.support.ssh_logins import problem_of

ROOMY = " Avail Mounted on\n8388608 /\n8388608 /\n  61440 /opt/my disk\n"


@pytest.fixture
def small_log_disk(sshd):
    sshd.inside("mount -t tmpfs -o size=4m tmpfs /var/log")
    yield
    sshd.inside("umount /var/log")


def test_a_full_disk_is_named_even_if_the_program_blames_something_else(connection, small_log_disk):
    script = "cat /dev/zero 2>/dev/null >/var/log/filler || echo timed out >&2; exit 3"
    problem = problem_of(connection.run, script, doing="starting")
    assert problem.cause == "Failed while starting (exit code 3). The disk at /var/log is full."
    assert problem.detail == "timed out"
    assert problem.fix.startswith("Make room there")


def test_a_file_that_does_not_fit_leaves_the_old_one(connection, sshd, small_log_disk):
    connection.put("/var/log/file", b"old", 0o644)
    problem = problem_of(connection.put, "/var/log/file", bytes(8 << 20), 0o644)
    assert "A disk is full. Free now: " in problem.cause
    assert "3 MiB at /var/log" in problem.cause
    assert sshd.inside("ls -A /var/log; cat /var/log/file") == "file\nold"


@pytest.mark.parametrize("errors", ["refused", "inotify_add_watch /x: no space left on device"])
def test_other_failures_keep_their_own_words(errors):
    assert blame_full_disk("Failed.", "Mend it.", errors, ROOMY) == ("Failed.", "Mend it.")
