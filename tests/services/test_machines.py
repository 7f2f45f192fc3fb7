"""Ports and data folders, over a real sshd."""

import os
import socket

import pytest

from pai_formats.health.services import Switch
from pai_formats.problems import PaiError
from pai_management.remote import connect_all
from pai_management.services.catalog import load_catalog
from pai_management.services.data import erase_folder, measure_folder, prepare_folder
from pai_management.services.manifests import host_ports
from pai_management.services.ports import (
    check_ports,
    claim_ports,
    held_ports,
    without_held_det_port,
    without_ports,
)
from pai_management.services.selection import Selection, dispensable, select
from tests.support.config_files import HeardProgress
from tests.support.services import make_configuration, rendered
from tests.support.sshd import free_port, running_sshd


@pytest.fixture(scope="module")
def sshd():
    with running_sshd() as server:
        yield server


@pytest.fixture(scope="module")
def connection(sshd):
    with connect_all([sshd.login("root")]) as fleet:
        yield fleet[sshd.login("root")]


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "the group's data" / "postgresql"
    (folder / "inner").mkdir(parents=True)
    (folder / "table").write_bytes(b"x" * 100_000)
    return folder


@pytest.fixture
def precious(tmp_path):
    folder = tmp_path / "precious"
    folder.mkdir()
    (folder / "thesis").write_text("years of work")
    return folder


def test_a_held_port_is_named_with_its_program(sshd, connection):
    wanted = {sshd.port: "pylon", free_port(): "webportal"}
    with pytest.raises(PaiError) as caught:
        check_ports(connection, wanted, [])
    (problem,) = caught.value.problems
    assert f"pylon needs port {sshd.port}, which sshd (process " in problem.cause


def test_a_holder_that_cannot_be_seen_is_still_reported(connection):
    with socket.create_server(("127.0.0.1", 0)) as held:
        port = held.getsockname()[1]
        with pytest.raises(PaiError, match=f"port {port}, which another program"):
            check_ports(connection, {port: "pylon"}, [])
    check_ports(connection, {port: "pylon"}, [])


def test_the_gateway_does_without_a_held_port_of_det(connection, tmp_path):
    progress = HeardProgress()
    with socket.create_server(("127.0.0.1", 0)) as held:
        port = held.getsockname()[1]
        config = make_configuration(tmp_path, {"pylon": {"det-port": port}})
        without = without_held_det_port(config, connection, [], progress)
    assert port in host_ports(rendered(config, "pylon"))
    assert list(host_ports(rendered(without, "pylon"))) == [80, 9287, 9288]
    assert f"`det` needs port {port}" in progress.warnings[0].cause
    assert without_held_det_port(config, connection, [], progress) is config


def test_a_machines_own_node_exporter_does_not_keep_the_platform_down(sshd, connection):
    catalog, progress = load_catalog(), HeardProgress()
    services = [service for service in catalog.values() if not service.declared.optional]

    def left_out(name, selection=None, switches=None, among=services):
        [problem] = held_ports(connection, {sshd.port: name}, []).values()
        spared = dispensable(among, selection or Selection(), switches or {})
        return without_ports([(name, problem)] * 2, spared, progress)

    assert left_out("node-exporter") == {"node-exporter"}
    [warning] = progress.warnings
    assert "which sshd" in warning.cause and "node-exporter is not started" in warning.cause
    for name, situation in (
        ("pylon", {}),
        ("node-exporter", {"selection": select(catalog, ["monitoring"])}),
        ("node-exporter", {"switches": {"node-exporter": Switch.ON}}),
        ("prometheus", {"among": [*services, catalog["grafana"]]}),
    ):
        with pytest.raises(PaiError, match=f"{name} needs port"):
            left_out(name, **situation)


def test_two_services_cannot_share_a_port():
    with pytest.raises(PaiError, match="pylon and webportal both want port 80"):
        claim_ports([("master", 80, "pylon"), ("master", 80, "webportal")])


def test_a_new_folder_is_its_owners_alone_and_holds_no_data(connection, tmp_path):
    folder = tmp_path / "a b" / "rest-server"
    assert measure_folder(connection, str(folder)) is None
    prepare_folder(connection, str(folder), 65532)
    assert (folder.stat().st_uid, folder.stat().st_mode & 0o777) == (65532, 0o700)
    assert measure_folder(connection, str(folder)) is None


def test_another_program_s_folder_is_not_taken_over(connection, data):
    os.chown(data, 105, 105)
    with pytest.raises(PaiError, match="belongs to user 105"):
        prepare_folder(connection, str(data), 65531)
    assert data.stat().st_uid == 105
    prepare_folder(connection, str(data), 105)


def test_erasing_takes_the_folder_and_follows_no_link(connection, data, precious):
    (data / "shortcut").symlink_to(precious)
    assert 100_000 <= measure_folder(connection, str(data)) < 200_000
    erase_folder(connection, str(data))
    assert list(data.parent.iterdir()) == []
    assert (precious / "thesis").exists()


@pytest.mark.parametrize("place", ["", "inner"])
def test_nothing_is_erased_through_a_mount(connection, data, precious, place):
    # From the same file system, which `rm --one-file-system` would walk into.
    connection.run(f'mount --bind {precious} "{data / place}"')
    with pytest.raises(PaiError, match="never deletes through a mount"):
        erase_folder(connection, str(data))
    connection.run(f'umount "{data / place}"')
    assert (precious / "thesis").exists()
    assert (data / "table").exists()


def test_a_folder_that_is_a_link_is_not_erased(connection, tmp_path, precious):
    (tmp_path / "postgresql").symlink_to(precious)
    with pytest.raises(PaiError, match="never deletes through a link"):
        erase_folder(connection, str(tmp_path / "postgresql"))
    assert (precious / "thesis").exists()
