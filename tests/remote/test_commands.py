import hashlib
import itertools
import random
import tracemalloc

import pytest

from pai_management.remote import Result, for_each, streams
from tests.support.ssh_logins import connected, problem_of
from tests.support.sshd import CUT_CONNECTION, User, running_sshd, wait_until


def running(sshd):
    return sshd.inside("cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' '")


@pytest.mark.parametrize(
    "user", ["root", "special", "trusted", "fisher", "csh", "noisy", "strict", "audited"]
)
def test_input_and_output_are_exact_for_every_kind_of_account(sshd, user):
    script = "id -un; umask; echo $LC_ALL; command -v sshd >/dev/null; cat; printf oops >&2; exit 3"
    with connected(sshd.login(user)) as connection:
        for sudo, name in [(True, "root"), (False, user), (True, "root")]:
            result = connection.run(script, sudo=sudo, stdin=b"one\r\ntwo", check=False)
            assert result == Result(3, f"{name}\n0022\nC\none\r\ntwo", "oops")
    assert "leaked" not in sshd.inside("ls /run")


def test_a_script_arrives_as_written(connection):
    text = 'it\'s "$HOME" `id` \\n \\\n\n\ttrailing é漢  \n' * 500
    assert connection.run(f"cat <<'END'\n{text}END\n").stdout == text


def test_a_failure_names_the_machine_the_work_and_the_error(connection):
    script = "seq 100 >&2; false; echo not reached >&2"
    problem = problem_of(connection.run, script, doing="turning swap off")
    assert problem.where == connection.name
    assert problem.cause == "Failed while turning swap off (exit code 1)."
    assert problem.detail.splitlines() == [str(number) for number in range(81, 101)]


@pytest.mark.parametrize(
    "script", ["if then '", "echo $unset", "cd /etc; x=1; exec false", "set; exec >&- 2>&-; false"]
)
def test_a_bad_script_leaves_the_next_one_alone(connection, script):
    assert connection.run(script, check=False).exit_code != 0
    assert connection.run('pwd; echo "${x-clean}"') == Result(0, "/\nclean\n", "")


def test_late_output_stays_with_its_own_command(connection):
    assert connection.run("(sleep 0.2; echo late) & echo early").stdout == "early\nlate\n"


def test_unread_input_is_dropped_and_never_run(connection, sshd):
    endless = itertools.repeat(b"touch /run/injected\n" * 10_000)
    assert connection.run("echo done", stdin=endless).stdout == "done\n"
    assert connection.run("cat").stdout == ""
    assert "injected" not in sshd.inside("ls /run")


def test_secrets_are_in_no_arguments_or_environment(connection, sshd):
    script = "cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ 2>/dev/null # in-script"
    seen = connection.run(script, stdin=b"in-payload", check=False).stdout
    assert "sudo" in seen
    for secret in ("in-script", "in-payload", sshd.users["admin"].password):
        assert secret not in seen


def test_large_input_and_both_outputs_flow_together(connection):
    payload = b"0123456789abcde\n" * (20 << 16)
    result = connection.run("tee /dev/stderr", stdin=payload)
    assert result.stdout == result.stderr == payload.decode()


def test_endless_output_is_refused(connection, monkeypatch):
    monkeypatch.setattr(streams, "MAX_OUTPUT_BYTES", 1 << 20)
    assert "of output while listing" in problem_of(connection.run, "yes", doing="listing").cause


@pytest.mark.parametrize("stdin", [b"", b"unread" * 1_000_000], ids=["no input", "unread input"])
def test_a_timed_out_command_is_ended_on_the_machine(connection, sshd, stdin):
    script = "echo waiting >&2; (trap '' TERM; sleep 4321) & sleep 4321"
    problem = problem_of(connection.run, script, stdin=stdin, timeout=0.8, doing="joining")
    assert (problem.cause, problem.detail) == ("Gave up after 0.8 s while joining.", "waiting")
    assert connection.run("echo next").stdout == "next\n"
    wait_until(lambda: "sleep 4321" not in running(sshd))


def test_a_lost_connection_is_reported_and_made_again(connection):
    script = f"pid=$$; {CUT_CONNECTION} sleep 60"
    problem = problem_of(connection.run, script, doing="restarting")
    assert problem.cause == "Lost the connection while restarting."
    assert connection.run("echo back").stdout == "back\n"


def test_threads_share_one_login(connection, sshd):
    before = sshd.log().count("Accepted")
    words = [f"word{number}" for number in range(30)]
    echoed = for_each(words, lambda word: connection.run("cat", stdin=word.encode()).stdout)
    assert echoed == words
    assert sshd.log().count("Accepted") == before + 1


def test_put_makes_parents_and_sets_modes_whatever_the_umask(sshd, tmp_path):
    destination = tmp_path / "new folder" / "it's $(here)"
    content = random.Random(1).randbytes(5_000_000)
    with connected(sshd.login("strict")) as connection:
        connection.put(destination, [content[:7], b"", content[7:]], 0o644)
    assert destination.read_bytes() == content
    assert destination.stat().st_mode & 0o777 == 0o644
    assert destination.parent.stat().st_mode & 0o777 == 0o755


def test_an_interrupted_put_keeps_the_old_file(connection, tmp_path):
    destination = tmp_path / "etc" / "file"
    connection.put(destination, b"old", 0o600)

    def failing():
        yield bytes(3 << 20)
        wait_until(lambda: len(list(destination.parent.iterdir())) == 2)
        raise OSError("the source broke")

    with pytest.raises(OSError, match="the source broke"):
        connection.put(destination, failing(), 0o600)
    wait_until(lambda: list(destination.parent.iterdir()) == [destination])
    assert destination.read_bytes() == b"old"


def test_streaming_takes_constant_memory(connection):
    chunk = random.Random(2).randbytes(1 << 20)
    expected = hashlib.md5(chunk * 64).hexdigest()
    tracemalloc.start()
    try:
        result = connection.run("md5sum", stdin=itertools.repeat(chunk, 64))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.stdout.split()[0] == expected
    assert peak < 16 << 20


def test_a_hardened_machine_with_bash_as_sh_and_a_full_disk():
    setup = """
        mount --bind /bin/bash "$(readlink -f /bin/sh)"
        mkdir /run/small; mount -t tmpfs -o size=1m tmpfs /run/small
    """
    with running_sshd(User("admin"), setup=setup) as sshd:
        sshd.inside("mount --bind /tmp /tmp; mount -o remount,bind,noexec /tmp")
        with connected(sshd.login("admin")) as connection:
            connection.put("/run/small/tool", b"#!/bin/sh\necho ${BASH##*/}", 0o755)
            assert connection.run("/run/small/tool").stdout == "sh\n"
            problem = problem_of(connection.put, "/run/small/big", bytes(9 << 20), 0o644)
            assert "No space left" in problem.detail
            assert connection.run("ls -A /run/small").stdout == "tool\n"
            problem_of(connection.run, "sleep 4321", timeout=0.5)
            wait_until(lambda: "sleep 4321" not in running(sshd))
