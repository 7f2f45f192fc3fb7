"""Over a real sshd, into the bundle's own containerd, which only stores images here."""

import hashlib
import random
from dataclasses import replace

import pytest

from pai_formats.problems import PaiError
from pai_management.bundle import (
    INVENTORY_SCRIPT,
    HostFile,
    ensure_images,
    parse_inventory,
    send_files,
)
from pai_management.bundle.oci import assemble_image, write_layer
from pai_management.bundle.registry import KUBERNETES_REGISTRY, pull_image
from pai_management.bundle.unpack import file_entry
from pai_management.machine_paths import (
    BIN,
    BLOBS,
    CTR,
    INSTALL_ROOT,
)
from pai_management.progress import Progress
from pai_management.remote import for_each
from tests.support.bundles import Recorder, new_workshop, problems_of
from tests.support.containerd import sshd_with_containerd
from tests.support.registry import running_registry
from tests.support.ssh_logins import connected


@pytest.fixture(scope="module")
def sshd(bundle):
    with sshd_with_containerd(bundle) as server:
        yield server


@pytest.fixture
def machine(sshd):
    with connected(sshd.login("admin")) as connection:
        yield connection


@pytest.fixture
def workshop(tmp_path):
    return new_workshop(tmp_path)


@pytest.fixture
def noise(request):
    """Bytes that do not compress, and that no other test sends."""
    return random.Random(request.node.name).randbytes


class Interruption(Recorder):
    def advance(self, size):
        super().advance(size)
        if self.moved > 7_000_000:
            raise KeyboardInterrupt


class Counting:
    """A connection that counts the bytes given to scripts."""

    def __init__(self, connection):
        self.connection, self.name, self.sent = connection, connection.name, 0

    def run(self, script, stdin=b"", **options):
        content = stdin if isinstance(stdin, bytes) else b"".join(stdin)
        self.sent += len(content)
        return self.connection.run(script, stdin=content, **options)


def inventory(machine):
    return parse_inventory(machine.run(INVENTORY_SCRIPT).stdout)


def program(workshop, name, content):
    return HostFile(f"{BIN}/{name}", 0o755, workshop.store.add(content))


def image(workshop, name, *contents):
    layers = [write_layer(workshop.store, [file_entry("data", content)]) for content in contents]
    return assemble_image(workshop, name, layers, {})


def test_a_file_is_missing_until_sent_and_again_once_altered(machine, workshop):
    file = program(workshop, "hello", b"#!/bin/sh\necho hello\n")
    for damage in ("true", "echo >>{}", "chmod 600 {}", "touch -d yesterday {}", "rm {}"):
        machine.run(damage.format(file.destination))
        assert inventory(machine).missing_files([file]) == [file]
        send_files(machine, [file], Progress())
        assert inventory(machine).missing_files([file]) == []
        assert machine.run(file.destination, sudo=False).stdout == "hello\n"


def test_a_running_program_is_replaced(machine, sshd, workshop):
    sshd.inside(f"cp /bin/sleep {BIN}/busy; {BIN}/busy 60 >/dev/null &")
    send_files(machine, [program(workshop, "busy", b"#!/bin/sh\necho new\n")], Progress())
    assert machine.run(f"{BIN}/busy").stdout == "new\n"


def test_an_interrupted_send_resumes(sshd, workshop, noise):
    content = noise(10_000_000)
    file = program(workshop, "large", content)
    with connected(sshd.login("admin")) as machine, pytest.raises(KeyboardInterrupt):
        send_files(machine, [file], Interruption())
    with connected(sshd.login("admin")) as machine:
        assert machine.run(f"test -e {file.destination}", check=False).exit_code == 1
        counting = Counting(machine)
        send_files(counting, [file], Progress())
        digest = machine.run(f"sha256sum {file.destination}").stdout.split()[0]
    assert 0 < counting.sent < 8_000_000
    assert digest == hashlib.sha256(content).hexdigest()


def test_a_damaged_beginning_is_sent_again(machine, workshop, noise):
    file, small = program(workshop, "mended", noise(5000)), image(workshop, "mended", noise(5000))
    for name in (f"{file.blob.sha256}.gz", small.layers[0].sha256):
        machine.run(f"echo rubbish >{BLOBS}/partial/{name}")
    send_files(machine, [file], Progress())
    ensure_images(machine, [small], Progress())
    after = inventory(machine)
    assert after.missing_files([file]) == after.missing_images([small]) == []


