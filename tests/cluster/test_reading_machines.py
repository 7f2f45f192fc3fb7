"""Facts and generate-configuration, through a real sshd on loopback."""

import fcntl
import os
import socket
from pathlib import Path

import pytest
import yaml

from pai_management.cluster.gpus import find_gpus
from pai_management.cluster.read_facts import read_facts
from pai_management.cluster.shell import assignments, script_text
from pai_management.config import Gpus
from pai_management.remote import connect_all
from tests.support.admin import Admin
from tests.support.ssh_logins import problem_of
from tests.support.sshd import CUT_CONNECTION, User, free_port, running_sshd, wait_until

FSTAB = "# no final line break\n\nUUID=1 / ext4 defaults 0 1"
STUB_RESOLVER = f"""
    printf %s '{FSTAB}' > /etc/fstab
    chmod 600 /etc/fstab
    umount /etc/resolv.conf 2>/dev/null || true
    rm -f /etc/resolv.conf
    echo 'nameserver 127.0.0.53' > /etc/resolv.conf
    mkdir -p /run/systemd/resolve
    printf 'nameserver %s\\n' 127.0.0.1 203.0.113.53 > /run/systemd/resolve/resolv.conf
"""


@pytest.fixture(scope="module")
def sshd():
    with running_sshd(User("admin", password="012345"), setup=STUB_RESOLVER) as server:
        yield server


@pytest.fixture
def admin(tmp_path):
    return Admin(tmp_path / "configuration", tmp_path)


def quick_start(folder, sshd, machines="[127.0.0.1]", password="012345"):
    file = folder / "quick-start.yaml"
    file.write_text(
        f"machines: {machines}\nssh-username: admin\nssh-password: {password}\n"
        f"ssh-port: {sshd.port}\n"
    )
    return file


def test_facts_describe_the_machine(sshd):
    with connect_all([sshd.login("admin")]) as fleet:
        facts = read_facts(fleet[sshd.login("admin")])
    assert facts.hostname == socket.gethostname().lower()
    assert facts.cores == os.cpu_count()
    assert facts.memory_mib == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    assert abs(facts.clock_offset) <= 1
    assert facts.link_of("127.0.0.1").link == "lo"
    assert (facts.fstab, facts.fstab_mode) == (FSTAB, 0o600)
    assert any(held.port == sshd.port and "sshd" in held.program for held in facts.listeners)
    assert facts.resolver_file == "/run/systemd/resolve/resolv.conf"
    assert facts.name_servers == ("203.0.113.53",)
    assert facts.resolver_has_stub


def test_a_lone_machine_behind_a_forwarded_port_is_master_and_worker(sshd, admin, tmp_path):
    admin.generate(quick_start(tmp_path, sshd))
    (machine,) = admin.config.machines
    assert machine.roles == ("master", "worker")
    assert (machine.login.host, machine.login.port) == ("127.0.0.1", sshd.port)
    assert not machine.address.startswith("127.")
    assert machine.hardware.cores == os.cpu_count()
    assert "is valid" in admin.paictl("config", "check").stdout


def test_files_are_replaced_only_with_force_and_secrets_never(sshd, admin, tmp_path):
    source = quick_start(tmp_path, sshd)
    admin.generate(source)
    edited, password = admin.folder / "kubernetes-configuration.yaml", admin.password
    edited.write_text("kubernetes: {pod-network: host-gw}\n")
    admin.generate(source)
    assert admin.config.kubernetes.pod_network == "host-gw"
    admin.generate(source, "-f")
    assert yaml.safe_load(edited.read_text())["kubernetes"]["pod-network"] == "vxlan"
    assert admin.password == password


def test_a_wrong_password_and_a_dead_machine_are_named_together(sshd, admin, tmp_path):
    machines = f"\n  - 127.0.0.1\n  - {{host: 127.0.0.2, ssh-port: {free_port()}}}"
    done = admin.generate(quick_start(tmp_path, sshd, machines, "not-this-one"), check=False)
    assert done.returncode == 1
    assert done.stdout.count("error: ") == done.stdout.count("fix: ") == 2
    assert "quick-start.yaml:2" in done.stdout
    assert "quick-start.yaml:3" in done.stdout
    assert "not-this-one" not in done.stdout
    assert not admin.folder.exists()


