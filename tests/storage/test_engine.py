"""The real SeaweedFS, as the service's templates run it."""

import errno
import hashlib
import os
import socket
import ssl
from pathlib import Path

import httpx
import pytest

from pai_platform.errors import QuotaExceededError, UnavailableError
from pai_platform.storage import kept_home, set_quota, usage_of
from pai_platform.storage.keeper import Keeper
from tests.support.admin import eventually
from tests.support.seaweed import running_engine

CONTENT = os.urandom(9 * 2**20)


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    with running_engine(tmp_path_factory.mktemp("engine")) as engine:
        yield engine


@pytest.fixture
def mount(engine):
    return engine.mount_on("one")


@pytest.fixture
def home(engine, database, settings, ada):
    """ada's, as a task on another machine has it."""
    ada.entries("~")
    folder = Path(kept_home(database, settings, "ada")).relative_to(settings.storage.mount)
    eventually((home := engine.mount_on("two") / folder).exists)
    return home


def can_write(file, content=b"x"):
    try:
        file.write_bytes(content)
    except OSError as error:
        # For a second after a failed write, the kernel remembers a file that never came to be.
        assert error.errno in (errno.EIO, errno.ENOENT)
        return False
    return True


def can_make_folder(folder):
    """Unlike a write, this is not tried again and again."""
    try:
        folder.mkdir()
    except OSError:
        return False
    folder.rmdir()
    return True


def test_an_upload_and_a_tasks_file_cross_the_machines(ada, home):
    half = ada.append("set/part", "upload", 0, CONTENT[: 5 * 2**20])
    assert ada.received("set/part", "upload") == half
    ada.append("set/part", "upload", half, CONTENT[half:])
    ada.finish("set/part", "upload", len(CONTENT), hashlib.sha256(CONTENT).hexdigest())
    eventually((home / "set/part").exists)
    assert (home / "set/part").read_bytes() == CONTENT
    assert (home / "set/part").stat().st_uid == home.stat().st_uid >= 10000

    (home / "set/result").write_text("42")
    (home / "set/way-out").symlink_to("/etc")
    eventually(lambda: len(ada.entries("set")) == 3)
    assert [entry.kind for entry in ada.entries("set")] == ["file", "file", "link"]
    with ada.open("set/result") as file:
        assert file.read() == b"42"
    ada.write("set/result", b"43")
    eventually(lambda: (home / "set/result").read_text() == "43")
    ada.remove("set", recursive=True)
    eventually(lambda: not (home / "set").exists())


def test_no_port_serves_a_caller_without_the_keys(engine, ada):
    ada.write("diary", b"private")
    worker = engine.workers["two"]
    refused = {
        f"{engine.master}:4333/dir/assign": 404,
        f"{engine.master}:4333/dir/lookup?volumeId=1&read=yes": 404,
        f"{engine.master}:4334/pai/homes/": 404,
        f"{engine.master}:4336/": 403,
        f"{engine.master}:4336/artifacts": 403,
        f"{worker}:4335/1,01637037d6": 401,
    }
    # The S3 port opens some seconds after the others.
    with httpx.Client(transport=httpx.HTTPTransport(retries=8), timeout=30) as web:
        assert {url: web.get(f"http://{url}").status_code for url in refused} == refused
        assert web.put(f"http://{worker}:4335/1,01637037d6", content=b"x").status_code == 401

    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    stranger.set_alpn_protocols(["h2"])
    for address in [*((engine.master, port) for port in (14333, 14334, 14336)), (worker, 14335)]:
        with (
            stranger.wrap_socket(socket.create_connection(address, timeout=30)) as call,
            pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"),
        ):
            call.recv(1)


def test_a_full_quota_stops_writes_keeps_files_and_lets_them_be_removed(
    database, settings, ada, bob, home
):
    (home / "kept").write_text("closed")
    (home / "large").write_bytes(CONTENT)
    eventually(lambda: "large" in [entry.name for entry in ada.entries("~")])
    set_quota(database, "ada", 2**20)
    keeper = Keeper(database, settings)
    keeper.measure()
    keeper.enforce()
    assert usage_of(database, settings, "ada").used_bytes >= len(CONTENT)
    eventually(lambda: not can_make_folder(home / "probe"))

    assert not can_write(home / "more")
    assert (home / "kept").read_text() == "closed"
    with pytest.raises(QuotaExceededError, match="take 9 MiB, and the quota is 1 MiB"):
        ada.write("more", b"x")
    bob.write("his", b"unaffected")

    ada.remove("large")
    keeper.enforce()
    eventually(lambda: can_write(home / "more"))


def test_with_a_storage_machine_down_files_read_whole_and_writes_wait_for_it(engine, ada, home):
    ada.write("model", CONTENT)
    engine.kill("storage-disks-two", "two")
    try:
        eventually((home / "model").exists)
        assert (home / "model").read_bytes() == CONTENT
        with pytest.raises(UnavailableError, match="One of its machines may be down"):
            ada.write("model", b"a single copy")
    finally:
        engine.start("storage-disks-two", "two")
    eventually(lambda: can_write(home / "later"))
    assert (home / "model").read_bytes() == CONTENT


def test_files_outlive_a_crash_of_everything(engine, ada, home):
    ada.write("thesis", CONTENT)
    ada.write("/datasets/ada/notes", b"few")
    engine.close()
    engine.start("storage-index")
    engine.start("storage-disks-three", "three")
    engine.start("storage-mount", "three")
    mount = engine.mount_on("three")
    assert (mount / "pai/homes" / home.name / "thesis").read_bytes() == CONTENT
    assert (mount / "pai/datasets/ada/notes").read_bytes() == b"few"


@pytest.mark.long
def test_with_three_machines_writes_go_on_and_lost_copies_are_made_again(tmp_path):
    with running_engine(tmp_path, "storage: {disks: {small: /mnt/disk}}") as engine:
        files = [engine.mount_on("one") / f"pai/{number}" for number in range(8)]
        for file in files[:4]:
            file.write_bytes(CONTENT)
        engine.kill("storage-disks-three", "three")
        for file in files[4:]:
            file.write_bytes(CONTENT)
        assert "error" not in engine.maintain().lower()
        engine.kill("storage-disks-one")
        for file in files:
            assert (engine.mount_on("two") / "pai" / file.name).read_bytes() == CONTENT
