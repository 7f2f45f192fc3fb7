import subprocess

import pytest

from pai_management.remote import connect_all, for_each
from tests.support.ssh_logins import problem_of, whoami
from tests.support.sshd import make_key


@pytest.fixture
def login(sshd):
    return sshd.login("admin", known_hosts=None)


@pytest.fixture
def known_hosts(ssh_folder):
    return ssh_folder / "known_hosts"


def entry(sshd, key_file, hosts=None):
    kind, key, _comment = key_file.with_suffix(".pub").read_text().split()
    return f"{hosts or f'[127.0.0.1]:{sshd.port}'} {kind} {key}\n"


def test_a_new_key_is_recorded_once_and_other_lines_are_kept(sshd, known_hosts):
    earlier = "# mine\nnonsense\n|1|broken ssh-rsa !\n@cert-authority * ssh-ed25519 AAAA"
    known_hosts.write_text(earlier)
    logins = [sshd.login(user, known_hosts=None) for user in ("admin", "root", "noisy", "special")]
    with connect_all(logins) as fleet:
        for_each(fleet.values(), lambda connection: connection.run("true"))
    assert known_hosts.read_text() == f"{earlier}\n{entry(sshd, sshd.folder / 'host_key')}"


@pytest.mark.parametrize("hashed", [False, True])
def test_a_changed_key_stops_the_login_and_the_fix_works(sshd, login, known_hosts, hashed):
    known_hosts.write_text(entry(sshd, make_key(known_hosts.with_name("old"))))
    if hashed:
        subprocess.run(["ssh-keygen", "-H", "-f", known_hosts], check=True)
    before = sshd.log().count("password for admin")
    problem = problem_of(whoami, login)
    assert "host key has changed" in problem.cause
    assert sshd.log().count("password for admin") == before
    subprocess.run(problem.fix.partition(": ")[2], shell=True, check=True)
    assert whoami(login) == "admin"


@pytest.mark.parametrize("hosts", [None, "other,[127.0.0.?]:*"])
def test_a_known_key_of_another_type_is_asked_for(sshd, login, known_hosts, hosts):
    known = entry(sshd, sshd.folder / "host_key_ecdsa", hosts)
    known_hosts.write_text(known)
    assert whoami(login) == "admin"
    assert known_hosts.read_text() == known


def test_a_revoked_key_is_refused(sshd, login, known_hosts):
    known_hosts.write_text(entry(sshd, sshd.folder / "host_key", "@revoked *"))
    assert "revoked" in problem_of(whoami, login).cause


def test_strict_checking_refuses_a_new_key(login, ssh_folder, known_hosts):
    (ssh_folder / "config").write_text("StrictHostKeyChecking yes")
    assert "StrictHostKeyChecking" in problem_of(whoami, login).cause
    assert not known_hosts.exists()


def test_an_unusable_file_is_named(sshd, tmp_path):
    problem = problem_of(whoami, sshd.login("admin", known_hosts=tmp_path))
    assert problem.cause == f"Cannot keep its host key in {tmp_path}: Is a directory."
