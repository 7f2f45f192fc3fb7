"""What the lab decides before it touches the host."""

import subprocess
import sys
from ipaddress import IPv4Network
from pathlib import Path

import pytest
import yaml

from pai_formats.problems import PaiError
from pai_management.config import read_quick_start
from pai_management.lab import access, check_request
from pai_management.lab.model import IDS, MAX_MACHINES, RANGES, plan_lab
from pai_management.lab.network import first_free_range
from pai_management.lab.quick_start import quick_start_text
from pai_management.lab.root_image import debian_mirror, image_path

LAB = plan_lab(RANGES[0], ["debian-12", "debian-13"], [])


@pytest.mark.parametrize(
    ("machines", "systems", "expected"),
    [
        (None, [], ["debian-12"] * 3),
        (2, ["debian-13"], ["debian-13"] * 2),
        (None, ["debian-13", "debian-12"], ["debian-13", "debian-12"]),
    ],
)
def test_each_machine_gets_a_system(machines, systems, expected):
    assert check_request(machines, systems, ["docker.io", "g++"]) == expected


def test_every_fault_of_a_request_is_named_at_once():
    with pytest.raises(PaiError) as raised:
        check_request(0, ["debian-12", "arch"], ["a,b", "sudo-", "--hook=x"])
    named = ["0 machines", "2 systems", "'arch'", "'a,b'", "'sudo-'", "'--hook=x'"]
    for problem, text in zip(raised.value.problems, named, strict=True):
        assert text in problem.cause


def test_no_two_machines_share_an_id_or_an_address():
    lab = plan_lab(RANGES[0], ["debian-12"] * MAX_MACHINES, [])
    assert [each for machine in lab.machines for each in machine.ids] == list(IDS)
    addresses = {lab.gateway, lab.host_address, *(machine.address for machine in lab.machines)}
    assert len(addresses) == MAX_MACHINES + 2


def test_a_machine_is_found_by_name_number_or_address():
    second = LAB.machines[1]
    assert LAB.machine("lab-2") == LAB.machine("2") == LAB.machine(second.address) == second


@pytest.mark.parametrize(
    ("routes", "expected"),
    [
        (["default", "192.168.1.0/24", "127.0.0.1"], "10.213.0.0/24"),
        (["0.0.0.0/1", "128.0.0.0/1"], "10.213.0.0/24"),
        (["10.213.0.77"], "172.29.213.0/24"),
        (["10.0.0.0/8", "172.16.0.0/12"], "192.168.213.0/24"),
    ],
)
def test_the_range_is_one_that_the_host_does_not_route(routes, expected):
    assert first_free_range(routes) == IPv4Network(expected)


def test_a_host_that_routes_every_range_is_refused():
    with pytest.raises(PaiError, match="already routes"):
        first_free_range(map(str, RANGES))


@pytest.mark.parametrize(
    ("lab", "address", "refused"),
    [
        (None, "10.213.0.11", True),
        (LAB, "10.213.0.11", False),
        (LAB, "172.29.213.11", True),
        (None, "203.0.113.5", False),
        (None, "gpu-1.example", False),
    ],
)
def test_addresses_of_a_lab_that_is_down_are_refused(monkeypatch, lab, address, refused):
    monkeypatch.setattr(access, "current_lab", lambda: lab)
    try:
        access.refuse_stale_lab(["localhost", address])
    except PaiError as error:
        assert refused and address in str(error)
    else:
        assert not refused


@pytest.mark.parametrize(
    ("host", "sizes"),
    [((16, 64), [(4, "8Gi"), (2, "8Gi")]), ((2, 7), [(2, "7Gi"), (2, "7Gi")])],
)
def test_no_machine_is_declared_larger_than_the_host(host, sizes):
    machines = yaml.safe_load(quick_start_text(LAB, "secret", host))["machines"]
    assert [(machine["cores"], machine["memory"]) for machine in machines] == sizes


def test_the_quick_start_is_one_that_paictl_reads(tmp_path):
    file = tmp_path / "quick-start.yaml"
    file.write_text(quick_start_text(LAB, "-0123", (4, 16)))
    quick_start = read_quick_start(file)
    assert [login.host for login in quick_start.logins] == [each.address for each in LAB.machines]
    assert not quick_start.warnings


def test_a_root_is_cached_by_system_and_set_of_packages():
    assert image_path("debian-12", ["a", "b"]) == image_path("debian-12", ["b", "a", "sudo"])
    others = [("debian-12", []), ("debian-12", ["a"]), ("debian-13", [])]
    assert len({image_path(*other) for other in others}) == 3


def test_the_mirror_is_the_hosts_own_if_it_has_one():
    others = (
        "https://download.example/linux/debian/ bookworm stable\n"
        "http://mirror.example/debian-security/ bookworm-security main\n"
        "http://mirror.example/ubuntu/ noble main\n"
    )
    own = "http://mirror.example/debian/"
    assert debian_mirror(f"{others}{own} bookworm main\n") == own
    assert debian_mirror(others) == debian_mirror("")


@pytest.mark.parametrize("words", [["lab", "status"], ["demo"]])
@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_other_systems_are_told_to_use_a_vm(platform, words):
    script = f"""
import sys
import pai_management.cli.demo, pai_management.cli.lab
from pai_management.cli.main import main
sys.platform = {platform!r}
main()
"""
    command = [sys.executable, "-c", script, *words]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert result.returncode == 1
    assert "it needs Linux" in result.stderr and "VM" in result.stderr
