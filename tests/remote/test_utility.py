"""`paictl utility`, on two machines that are both the throwaway sshd."""

import json

import pytest
from click.testing import CliRunner

from pai_management.cli.main import paictl
from tests.support.config_files import load


@pytest.fixture
def utility(sshd, tmp_path):
    login = sshd.login("admin")
    load(
        tmp_path,
        f"""
        default-machine-properties:
          username: admin
          password: {login.password}
          sshport: {login.port}
          ssh-known-hosts: {login.known_hosts}
        machine-list:
          - {{hostname: head, hostip: 192.0.2.1, ssh-host: 127.0.0.1, k8s-role: master}}
          - {{hostname: one, hostip: 192.0.2.2, ssh-host: localhost, pai-worker: true}}
        """,
    )
    return lambda *words: CliRunner().invoke(paictl, ["utility", *words, "-p", tmp_path])


def test_a_command_runs_in_the_account_s_home_on_the_machines_that_match(utility):
    result = utility("ssh", "-c", "pwd", "-f", "pai-worker=true")
    assert (result.exit_code, result.stdout) == (0, "one: /home/admin\n")


def test_json_has_every_machine_s_result_even_if_the_command_fails(utility):
    result = utility("ssh", "--sudo", "--json", "-c", "id -un; exit 3")
    outcome = {"exit_code": 3, "stdout": "root\n", "stderr": ""}
    assert (result.exit_code, json.loads(result.stdout)) == (1, {"head": outcome, "one": outcome})


def test_a_new_file_is_the_account_s_and_a_replaced_one_keeps_its_owner(utility, sshd, tmp_path):
    source = tmp_path / "conf"
    source.mkdir()
    for name in ("new", "old"):
        (source / name).write_text("sent\n")
        (source / name).chmod(0o644)
    sshd.inside("mkdir -p /etc/example/conf; install -m 600 /dev/null /etc/example/conf/old")
    result = utility("sftp-copy", "-s", source, "-d", "/etc/example", "-f", "hostname=one")
    assert result.exit_code == 0, result.exception
    seen = sshd.inside("cd /etc/example/conf; stat -c '%n %U %a' *; cat *")
    assert seen == "new admin 644\nold root 600\nsent\nsent\n"
