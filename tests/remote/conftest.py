# ruff: noqa: RUF001 (a Chinese sudo prompt)
import pytest

from pai_management.remote import connect_all, host_keys, ssh_config
from tests.support.sshd import User, running_sshd

# What start-up files print: text with no line end, on both streams.
SETUP = r"""
noise='printf Welcome; sh -c "printf careful >&2"'
mkdir -p /home/fisher/.config/fish
for file in noisy/.bashrc fisher/.config/fish/config.fish csh/.tcshrc; do
    echo "$noise" >/home/$file
done
chown -R fisher /home/fisher
echo 'umask 027; PATH=/usr/bin; export LC_ALL=zh_CN.UTF-8' >/home/strict/.bashrc
echo 'Defaults:strict umask=077, passprompt="密码："' >>/etc/sudoers
echo 'Defaults:strict badpass_message="抱歉，请重试。"' >>/etc/sudoers
echo 'Defaults:terminal requiretty' >>/etc/sudoers
echo 'Defaults:audited log_input, log_output, use_pty' >>/etc/sudoers
"""

USERS = [
    User("admin"),
    User("special", password="""a'b"c $HOME `id` !! \\n ü%s """),
    User("trusted", sudo="ALL=(ALL) NOPASSWD: ALL", password="touch /run/leaked"),
    User("outsider", sudo=None),
    User("limited", sudo="ALL=(ALL) /usr/bin/true"),
    User("fisher", shell="/usr/bin/fish"),
    User("csh", shell="/usr/bin/tcsh"),
    User("shut", shell="/usr/sbin/nologin"),
    User("stale", expired=True),
    *map(User, ["noisy", "strict", "terminal", "audited"]),
]


@pytest.fixture(autouse=True)
def ssh_folder(tmp_path, monkeypatch):
    """An empty ~/.ssh, and nothing of this computer's own SSH set-up."""
    folder = tmp_path / "home" / ".ssh"
    folder.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(folder.parent))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setattr(ssh_config, "SYSTEM_CONFIG", tmp_path / "system_config")
    monkeypatch.setattr(host_keys, "SYSTEM_KNOWN_HOSTS", tmp_path / "system_known_hosts")
    return folder


@pytest.fixture(scope="session")
def sshd():
    """Allows one session a connection, so that every test proves that one is enough."""
    with running_sshd(*USERS, settings="MaxSessions 1", setup=SETUP) as server:
        yield server


@pytest.fixture
def connection(sshd):
    login = sshd.login("admin")
    with connect_all([login]) as fleet:
        yield fleet[login]
