"""The lab's dealings with the host, on files and sockets of the test's own."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from pai_formats.problems import PaiError, Problem
from pai_management.lab import cgroups, forwarder, host, lifecycle, model
from pai_management.lab.as_root import replay
from pai_management.lab.model import IDS
from pai_management.lab.programs import processes, run, wait_until
from pai_management.progress import Progress


@pytest.fixture
def id_file(tmp_path, monkeypatch):
    file = tmp_path / "subuid"
    monkeypatch.setattr(host, "_ID_FILES", [file])
    monkeypatch.setattr(host, "_ACCOUNTS_LOCK", tmp_path / "lock")
    return file


def test_ids_are_given_back_and_other_lines_stay(id_file):
    others = "# ranges\nresearcher:100000:65536\nroot:1000000:1000000000\n"
    id_file.write_text(others)
    host.reserve_ids()
    assert id_file.read_text() == f"{others}root:{IDS.start}:{len(IDS)}\n"
    host.release_ids()
    assert id_file.read_text() == others


def test_ids_that_somebody_has_are_not_taken(id_file):
    id_file.write_text(f"researcher:{IDS[-1]}:10\n")
    with pytest.raises(PaiError, match="given away by researcher"):
        host.reserve_ids()
    assert id_file.read_text() == f"researcher:{IDS[-1]}:10\n"


def test_a_host_without_apt_is_told_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.setattr(host, "SEARCH_PATH", str(tmp_path))
    with pytest.raises(PaiError, match=r"needs .*lxc, mmdebstrap, .*uidmap"):
        host.install_missing_programs(Progress())


def test_a_failed_program_is_reported_with_its_last_lines():
    with pytest.raises(PaiError, match="Could not count") as raised:
        run("sh", "-c", "seq 100; exit 1", doing="count")
    assert raised.value.problems[0].detail.split() == [str(n) for n in range(89, 101)]


def test_own_cgroups_are_found_in_both_versions():
    mounts = (
        "tmpfs /cg tmpfs rw 0 0\n"
        "cgroup /cg/cpu,cpuacct cgroup rw,cpu,cpuacct 0 0\n"
        "cgroup /cg/systemd cgroup rw,name=systemd 0 0\n"
        "cgroup2 /cg/unified cgroup2 rw 0 0\n"
    )
    memberships = "3:memory:/unmounted\n2:cpu,cpuacct:/\n1:name=systemd:/a:b\n0::/user.slice\n"
    expected = ["/cg/cpu,cpuacct", "/cg/systemd/a:b", "/cg/unified/user.slice"]
    assert list(cgroups.own_cgroups(mounts, memberships)) == list(map(Path, expected))


def test_only_the_labs_cgroups_are_removed(tmp_path, monkeypatch):
    own = tmp_path / "own"
    monkeypatch.setattr(cgroups, "_LEDGER", tmp_path / "ledger")
    monkeypatch.setattr(cgroups, "own_cgroups", lambda *_: [own])
    for theirs in ("lxc.payload.theirs", "lxc.pivot"):
        (own / theirs).mkdir(parents=True)
    before = set(own.rglob("*"))

    cgroups.note_new_cgroups("ours")
    (own / "lxc.payload.ours/kubepods/pod").mkdir(parents=True)
    (own / "lxc.pivot/lxc.pivot/lxc.pivot/lxc.monitor.ours").mkdir(parents=True)
    cgroups.remove_cgroups("ours")
    cgroups.remove_pivot_cgroups()
    assert set(own.rglob("*")) == before


class Steps(Progress):
    def __init__(self):
        self.outcomes = {}

    @contextmanager
    def step(self, title):
        self.outcomes[title] = "failed"
        yield
        self.outcomes[title] = "done"


def test_steps_and_problems_come_back_from_under_sudo():
    problem = {"cause": "It did not boot.", "fix": "Look.", "where": "lab-1", "detail": "log"}
    events = [["step", "Make"], ["step done", None], ["step", "Boot"], ["failed", [problem]]]
    steps = Steps()
    with pytest.raises(PaiError) as raised:
        replay(map(json.dumps, events), steps)
    assert raised.value.problems == (Problem(**problem),)
    assert steps.outcomes == {"Make": "done", "Boot": "failed"}


def test_silence_from_under_sudo_is_not_success():
    with pytest.raises(PaiError, match="ended early"):
        replay([], Progress())


def forwarders_to(port):
    return [each for each in processes() if {forwarder.MARK, str(port)} <= set(each.arguments)]


def test_the_forwarder_takes_a_free_port_and_carries_both_ways():
    def answer_when_all_is_said():
        with server.accept()[0] as connection:
            connection.sendall(connection.makefile("rb").read().upper())

    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        threading.Thread(target=answer_when_all_is_said, daemon=True).start()
        local_port = forwarder.start_forwarder("127.0.0.1", port, preferred_port=port, link="lo")
        try:
            assert local_port != port
            with socket.create_connection(("127.0.0.1", local_port), timeout=30) as client:
                client.sendall(b"x" * 1_000_000)
                client.shutdown(socket.SHUT_WR)
                assert client.makefile("rb").read() == b"X" * 1_000_000
        finally:
            for process in forwarders_to(port):
                os.kill(process.pid, signal.SIGKILL)


def test_the_forwarder_ends_without_the_labs_link():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        forwarder.start_forwarder("127.0.0.1", port, preferred_port=0, link="no-such-link")
        assert wait_until(lambda: not forwarders_to(port), 30)


def test_a_second_command_waits_for_the_first(tmp_path, monkeypatch):
    monkeypatch.setattr(model, "CACHE", tmp_path)
    hold = "import os; os.lockf(2, os.F_LOCK, 0); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    class LetsTheFirstFinish(Steps):
        def step(self, title):
            first.communicate(b"\n")
            return super().step(title)

    steps = LetsTheFirstFinish()
    with (
        (tmp_path / "lock").open("w") as lock,
        subprocess.Popen([sys.executable, "-c", hold], stderr=lock, **pipes) as first,
    ):
        first.stdout.readline()
        with lifecycle._only_one_command(steps):
            assert steps.outcomes == {"Wait for another `paictl lab` command": "done"}
