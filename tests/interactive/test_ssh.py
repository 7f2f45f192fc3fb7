"""The real ssh, scp and rsync, into an image that has none of their servers."""

import random
import shlex
import socket

import httpx

from tests.support.laptop import PAI
from tests.support.sshd import free_port, wait_until

NOISE = random.Random(0).randbytes(5 * 2**20)


def test_a_command_gets_its_streams_and_gives_its_status(laptop, task):
    ran = laptop.ssh("Train.pai", 'cat; echo "$GREETING" >&2; exit 9', stdin=NOISE, check=False)
    assert (ran.returncode, ran.stdout == NOISE) == (9, True)
    assert ran.err.endswith("it's $HOME\n")
    again = laptop.ssh("-o", "StrictHostKeyChecking=yes", "Train+worker-0.pai", "echo $SHELL")
    assert (again.out, again.err) == ("/usr/bin/bash\n", "")
    assert "no such task" in laptop.ssh("Train+worker-1.pai", "true", check=False).err


def test_a_login_has_a_terminal(laptop, task):
    with laptop.terminal("ssh", *laptop.ssh_options(), "Train.pai") as terminal:
        terminal.shows("# ")
        terminal.type("stty size\r")
        terminal.shows("30 100")
        terminal.resize(40, 120)
        terminal.type("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.1; done; exit 4\r")
        assert terminal.exit_status() == 4


def test_rsync_and_scp_copy_both_ways(laptop, task, image):
    assert not (image / "usr/bin/rsync").exists()
    (laptop.home / "data/deep").mkdir(parents=True)
    (laptop.home / "data/deep/a file").write_bytes(NOISE)
    rsync = ["rsync", "-a", "-e", shlex.join(["ssh", *laptop.ssh_options()])]
    scp = ["scp", "-r", *laptop.ssh_options()]
    laptop.run(*rsync, "-z", "data", "Train.pai:/tmp/")
    laptop.run(*scp, "Train.pai:/tmp/data", "by-scp")
    laptop.run(*scp, "by-scp", "Train.pai:/tmp/")
    laptop.run(*rsync, "Train.pai:/tmp/by-scp/", "by-both")
    assert (laptop.home / "by-both/deep/a file").read_bytes() == NOISE


def test_what_vs_code_does_works(laptop, task):
    """It pipes a script into a shell, which starts a server, and reaches that through a tunnel."""
    port = free_port()
    script = (
        "echo inside >/tmp/index.html\n"
        "nohup python -m http.server -b 127.0.0.1 -d /tmp 8000 >/dev/null 2>&1 &\n"
        "until busybox nc 127.0.0.1 8000 -e true; do sleep 0.1; done\n"
    )
    laptop.ssh("-T", "Train.pai", "bash", stdin=script.encode())
    local, socks = f"{port}:localhost:8000", free_port()
    tunnels = ["-L", local, "-D", socks, "Train.pai", "echo $((6*7)); sleep 999"]
    with laptop.terminal("ssh", *laptop.ssh_options(), *tunnels) as terminal:
        terminal.shows("42")
        assert httpx.get(f"http://127.0.0.1:{port}", trust_env=False, timeout=60).text == "inside\n"
        with socket.create_connection(("127.0.0.1", socks), 60) as connection:
            connection.sendall(b"\4\1" + (8000).to_bytes(2) + b"\x7f\0\0\1\0")
            assert connection.recv(8)[:2] == b"\0\x5a"
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert connection.makefile("rb").read().endswith(b"inside\n")


def test_a_tunnel_begins_in_the_task_and_never_on_the_servers_host(api, laptop, task):
    request = b"GET /healthz HTTP/1.0\r\n\r\n"
    target = f"127.0.0.1:{api.settings.api_port}"
    assert laptop.ssh("-W", target, "Train.pai", stdin=request, check=False).stdout == b""
    back = ["-o", "ExitOnForwardFailure=yes", "-R", f"{free_port()}:{target}"]
    assert "forwarding failed" in laptop.ssh(*back, "Train.pai", "true", check=False).err


def test_a_dropped_login_ends_its_command(laptop, task):
    def runs():
        return "sleep 12345" in laptop.ssh("Train.pai", "busybox ps").out

    command = ["-t", "Train.pai", "echo $((6*7)); sleep 12345; echo"]
    with laptop.terminal("ssh", *laptop.ssh_options(), *command) as terminal:
        terminal.shows("42")
        assert runs()
    wait_until(lambda: not runs())


def test_typed_by_a_person_it_says_how_it_is_used(laptop):
    with laptop.terminal(PAI, "ssh", "Train") as terminal:
        terminal.shows("pai ssh --config >> ~/.ssh/config")
        assert terminal.exit_status() == 2
