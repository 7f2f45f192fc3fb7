"""A real sshd on loopback, with real throwaway users and real sudo.

It runs in mount and PID namespaces of its own, where /etc is an overlay and /run, /home, /root and
/var/log are empty. So the host's accounts are never touched, and nothing outlives it. The rest of
the file system is the host's: have scripts write below `tmp_path`, or mount a tmpfs in `setup`.

    with running_sshd(User("admin")) as sshd, connect_all([sshd.login("admin")]) as fleet:
        fleet[sshd.login("admin")].run("id")
"""

import functools
import os
import shlex
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from pai_management.config.model import Login

PASSWORD = "correct horse"

CUT_CONNECTION = """
until [ "$(cut -c1-4 /proc/$pid/comm)" = sshd ]; do pid=$(cut -d' ' -f4 /proc/$pid/stat); done
kill -9 $pid
"""
"""Run inside the server's namespaces, ends the SSH connection that process `$pid` belongs to."""

_ISOLATE = """
mount -t tmpfs tmpfs "$folder/layers"
mkdir "$folder/layers/upper" "$folder/layers/work"
mount -t overlay overlay /etc \
    -o "lowerdir=/etc,upperdir=$folder/layers/upper,workdir=$folder/layers/work"
for empty in /run /home /root /var/log /var/lib/sudo; do
    mount -t tmpfs -o mode=755 tmpfs $empty
done
mkdir /run/sshd
printf 'root ALL=(ALL) ALL\\nDefaults !fqdn, !lecture\\n' >/etc/sudoers
echo "127.0.0.1 $(uname -n)" >>/etc/hosts
echo 'auth required pam_unix.so nodelay' >/etc/pam.d/common-auth
sed -i '/pam_motd\\|pam_mail\\|pam_loginuid/d' /etc/pam.d/sshd
sed -i 's/^root:[^:]*:/root:*:/' /etc/shadow
"""


@dataclass(frozen=True)
class User:
    name: str
    password: str = PASSWORD
    sudo: str | None = "ALL=(ALL) ALL"
    """The rest of the user's line in sudoers."""
    shell: str = "/bin/bash"
    expired: bool = False


@dataclass(frozen=True)
class Sshd:
    port: int
    folder: Path
    users: dict[str, User]
    pid: int

    @property
    def key_file(self):
        """An Ed25519 key that every user, and root, accepts."""
        return self.folder / "client_key"

    def login(self, name, **changes):
        """With the user's password. Root has none, and gets the key."""
        secret = {"key_file": self.key_file}
        if name != "root":
            secret = {"password": self.users[name].password}
        usual = {"host": "127.0.0.1", "port": self.port, "username": name}
        files = {"known_hosts": self.folder / "known_hosts", "origin": "quick-start.yaml:3"}
        return Login(**(usual | secret | files | changes))

    def authorize(self, key_file):
        with (self.folder / "authorized_keys").open("a") as file:
            file.write(Path(f"{key_file}.pub").read_text())

    def log(self):
        return (self.folder / "log").read_text()

    def inside(self, script):
        """Runs a script as root in the server's namespaces, without SSH."""
        enter = ["nsenter", "-t", str(self.pid), "-m", "-p", "sh", "-ec", script]
        return subprocess.run(enter, check=True, stdout=subprocess.PIPE, text=True).stdout


@contextmanager
def running_sshd(*users, settings="", setup="", own_network=False):
    """`settings` are sshd_config lines; `setup` is a script run in the namespaces before sshd."""
    if os.geteuid() != 0:
        pytest.skip("a throwaway sshd needs root")
    with tempfile.TemporaryDirectory(prefix="sshd-") as name:
        folder, port = Path(name), free_port()
        _write_files(folder, port, settings)
        accounts = [_add_user(user, 61000 + index) for index, user in enumerate(users)]
        # A shell stays as the first process, to collect orphans.
        serve = '/usr/sbin/sshd -D -f "$folder/sshd_config" -E "$folder/log" & wait'
        script = "\n".join([f"folder={folder}", _ISOLATE, *accounts, setup, serve])
        isolate = ["unshare", "--mount", "--pid", "--mount-proc", "--kill-child"]
        isolate += ["--net"] * own_network
        server = subprocess.Popen([*isolate, "sh", "-ec", script], stdin=subprocess.DEVNULL)
        try:
            wait_until(lambda: server.poll() or "listening" in (folder / "log").read_text())
            assert server.poll() is None, (folder / "log").read_text()
            child = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text()
            yield Sshd(port, folder, {user.name: user for user in users}, int(child))
        finally:
            server.kill()
            server.wait()


def make_key(path, kind="ed25519", passphrase=""):
    generate = ["ssh-keygen", "-q", "-a", "1", "-t", kind, "-N", passphrase, "-f", str(path)]
    subprocess.run(generate, check=True)
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def _write_files(folder, port, settings):
    folder.chmod(0o755)
    (folder / "layers").mkdir()
    (folder / "log").touch()
    make_key(folder / "host_key")
    make_key(folder / "host_key_ecdsa", "ecdsa")
    make_key(folder / "client_key")
    (folder / "authorized_keys").write_text((folder / "client_key.pub").read_text())
    (folder / "authorized_keys").chmod(0o644)
    # sshd keeps the first value that it reads for a setting.
    (folder / "sshd_config").write_text(f"""{settings}
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host_key
        HostKey {folder}/host_key_ecdsa
        AuthorizedKeysFile {folder}/authorized_keys
        StrictModes no
        UsePAM yes
        KbdInteractiveAuthentication no
        PidFile none
    """)


def _add_user(user, uid):
    name, last_change = user.name, "0" if user.expired else "20000"
    lines = {
        "passwd": f"{name}:x:{uid}:{uid}::/home/{name}:{user.shell}",
        "group": f"{name}:x:{uid}:",
        "shadow": f"{name}:{_hashed(user.password)}:{last_change}:0:99999:7:::",
        "sudoers": f"{name} {user.sudo}" if user.sudo else "",
    }
    appends = [f"echo {shlex.quote(line)} >>/etc/{file}" for file, line in lines.items()]
    return "\n".join([*appends, f"install -d -o {uid} -g {uid} /home/{name}"])


@functools.cache
def _hashed(password):
    command = ["openssl", "passwd", "-6", "-stdin"]
    return subprocess.check_output(command, input=password, text=True).strip()
