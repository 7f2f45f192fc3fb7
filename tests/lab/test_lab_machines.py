"""Real labs, started and removed. No other lab may be up meanwhile."""

import os
import signal
import socket
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import paramiko
import pytest
import yaml

from pai_formats.problems import PaiError
from pai_management import lab as library
from pai_management.lab.model import HOME, IDS
from pai_management.lab.programs import processes, wait_until
from pai_management.progress import Progress
from tests.support.lab import host_snapshot, in_lab_network, run_on, running_lab

pytestmark = [pytest.mark.lab, pytest.mark.timeout(900)]

LAB = [sys.executable, str(Path(__file__).parents[2] / "paictl.py"), "lab"]
# The same root file system as the cluster's tests, so that it is built once.
PACKAGE = "docker.io"


def paictl_lab(*arguments, expect=0):
    result = subprocess.run([*LAB, *arguments], capture_output=True, text=True, input="")
    assert result.returncode == expect, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(autouse=True)
def host_is_left_as_it_was():
    assert library.current_lab() is None, "a lab is up already: run `paictl lab down` first"
    before = host_snapshot()
    yield
    paictl_lab("down")
    assert host_snapshot() == before


def test_a_lab_from_up_to_down():
    assert "The lab is down" in paictl_lab("status", expect=1)
    assert "k8s-bootup" in paictl_lab("up", "--machines", "2", "--package", PACKAGE)
    lab = library.require_lab()
    assert paictl_lab("status").count("running") == 2
    assert "already up" in paictl_lab("up")
    assert "not the ones asked for" in paictl_lab("up", "--machines", "3")
    assert library.require_lab() == lab

    assert paictl_lab("ssh", "lab-2", "id", "-un") == "lab\n"
    assert paictl_lab("ssh", "--root", "2", "--", "hostname") == "lab-2\n"
    paictl_lab("ssh", "lab-1", "exit 7", expect=7)
    assert "lab-1, lab-2" in paictl_lab("ssh", "lab-9", expect=1)
    assert len({run_on(each, "cat /etc/machine-id").stdout for each in lab.machines}) == 2
    assert run_on(lab.machines[0], "systemctl is-system-running --wait").stdout == "running\n"
    assert run_on(lab.machines[0], "systemctl is-active docker", check=False).stdout == "inactive\n"

    assert stat.S_IMODE(lab.quick_start.stat().st_mode) == 0o600
    quick_start = yaml.safe_load(lab.quick_start.read_text())
    for machine in quick_start["machines"]:
        assert sudo_with_password(quick_start, machine["host"], "id -u") == "0\n"

    addresses = [machine.address for machine in lab.machines]
    library.refuse_stale_lab(addresses)
    paictl_lab("down")
    with pytest.raises(PaiError, match="lab that is down"):
        library.refuse_stale_lab(addresses)


def test_a_machine_comes_back_with_its_disk_address_and_keys():
    with running_lab(1, packages=[PACKAGE]) as lab:
        (machine,) = lab.machines

        def has_rebooted():
            script = "test -e /kept && ! test -e /run/lost && touch /run/lost"
            with suppress(PaiError):  # It is between two boots.
                return succeeds(machine, script)

        run_on(machine, "touch /kept /run/lost")
        paictl_lab("restart", "lab-1")
        assert has_rebooted()

        for _ in range(3):  # Each one nests LXC's cgroups a level deeper.
            run_on(machine, "reboot", check=False)
            assert wait_until(has_rebooted, 60)

        library.stop_machine(machine, Progress())
        assert "stopped" in paictl_lab("status")
        assert "lab restart lab-1" in paictl_lab("ssh", expect=1)
        paictl_lab("up")
        assert has_rebooted()


def test_the_network_is_a_dead_end_that_the_host_can_enter():
    with running_lab(2, packages=[PACKAGE]) as lab:
        first, second = lab.machines
        assert succeeds(first, f"exec 3<>/dev/tcp/{second.address}/22")
        assert f"default via {lab.gateway}" in run_on(first, "ip route").stdout
        routes = subprocess.check_output(in_lab_network("ip", "route"), text=True)
        assert [route.split()[0] for route in routes.splitlines()] == [str(lab.network)]
        forwarding = in_lab_network("cat", "/proc/sys/net/ipv4/ip_forward")
        assert subprocess.check_output(forwarding) == b"0\n"

        port = library.expose(second, 22)
        assert library.expose(second, 22) == port
        assert library.expose(first, 22) != port
        assert f"127.0.0.1:{port} leads to {second.address}:22" in paictl_lab("status")
        with socket.create_connection(("127.0.0.1", port), timeout=10) as connection:
            assert connection.recv(4) == b"SSH-"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_down_clears_up_after_lxc_was_killed():
    paictl_lab("up", "--machines", "1", "--package", PACKAGE)
    during = host_snapshot()
    assert during["processes"] and during["cgroups"] and "paictl-lab" in during["links"]
    (monitor,) = (each for each in processes() if f"--lxcpath={HOME}/machines" in each.arguments)
    os.kill(monitor.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    "has_got_there",
    [
        pytest.param(lambda: any(each.uid in IDS for each in processes()), id="unpacking"),
        pytest.param(lambda: (HOME / "cgroups").exists(), id="booting"),
    ],
)
def test_down_clears_up_after_up_was_killed(has_got_there):
    with subprocess.Popen([*LAB, "up", "--machines", "2", "--package", PACKAGE]) as up:
        assert wait_until(has_got_there, 600)
        up.kill()
    assert "The lab is down" in paictl_lab("status", expect=1)


def succeeds(machine, script):
    return run_on(machine, script, check=False).returncode == 0


def sudo_with_password(quick_start, host, command):
    password = quick_start["ssh-password"]
    with paramiko.SSHClient() as client:
        client.load_system_host_keys(quick_start["ssh-known-hosts"])
        client.connect(
            host, 22, quick_start["ssh-username"], password, allow_agent=False, look_for_keys=False
        )
        stdin, stdout, _ = client.exec_command(f"sudo -S {command}")
        stdin.write(f"{password}\n")
        return stdout.read().decode()