def test_damage_in_the_cache_is_never_installed_and_leaves_the_cache(machine, workshop):
    file = program(workshop, "rotten", b"sound")
    file.blob.path.write_bytes(b"rusty")
    [problem] = problems_of(send_files, machine, [file], Progress())
    assert "wrong digest" in problem.cause
    assert "rotten" not in machine.run(f"ls -A {BIN}").stdout
    assert not file.blob.path.exists()


def test_a_full_disk_is_named_and_the_old_program_stays(machine, workshop):
    folder = f"{INSTALL_ROOT}/small"
    machine.run(f"mkdir {folder}; mount -t tmpfs -o size=64k tmpfs {folder}; echo old >{folder}/x")
    with pytest.raises(PaiError) as caught:
        send_files(
            machine, [HostFile(f"{folder}/x", 0o755, workshop.store.add(bytes(10**6)))], Progress()
        )
    assert "No space left" in caught.value.problems[0].detail
    assert machine.run(f"ls -A {folder}; cat {folder}/x").stdout == "x\nold\n"


def test_real_images_are_unpacked_and_pinned_under_every_name(machine, bundle):
    images = [bundle.images["pause"], bundle.images["python"]]
    ensure_images(machine, images, Progress())
    rows = [line.split() for line in machine.run(f"{CTR} images check").stdout.splitlines()]
    unpacked = {row[0] for row in rows if row[3] == "complete" and row[-1] == "true"}
    assert unpacked >= {"docker.io/paictl/python:bundled", *(i.reference for i in images)}
    assert inventory(machine).missing_images(images) == []


def test_an_image_pulled_in_dockers_format_imports(machine, tmp_path):
    with running_registry(tmp_path / "registry") as registry:
        registry.push("pause", "1")
        workshop = new_workshop(tmp_path / "cache", registry_mirror=registry.url)
        pulled = pull_image(workshop, KUBERNETES_REGISTRY, "pause", "1")
    ensure_images(machine, [pulled], Progress())
    assert inventory(machine).missing_images([pulled]) == []


def test_only_new_layers_travel(machine, workshop, noise):
    shared = noise(1_000_000)
    first, second = (image(workshop, "app", shared, top) for top in (b"one", b"two"))
    ensure_images(machine, [first], Progress())
    counting = Counting(machine)
    ensure_images(counting, [first], Progress())
    assert counting.sent == 0
    ensure_images(counting, [second], Progress())
    assert 0 < counting.sent < 5000
    assert inventory(machine).missing_images([first, second]) == []


def test_a_tag_moves_to_new_content(machine, workshop):
    old = image(workshop, "moving", b"old")
    new = replace(image(workshop, "moving", b"new"), reference=old.reference)
    ensure_images(machine, [old], Progress())
    ensure_images(machine, [new], Progress())
    assert inventory(machine).missing_images([old, new]) == [old]


@pytest.mark.parametrize("kept_blob_is_damaged", [False, True])
def test_a_removed_image_returns_from_the_machines_blobs(
    machine, workshop, noise, kept_blob_is_damaged
):
    removed = image(workshop, "removed", noise(100_000))
    ensure_images(machine, [removed], Progress())
    machine.run(f"{CTR} images remove --sync {removed.reference}")
    if kept_blob_is_damaged:
        machine.run(f"echo rust | dd of={BLOBS}/sha256/{removed.layers[0].sha256} conv=notrunc")
    counting = Counting(machine)
    ensure_images(counting, [removed], Progress())
    assert (counting.sent > 100_000) == kept_blob_is_damaged
    assert inventory(machine).missing_images([removed]) == []


def test_several_may_send_one_layer_at_once(sshd, machine, workshop, noise):
    shared = noise(6_000_000)
    images = [image(workshop, f"rival-{n}", shared, bytes(n)) for n in range(4)]

    def send(one):
        with connected(sshd.login("admin")) as connection:
            ensure_images(connection, [one], Progress())

    for_each(images, send)
    assert inventory(machine).missing_images(images) == []
