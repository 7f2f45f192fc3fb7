import socket

import pytest

from pai_management.config.model import Login
from pai_management.remote import connect_all, for_each
from pai_management.remote.routes import Routes
from tests.support.ssh_logins import connected, problem_of, whoami
from tests.support.sshd import User, free_port, running_sshd, wait_until


@pytest.fixture(scope="module")
def bastion():
    with running_sshd(User("guest"), settings="MaxStartups 1\nLogLevel DEBUG1") as server:
        yield server


def host_block(alias, server, user):
    return f"""
        Host {alias}
            HostName 127.0.0.1
            Port {server.port}  # not the usual one
            User={user}
            IdentityFile {server.key_file}
    """


def test_a_configuration_that_powershell_wrote_is_read(ssh_folder):
    text = f"Host gpu1\r\n  Port 2200{' ' * 100_000}# far right\r\n"
    (ssh_folder / "config").write_text(text, encoding="utf-16")
    assert Routes().resolve(Login("gpu1")).port == 2200


def test_each_machine_is_dialled_on_its_own_port(sshd, bastion):
    logins = [sshd.login("admin"), bastion.login("guest")]
    with connect_all(logins) as fleet:
        seen = for_each(fleet.values(), lambda each: each.run("echo $SSH_CLIENT", sudo=False))
        assert fleet[logins[0]].peer_address == "127.0.0.1"
    assert [int(result.stdout.split()[2]) for result in seen] == [sshd.port, bastion.port]


def test_an_alias_from_an_included_file_is_reached_through_two_jumps(sshd, bastion, ssh_folder):
    (ssh_folder / "config").write_text("Include parts/*.conf\r\nHost *\r\nUser nobody\r\n")
    (ssh_folder / "parts").mkdir()
    (ssh_folder / "parts" / "lab.conf").write_text(
        host_block("outer", bastion, "guest")
        + host_block("inner gpu1", sshd, "trusted")
        + "Host gpu1\nProxyJump outer,noisy@inner"
    )
    before = len(bastion.log())
    with connected(Login("gpu1")) as connection:
        assert (connection.username, connection.port) == ("trusted", sshd.port)
        assert connection.run("id -un").stdout == "root\n"
        assert connection.peer_address == "127.0.0.1"
    assert f"target 127.0.0.1 port {sshd.port}" in bastion.log()[before:]
    assert "Accepted publickey for noisy" in sshd.log()
    assert len((ssh_folder / "known_hosts").read_text().splitlines()) == 2


def test_twenty_machines_share_one_login_to_a_busy_jump_host(sshd, bastion, ssh_folder):
    (ssh_folder / "config").write_text("Host node*\nHostName 127.0.0.1\nConnectTimeout 60")
    jump = bastion.login("guest")
    logins = [sshd.login("root", host=f"node{number}", jump=jump) for number in range(20)]
    before = bastion.log().count("Accepted password")
    with connect_all(logins) as fleet:
        assert for_each(logins, lambda each: fleet[each].run("id -u").stdout) == ["0\n"] * 20
    assert bastion.log().count("Accepted password") == before + 1


def test_a_login_that_sshd_drops_is_tried_again(bastion):
    def leave_once_another_is_dropped(caller):
        wait_until(lambda: "past MaxStartups" in bastion.log()[before:])
        caller.close()

    before = len(bastion.log())
    with socket.create_connection(("127.0.0.1", bastion.port)) as idler:
        idler.recv(1)
        tasks = [
            lambda: leave_once_another_is_dropped(idler),
            lambda: whoami(bastion.login("root")),
        ]
        assert for_each(tasks, lambda task: task())[1] == "root"


def test_a_jump_host_that_refuses_is_one_problem_and_one_attempt(sshd, bastion):
    jump = bastion.login("guest", password="wrong")
    logins = [sshd.login(user, jump=jump) for user in ("admin", "noisy", "root")]
    with connect_all(logins) as fleet:
        problem = problem_of(for_each, fleet.values(), lambda each: each.run("true"))
    assert problem.where.startswith("jump host 127.0.0.1")
    assert bastion.log().count("Failed password") == 1


def test_a_machine_that_the_jump_host_cannot_reach(sshd):
    login = sshd.login("admin", port=free_port(), jump=sshd.login("admin"))
    assert problem_of(whoami, login).cause.startswith("The jump host cannot reach")


def test_proxy_command_gets_the_logins_own_port(sshd, ssh_folder):
    relay = "bash -c 'exec 3<>/dev/tcp/%h/%p; cat <&3 & cat >&3; kill $!'"
    (ssh_folder / "config").write_text(f"ProxyCommand {relay}")
    assert whoami(sshd.login("admin"), sudo=True) == "root"
    assert "not safe" in problem_of(whoami, Login("$(id)")).cause


def test_a_failing_proxy_command_is_quoted(sshd, ssh_folder):
    (ssh_folder / "config").write_text("ProxyCommand no-such-proxy %h")
    problem = problem_of(whoami, sshd.login("admin"))
    assert problem.cause == "Its ProxyCommand failed."
    assert "no-such-proxy" in problem.detail


def test_settings_apply_as_they_do_for_ssh(ssh_folder):
    (ssh_folder / "config").write_text("""
        Host gpu*
            Include inner
            Port 2200
        Host direct
            ProxyJump none
        Host *
            ProxyJump gate
    """)
    (ssh_folder / "inner").write_text("Host *1\nUser first\nHost other\nUser second")
    resolve = Routes().resolve
    assert (resolve(Login("gpu1")).username, resolve(Login("gpu1")).port) == ("first", 2200)
    assert resolve(Login("cpu1")).username != "first"
    assert resolve(Login("gpu1", 22, "mine")).host_key_name == "gpu1"
    assert resolve(Login("direct")).jump is None
    assert resolve(Login("gpu1")).jump.hostname == "gate"
    assert resolve(Login("gpu1")).jump.jump is None


@pytest.mark.parametrize(
    ("text", "where", "reason"),
    [
        ("Host a\nPort twenty", "config:2", "Port must be a number"),
        ("\n\nlonely", "config:3", "expected a keyword and a value"),
        ("Include config", "config:1", "circle"),
        ('Host "a', "config", "Unparsable"),
        ("Host a\nProxyJump b\nHost b\nProxyJump a", "", "circle"),
    ],
)
def test_a_broken_ssh_configuration_is_named(ssh_folder, text, where, reason):
    (ssh_folder / "config").write_text(text)
    problem = problem_of(lambda: Routes().resolve(Login("a")))
    assert problem.where.endswith(where)
    assert reason in problem.cause
