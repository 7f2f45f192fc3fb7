from pathlib import Path

import pytest

from pai_management.config import Login, read_quick_start
from tests.support.config_files import described, quick_start_of, refusals


def test_names_ranges_and_overrides(tmp_path):
    (tmp_path / "key").touch()
    quick_start = quick_start_of(
        tmp_path,
        """\
        machines:
          - Head.example.com
          - 192.0.2.9-10
          - 192.0.2.255 - 192.0.3.0
          - {host: gpu_7, ssh-port: 22, ssh-username: root, ssh-keyfile-path: key}
        ssh-username: admin
        ssh-password: 012345
        ssh-port: 10080
        """,
    )
    hosts = ["Head.example.com", "192.0.2.9", "192.0.2.10", "192.0.2.255", "192.0.3.0"]
    assert quick_start.logins == (
        *(Login(host, 10080, "admin", "012345") for host in hosts),
        Login("gpu_7", 22, "root", "012345", tmp_path / "key"),
    )
    assert quick_start.logins[2].origin.endswith("quick-start.yaml:3")
    assert "012345" not in repr(quick_start)


def test_machines_alone_are_enough(tmp_path):
    assert quick_start_of(tmp_path, "machines: solo").logins == (Login("solo"),)


def test_a_key_may_be_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "key").touch()
    (login,) = quick_start_of(tmp_path, "machines: [a]\nssh-keyfile-path: ~/key").logins
    assert login.key_file == tmp_path / "key"


def test_a_jump_host_never_gets_the_machines_password(tmp_path):
    first, second, third = quick_start_of(
        tmp_path,
        """\
        machines:
          - a
          - {host: b, ssh-jump-host: none}
          - {host: c, ssh-jump-host: {host: other, ssh-password: 1.50}}
        ssh-password: inner
        ssh-jump-host: me@gate:2222
        ssh-known-hosts: hosts
        """,
    ).logins
    assert first.jump == Login("gate", 2222, "me", known_hosts=tmp_path / "hosts")
    assert second.jump is None
    assert third.jump.password == "1.50"


def test_older_and_sloppier_spellings(tmp_path):
    text = """\
        Machines: [" a "]
        login-username: pai
        login-password: True
        SSH_Port: " 23 "
        cluster-dns: 192.0.2.53, 192.0.2.54
        ssh-secret-name: key
        pod-network: Host_GW
        kubernetes-version: 1.30
        data-path:
        """
    quick_start = quick_start_of(tmp_path, text)
    settings = quick_start.keys.settings()
    assert quick_start.logins == (Login("a", 23, "pai", "True"),)
    assert settings.upstream_dns == ("192.0.2.53", "192.0.2.54")
    assert (settings.pod_network, settings.bundle.kubernetes_version) == ("host-gw", "1.30")
    assert ":6: Obsolete, so not read: `ssh-secret-name`" in described(quick_start.warnings)[0]


def test_a_password_lost_to_a_comment_is_noticed(tmp_path):
    (warning,) = quick_start_of(tmp_path, "machines: [a]\nssh-password: #abc").warnings
    assert "starts with #" in warning.fix


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("<ip-of-master>", "`<ip-of-master>` is a placeholder"),
        ("192.168.0.xxx", "placeholder"),
        ("IP", "placeholder"),
        ("192.0.2.256", "not an IPv4 address"),
        ("192.0.2.010", "leading zeros"),
        ("192.0", "not an IPv4 address"),
        ("192.0.2.9-3", "backwards"),
        ("192.0.2.9-", "not an address"),
        ("192.0.2.9--12", "not an address"),
        ("10.0.0.1-10.9.0.1", "limit is 5,000"),
        ("root@a", "no user or port"),
        ("-oProxyCommand=x", "not an IPv4 address or a host name"),
        ("", "empty"),
        ("FIRST", "already listed, at"),
        ("{host: a, ssh-prot: 1}", "Did you mean `ssh-port`?"),
        ("{host: a, ssh-port: 70000}", "65535"),
        ("{host: a, cores: true}", "should be a number"),
        ("{host: a, memory: lots}", "not a size"),
        ("{host: a, ssh-keyfile-path: nowhere}", "nowhere, is not there"),
        ("{host: 192.0.2.1-2, address: 192.0.2.1}", "cannot share"),
    ],
)
def test_a_bad_machine_is_named_at_its_line(tmp_path, entry, expected):
    (refusal,) = refusals(quick_start_of, tmp_path, f"machines:\n- first\n- {entry}\n")
    assert refusal.startswith("quick-start.yaml:3: ")
    assert expected in refusal


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ssh-username: username", "placeholder"),
        ("ssh-password: <password>", "placeholder"),
        ("ssh-username: a\n ssh-password:hunter2", "not a user name"),
        ("ssh-pasword: x", "Did you mean `ssh-password`?"),
        ("MACHINES: [b]", "another spelling"),
        ("admin-password: abc", "shorter than 6"),
        ("dns: 127.0.0.53", "the pod itself"),
        ("service-cluster-ip-range: 169.254.0.0/16", "link-local"),
        ("service-cluster-ip-range: 10.254.0.1/16", "Write `10.254.0.0/16`"),
        ("service-cluster-ip-range: 10.0.0.0/8", "/12 to /24"),
        ("service-cluster-ip-range: 10.244.4.0/24", "overlaps"),
        ("pod-ip-range: 192.0.0.0/16", "holds 192.0.2.1"),
        ("pod-ip-range: 10.1.0.0/23", "room for 2 of the 3 machines. Each takes a /24, so"),
        ("pod-network: calico", "'vxlan', 'host-gw'"),
        ("kubernetes-version: latest", "not a Kubernetes version"),
        ("cluster-id: my cluster", "label"),
        ("proxy: me:hunter2@proxy:3128", "http://"),
    ],
)
def test_a_bad_key_is_named_at_its_line(tmp_path, line, expected):
    found = refusals(quick_start_of, tmp_path, f"machines: [192.0.2.1-3]\n{line}\n")
    assert found[0].startswith("quick-start.yaml:2: ")
    assert expected in found[0]
    assert "hunter2" not in str(found)


def test_the_limit_of_machines(tmp_path):
    text = "pod-ip-range: 10.128.0.0/11\nmachines:\n- 10.0.0.0-10.0.19.135\n"
    assert len(quick_start_of(tmp_path, text).logins) == 5000
    assert ":4: With this entry" in refusals(quick_start_of, tmp_path, text + "- one-more")[0]


def test_the_example_needs_only_its_placeholders_filled_in(tmp_path):
    example = Path(__file__).parents[2] / "quick-start.example.yaml"
    assert ["placeholder" in each for each in refusals(read_quick_start, example)] == [True] * 4
    text = example.read_text().replace("<", "my-").replace(">", "")
    text = text.replace("\n# -", "\n  -").replace("\n#   ssh", "\n    ssh")
    for key in ("ssh-port", "ssh-jump", "master-takes", "service-", "pod-", "data-"):
        text = text.replace(f"\n#{key}", f"\n{key}")
    assert len(quick_start_of(tmp_path, text).logins) == 14
