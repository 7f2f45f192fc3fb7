import socket
import subprocess
import threading

import pytest

from pai_management.config.model import Login
from tests.support.ssh_logins import connected, problem_of, whoami
from tests.support.sshd import User, free_port, make_key, running_sshd, wait_until


@pytest.fixture
def agent(tmp_path_factory, monkeypatch):
    """Yields a function that adds a key to a real ssh-agent."""
    address = tmp_path_factory.mktemp("agent") / "socket"
    with subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(address.exists)
            monkeypatch.setenv("SSH_AUTH_SOCK", str(address))
            yield lambda key: subprocess.run(["ssh-add", "-q", key], check=True)
        finally:
            process.terminate()


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_each_usual_key_is_found(sshd, ssh_folder, kind):
    sshd.authorize(make_key(ssh_folder / f"id_{kind}", kind))
    assert whoami(sshd.login("trusted", password=None), sudo=True) == "root"


def test_a_key_logs_in_and_the_password_serves_sudo(sshd):
    assert whoami(sshd.login("special", key_file=sshd.key_file), sudo=True) == "root"
    assert "Accepted publickey for special" in sshd.log()


def test_an_encrypted_key_opens_with_the_password(sshd, tmp_path):
    key = make_key(tmp_path / "locked", passphrase="open sesame")
    sshd.authorize(key)
    assert whoami(sshd.login("root", key_file=key, password="open sesame")) == "root"
    for password in (None, "wrong"):
        problem = problem_of(whoami, sshd.login("root", key_file=key, password=password))
        assert f"{key} (encrypted: add it to ssh-agent" in problem.detail


def test_a_crowded_agent_serves_its_keys_and_leaves_room_for_the_password(sshd, agent, tmp_path):
    for number in range(8):
        agent(make_key(tmp_path / f"key{number}"))
    assert whoami(sshd.login("admin")) == "admin"
    sshd.authorize(tmp_path / "key3")
    assert whoami(sshd.login("admin", password=None)) == "admin"


def test_a_bad_key_file_is_named(sshd, tmp_path):
    missing = problem_of(whoami, sshd.login("root", key_file=tmp_path / "gone"))
    assert missing.cause == f"The key file {tmp_path}/gone does not exist."
    public = problem_of(whoami, sshd.login("root", key_file=sshd.folder / "client_key.pub"))
    assert "not an Ed25519, ECDSA or RSA private key" in public.detail


def test_a_wrong_password_is_tried_once_and_explained(sshd, ssh_folder):
    key = make_key(ssh_folder / "id_ed25519")
    before = sshd.log().count("Failed password for admin")
    with connected(sshd.login("admin", password="hunter2")) as connection:
        problem = problem_of(connection.run, "true")
        assert problem_of(connection.run, "true") == problem
    assert problem.where == f"127.0.0.1:{sshd.port} (quick-start.yaml:3)"
    assert problem.cause == "The SSH login as admin was refused."
    assert problem.detail == f"Tried: {key}, the password"
    assert sshd.log().count("Failed password for admin") == before + 1
    assert "hunter2" not in repr(problem)


@pytest.mark.parametrize(
    ("user", "changes", "expected"),
    [
        ("admin", {"password": "wrong"}, "sudo did not accept the password of admin"),
        ("strict", {"password": "wrong"}, "sudo did not accept the password of strict"),
        ("admin", {"password": None}, "sudo wants the password of admin"),
        ("outsider", {}, "usermod -aG sudo outsider"),
        ("limited", {}, "limited may not run commands as root"),
        ("terminal", {}, "Defaults:terminal !requiretty"),
        ("stale", {}, "The password of stale has expired"),
        ("stale", {"key_file": None}, "The password of stale has expired"),
        ("shut", {}, "shut can log in, but gets no shell"),
    ],
)
def test_an_account_that_cannot_become_root_is_explained(sshd, user, changes, expected):
    login = sshd.login(user, **({"key_file": sshd.key_file} | changes))
    problem = problem_of(whoami, login, sudo=True)
    assert expected in f"{problem.cause} {problem.fix}"
    assert "quick-start.yaml:3" in problem.where


def test_a_wrong_sudo_password_is_tried_once_and_leaves_the_login_usable():
    count = "echo 'auth optional pam_exec.so log=/run/asked /bin/echo asked' >>/etc/pam.d/sudo"
    setup = f"{count}; touch /run/asked"
    with running_sshd(User("admin"), setup=setup) as sshd:
        login = sshd.login("admin", key_file=sshd.key_file, password="wrong")
        with connected(login) as connection:
            for _ in range(4):
                problem_of(connection.run, "true")
            assert connection.run("id -un", sudo=False).stdout == "admin\n"
        # The second round is the prompt that we hang up on.
        assert 1 <= sshd.inside("cat /run/asked").count("asked") <= 2


def test_a_machine_without_sudo_serves_root_and_tells_others():
    setup = "mount -t overlay overlay /usr/bin -o lowerdir=/run/hide:/usr/bin"
    with running_sshd(
        User("admin"), setup=f"mkdir /run/hide; mknod /run/hide/sudo c 0 0; {setup}"
    ) as sshd:
        assert whoami(sshd.login("root"), sudo=True) == "root"
        assert problem_of(whoami, sshd.login("admin"), sudo=True).cause == "sudo is not installed."


def test_keyboard_interactive_and_two_step_logins():
    settings = "PasswordAuthentication no\nKbdInteractiveAuthentication yes\nInclude /run/two_step"
    two_step = "Match User both\nAuthenticationMethods publickey,keyboard-interactive"
    users = User("admin"), User("both"), User("stale", expired=True)
    with running_sshd(*users, settings=settings, setup=f"echo '{two_step}' >/run/two_step") as sshd:
        assert whoami(sshd.login("admin"), sudo=True) == "root"
        assert whoami(sshd.login("both", key_file=sshd.key_file)) == "both"
        assert "takes only publickey" in problem_of(whoami, sshd.login("both")).detail
        assert "was refused" in problem_of(whoami, sshd.login("admin", password="no")).cause
        assert "has expired" in problem_of(whoami, sshd.login("stale")).cause


def test_a_closed_port_is_named():
    port = free_port()
    problem = problem_of(whoami, Login("127.0.0.1", port, origin="layout.yaml:9"))
    assert str(problem) == (
        f"127.0.0.1:{port} (layout.yaml:9): Nothing listens on port {port} of 127.0.0.1."
    )


@pytest.mark.parametrize("name", ["no such machine", "a..b"])
def test_an_unknown_name_is_named(name):
    """Both are malformed, so no name server is asked."""
    assert problem_of(whoami, Login(name)).cause == f"The name {name} is not known."


def test_a_silent_host_is_given_up_on(ssh_folder):
    (ssh_folder / "config").write_text("ConnectTimeout 1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        problem = problem_of(whoami, Login(*silent.getsockname()))
    assert problem.cause.startswith("No SSH answer")


def test_another_kind_of_server_is_named_without_a_traceback(ssh_folder, capfd, caplog):
    def serve():
        while not done.is_set():
            with server.accept()[0] as caller:
                caller.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    (ssh_folder / "config").write_text("ConnectTimeout 1")
    done = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        problem = problem_of(whoami, Login(*server.getsockname()))
        done.set()
        with socket.create_connection(server.getsockname()):
            thread.join()
    assert "keeps hanging up" in problem.cause
    assert (capfd.readouterr().err, caplog.text) == ("", "")
