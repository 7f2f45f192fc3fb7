"""Machines pass the bundle on: real sshds and the bundle's busybox, on loopback addresses."""

import hashlib
import random
import socket
import threading
from contextlib import ExitStack, closing

import httpx
import pytest

from pai_management.bundle import HostFile, Inventory, Relay, send_files
from pai_management.bundle.delivery import send_layers
from pai_management.bundle.oci import assemble_image, write_layer
from pai_management.bundle.offers import offering
from pai_management.bundle.unpack import file_entry
from pai_management.machine_paths import BIN, BLOBS, BUSYBOX, RELAY_PORT
from pai_management.progress import Progress
from pai_management.remote import Connection, connect_all, for_each
from tests.support.bundles import Recorder, new_workshop
from tests.support.containerd import OWN_DISKS
from tests.support.sshd import User, running_sshd, wait_until

# On loopback, every machine calls from the first.
ADDRESSES = [f"127.0.0.{number}" for number in range(1, 6)]
NOTHING = Inventory({}, {}, {})


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as running:
        yield [
            running.enter_context(running_sshd(User("admin"), setup=OWN_DISKS)) for _ in ADDRESSES
        ]


@pytest.fixture
def machines(servers):
    for server in servers:
        server.inside("rm -rf /opt/paictl /var/lib/paictl")
    with connect_all(server.login("admin") for server in servers) as fleet:
        yield list(fleet.values())


@pytest.fixture
def progress():
    return Recorder()


@pytest.fixture
def relay(machines, progress):
    with closing(Relay(dict(zip(machines, ADDRESSES, strict=True)), progress)) as relay:
        yield relay


@pytest.fixture
def files(bundle, tmp_path):
    content = random.Random(1).randbytes(3_000_000)
    program = HostFile(f"{BIN}/program", 0o755, new_workshop(tmp_path).store.add(content))
    return [program, next(file for file in bundle.files if file.destination == BUSYBOX)]


@pytest.fixture
def uploads(monkeypatch):
    """The size of all that goes from the dev-box into scripts."""
    sizes, run = [], Connection.run

    def counted(connection, script, stdin=b"", **options):
        content = stdin if isinstance(stdin, bytes) else b"".join(stdin)
        sizes.append(len(content))
        return run(connection, script, stdin=content, **options)

    monkeypatch.setattr(Connection, "run", counted)
    return sizes


def holds(machine, path, blob):
    return machine.run(f"sha256sum <{path}").stdout.split()[0] == blob.sha256


def get(path, password, source="127.0.0.1"):
    transport = httpx.HTTPTransport(local_address=source)
    with httpx.Client(transport=transport, auth=("paictl", password), trust_env=False) as client:
        return client.get(f"http://{ADDRESSES[1]}:{RELAY_PORT}{path}")


def is_serving():
    with socket.socket() as probe:
        return probe.connect_ex((ADDRESSES[1], RELAY_PORT)) == 0


def test_the_dev_box_sends_one_copy_for_all(machines, relay, files, uploads, progress, tmp_path):
    workshop = new_workshop(tmp_path)
    layer = write_layer(workshop.store, [file_entry("data", random.Random(2).randbytes(2_000_000))])
    image = assemble_image(workshop, "passed-on", [layer], {})

    def send(machine):
        send_files(machine, files, Progress(), relay)
        send_layers(machine, [image], NOTHING, Progress(), relay)

    for_each(machines, send)
    assert 5_000_000 < sum(uploads) < 7_000_000
    assert progress.warnings == []
    for machine in machines:
        assert all(holds(machine, file.destination, file.blob) for file in files)
        assert all(holds(machine, f"{BLOBS}/sha256/{blob.sha256}", blob) for blob in image.blobs)
        assert machine.run(f"stat -c %a {BIN}/program").stdout == "755\n"


def test_a_damaged_copy_is_not_passed_on(machines, relay, files, progress):
    first, second = machines[:2]
    send_files(first, files, Progress(), relay)
    first.run(f"printf rot 1<>{BIN}/program")
    send_files(second, files, Progress(), relay)
    assert holds(second, f"{BIN}/program", files[0].blob)
    assert second.run(f"ls -A {BIN}").stdout.split() == [".program.receipt", "program"]
    assert len(progress.warnings) == 1


def test_machines_that_cannot_serve_are_named_once_and_all_get_it(machines, relay, files, progress):
    with ExitStack() as held:
        for address in ADDRESSES:
            held.enter_context(socket.create_server((address, RELAY_PORT)))
        for_each(machines, lambda machine: send_files(machine, files, Progress(), relay))
    assert all(holds(machine, f"{BIN}/program", files[0].blob) for machine in machines)
    [warning] = progress.warnings
    assert f"port {RELAY_PORT}" in warning.fix


def test_a_failed_first_upload_does_not_keep_the_others_waiting(machines, relay):
    tries = []

    def upload():
        tries.append(1)
        raise OSError

    with pytest.raises(OSError):
        for_each(machines, lambda machine: relay.deliver(machine, "piece", None, upload))
    assert len(tries) == len(machines)


def test_a_stuck_first_upload_is_not_waited_for_to_its_end(machines, relay, monkeypatch):
    monkeypatch.setattr("pai_management.bundle.relay.PATIENCE_SECONDS", 0.1)
    both_upload = threading.Barrier(2, timeout=60)
    for_each(machines[:2], lambda machine: relay.deliver(machine, "piece", None, both_upload.wait))
    assert not both_upload.broken


def test_only_members_with_the_password_are_served_and_only_the_bundle(machines, servers, files):
    send_files(machines[1], files, Progress())
    path = files[0].destination
    with offering(machines[1], ADDRESSES[1], ADDRESSES) as offer:
        assert hashlib.sha256(get(path, offer.password).content).hexdigest() == files[0].blob.sha256
        assert get(path, "guess").status_code == 401
        assert get(path, offer.password, source="127.0.0.99").status_code == 403
        for other in (
            "/etc/passwd",
            "/rules",
            "/%2e%2e/rules",
            "/opt/paictl/%2e%2e/%2e%2e/etc/passwd",
        ):
            assert get(other, offer.password).status_code in (400, 404)
        assert offer.password not in servers[1].inside("ps -eww -o args")
        assert machines[1].run("cat /run/paictl-offer.*/rules", sudo=False, check=False).exit_code
    wait_until(lambda: not is_serving())
    assert "paictl-offer" not in servers[1].inside("ls /run")


def test_the_server_ends_with_its_connection(servers, machines, files):
    send_files(machines[1], files, Progress())
    login = servers[1].login("admin")
    with ExitStack() as never_told_to_stop:
        with connect_all([login]) as fleet:
            never_told_to_stop.enter_context(offering(fleet[login], ADDRESSES[1], ADDRESSES))
            assert is_serving()
        wait_until(lambda: not is_serving() and "paictl-offer" not in servers[1].inside("ls /run"))