def test_data_behind_a_link_stops_only_a_clean_that_would_erase_it(sshd, admin, tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "disk/table").touch()
    sshd.inside(f"mkdir /home/data && ln -s {tmp_path}/disk /home/data/postgresql")
    admin.generate(quick_start(tmp_path, sshd))
    (admin.folder / "services-configuration.yaml").write_text("cluster: {data-path: /home/data}")
    # The answer must be no: this machine shares the host's disk and network.
    keeping = admin.paictl("cluster", "k8s-clean", stdin="n\n", check=False)
    erasing = admin.paictl("cluster", "k8s-clean", "-f", stdin="n\n", check=False)
    assert "Not confirmed" in keeping.stdout
    assert "never deletes through a link" in erasing.stdout


def test_a_dry_run_of_clean_asks_nothing_and_names_what_would_go(sshd, admin, tmp_path):
    admin.generate(quick_start(tmp_path, sshd))
    sshd.inside("mkdir -p /etc/sysctl.d && touch /etc/sysctl.d/99-zz-paictl.conf")
    shown = admin.paictl("cluster", "k8s-clean", "-f", "--dry-run").stdout
    assert "would delete /etc/sysctl.d/99-zz-paictl.conf\n" in shown
    assert "/opt/paictl" in shown
    assert "nothing was changed" in shown
    sshd.inside("rm /etc/sysctl.d/99-zz-paictl.conf")


def test_a_held_apt_lock_is_waited_for_and_its_holder_named(tmp_path):
    with (
        running_sshd(setup="mount -t tmpfs tmpfs /var/lib/apt/lists") as sshd,
        Path(f"/proc/{sshd.pid}/root/var/lib/apt/lists/lock").open("w") as lock,
        connect_all([sshd.login("root")]) as fleet,
    ):
        fcntl.lockf(lock, fcntl.LOCK_EX)
        script = assignments(package="iptables", patience=2) + script_text("install-package.sh")
        result = fleet[sshd.login("root")].run(script, check=False)
    assert result.exit_code == 1
    assert "Could not get lock /var/lib/apt/lists/lock" in result.stderr


def test_apt_is_not_interrupted_along_with_paictl():
    setup = """
        mount -t tmpfs tmpfs /var/lib/apt/lists
        mount -t tmpfs tmpfs /etc/apt
        echo 'APT::Update::Pre-Invoke { "sh /run/hook"; };' >/etc/apt/apt.conf
    """
    with running_sshd(setup=setup) as sshd, connect_all([sshd.login("root")]) as fleet:
        connection = fleet[sshd.login("root")]
        hook = f"pid=$${CUT_CONNECTION}sleep 3; touch /run/through"
        connection.put("/run/hook", hook.encode(), 0o644)
        script = assignments(package="iptables", patience=2) + script_text("install-package.sh")
        assert problem_of(connection.run, script).cause.startswith("Lost the connection")
        wait_until(lambda: "through" in sshd.inside("ls /run"))


def pci(*devices):
    return "\n".join(f"PCI_CLASS={kind}\nPCI_ID={id}" for kind, id in devices)


@pytest.mark.parametrize(
    ("nvidia_smi", "bus", "gpus"),
    [
        ("NVIDIA H100 80GB HBM3\n" * 8, "", Gpus("H100-80GB-HBM3", 8)),
        ("failed", pci(*[("30200", "10DE:20B0")] * 2), Gpus("nvidia-20b0", 2)),
        ("failed", pci(("30000", "1002:164E"), ("30000", "10DE:2684")), Gpus("nvidia-2684", 1)),
        ("failed", pci(("120000", "1002:74A1")), Gpus("amd-74a1", 1, "amd.com/gpu")),
        # A server board's own display, a card's sound function, and an NVLink bridge.
        (
            "failed",
            pci(("30000", "1A03:2000"), ("40300", "10DE:22BA"), ("68000", "10DE:1AF1")),
            None,
        ),
    ],
)
def test_gpus_are_found_with_or_without_a_driver(nvidia_smi, bus, gpus):
    assert find_gpus(nvidia_smi, bus) == gpus
