"""`pai fs` and the SDK's files, against the real REST server on a plain folder."""

import json
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pai_client import PaiError
from pai_client.transfers import PART_BYTES
from pai_platform import storage
from pai_platform.api import storage_threads
from pai_platform.storage import Files
from tests.client.helpers import USER
from tests.support.admin import eventually
from tests.support.api_server import serving
from tests.support.laptop import PAI, Laptop

LARGE = random.Random(1).randbytes(3 * PART_BYTES + 5)
TREE = {
    "large.bin": LARGE,
    "empty": b"",
    "in a folder/ü & #?%2F+[x].txt": b"text\r\n",
    "in a folder/deeper/run.sh": b"#!/bin/sh\n",
}


class CutError(Exception):
    """Stands for Ctrl-C, or a laptop's lid."""


def cut_after(size):
    def progress(done, _total):
        if done >= size:
            raise CutError

    return progress


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in TREE.items():
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_bytes(content)


@pytest.fixture
def stored_home(api):
    storage.files_of(api.database, api.settings, USER).entries("~")
    return Path(storage.kept_home(api.database, api.settings, USER))


@pytest.fixture
def parts(monkeypatch):
    """The size of each part that the server stores."""
    sizes, append = [], Files.append

    def counted(self, path, upload, offset, content):
        received = append(self, path, upload, offset, content)
        sizes.append(len(content))
        return received

    monkeypatch.setattr(Files, "append", counted)
    return sizes


def test_a_folder_goes_up_and_comes_back(logged_in, shared_files):
    Path("data/hollow").mkdir()
    Path("data/in a folder/deeper/run.sh").chmod(0o755)
    Path("data/circle").symlink_to(".")
    sent = logged_in("fs", "put", "data", f"/datasets/{USER}/")
    assert sent.code == 0 and "data/circle is left out" in sent.err
    stored = shared_files / f"datasets/{USER}/data"
    assert contents(stored) == TREE and os.access(stored / "in a folder/deeper/run.sh", os.X_OK)

    (stored / "link").symlink_to("empty")
    fetched = logged_in("fs", "get", f"/datasets/{USER}/data", "copy")
    assert fetched.code == 0 and "link' is left out" in fetched.err
    assert contents(Path("copy")) == TREE and Path("copy/hollow").is_dir()
    programs = [name for name in TREE if os.access(Path("copy", name), os.X_OK)]
    assert programs == ["in a folder/deeper/run.sh"]


def test_where_things_land(logged_in, stored_home):
    for arguments in (
        ["data/empty"],
        ["data/empty", "renamed"],
        ["data/in a folder/deeper", "as"],
        ["data/in a folder/deeper", "as"],
        ["data/empty", "as"],
        ["data/empty", "data/in a folder/deeper/", "~/both"],
    ):
        assert logged_in("fs", "put", *arguments).code == 0
    expected = {"empty", "renamed", "as/run.sh", "as/empty", "both/empty", "both/deeper/run.sh"}
    assert set(contents(stored_home)) == expected
    assert logged_in("fs", "get", "as").code == logged_in("fs", "get", "renamed", "as").code == 0
    assert set(contents(Path("as"))) == {"run.sh", "empty", "renamed"}


def test_ls_cat_and_rm(logged_in, stored_home):
    logged_in("fs", "put", "data/in a folder", "notes")
    (stored_home / "\x1b[2J").write_text("12345")
    assert [line.split()[-1] for line in logged_in("fs", "ls").out.splitlines()] == [
        *("NAME", r"'\x1b[2J'", "notes/")
    ]
    (entry,) = json.loads(logged_in("fs", "ls", "notes/deeper", "--json").out)
    assert (entry["path"], entry["size"]) == (f"/home/{USER}/notes/deeper/run.sh", 10)
    assert logged_in("fs", "cat", "notes/deeper/run.sh", "\x1b[2J").out == "#!/bin/sh\n12345"

    assert "Add -r" in logged_in("fs", "rm", "\x1b[2J", "notes").err
    assert "does not exist" in logged_in("fs", "rm", "\x1b[2J", "absent").err
    assert logged_in("fs", "rm", "-r", "notes", stdin="n\n").code == 1
    assert len(contents(stored_home)) == 3
    assert logged_in("fs", "rm", "-r", "notes", "notes/deeper", "\x1b[2J", stdin="y\n").code == 0
    assert not list(stored_home.iterdir())


def test_refusals_name_their_cause(api, logged_in, stored_home, shared_files):
    api.as_user("other").put("/api/v2/files/content?path=private", content=b"x")
    (stored_home / "data/large.bin").mkdir(parents=True)
    for arguments, message in {
        "cat /home/other/private": "outside the folders that you can reach",
        "put data /datasets/other/": "not yours to change",
        "put data/empty absent .": "absent: No such file",
        "put data": "is a folder, and data/large.bin cannot take its place",
        "put data/empty data/empty x": "would overwrite each other",
        "get data data/empty": "cannot take the place",
        "get absent": "does not exist",
        "cat data": "is a folder",
        "rm -r -y ~": "itself stays",
    }.items():
        ran = logged_in("fs", *arguments.split())
        assert ran.code == 1 and message in ran.err, arguments
    assert contents(stored_home) == {}
    shared_files.rename(shared_files.with_name("away"))
    assert "storage service is not running" in logged_in("fs", "put", "data").err


def test_a_file_that_would_not_fit_is_refused_before_it_is_sent(api, client, parts):
    storage.set_quota(api.database, USER, 2 * PART_BYTES)
    with pytest.raises(PaiError, match=r"large\.bin does not fit.*the quota is 8 MiB"):
        client.files.put(Path("data/large.bin"), "large.bin")
    assert parts == []


def test_a_second_upload_sends_only_what_is_lacking_or_differs(client, stored_home, parts):
    with pytest.raises(CutError):
        client.files.put(Path("data"), "data", progress=cut_after(2 * PART_BYTES))
    assert not (stored_home / "data/large.bin").exists()
    parts.clear()
    client.files.put(Path("data"), "data")
    assert parts == [PART_BYTES, 5] and contents(stored_home / "data") == TREE

    parts.clear()
    Path("data/in a folder/deeper/run.sh").write_bytes(b"same size\n")
    client.files.put(Path("data"), "data")
    assert parts == [10] and contents(stored_home / "data") == contents(Path("data"))


def test_a_file_that_changed_unnoticed_between_two_tries_is_not_stored(client, stored_home):
    file = Path("data/large.bin")
    with pytest.raises(CutError):
        client.files.put(file, "large.bin", progress=cut_after(PART_BYTES))
    before = file.stat()
    file.write_bytes(LARGE[::-1])
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(PaiError, match="arrived damaged"):
        client.files.put(file, "large.bin")
    client.files.put(file, "large.bin")
    assert contents(stored_home) == {"large.bin": LARGE[::-1]}


def test_an_unfinished_upload_is_replaced_by_the_next_or_dropped(api, client, logged_in):
    storage.set_quota(api.database, USER, len(LARGE))
    file = Path("data/large.bin")
    for version in (1, 2):
        os.utime(file, (version, version))
        with pytest.raises(CutError):
            client.files.put(file, "large.bin", progress=cut_after(PART_BYTES))
    assert "pai fs drop-uploads" in logged_in("fs", "put", str(file), "other.bin").err
    assert "Freed 4 MiB" in logged_in("fs", "drop-uploads").err
    assert logged_in("fs", "put", str(file), "other.bin").code == 0


def test_a_mount_that_hangs_holds_up_only_files(api, monkeypatch):
    user, is_back = api.as_user(USER), threading.Event()
    monkeypatch.setattr(storage_threads, "WAIT_SECONDS", 0.1)
    monkeypatch.setattr(Files, "make_folder", lambda *_: is_back.wait())
    with ThreadPoolExecutor(45) as callers:
        try:
            calls = [callers.submit(user.put, "/api/v2/files/folder?path=a") for _ in range(45)]
            eventually(lambda: sum(call.done() for call in calls) == 45 - storage_threads.COUNT)
            refused = user.get("/api/v2/files")
            assert refused.status_code == 503 and "do not answer" in refused.text
            assert user.get("/api/v2/jobs").is_success
        finally:
            is_back.set()
    assert user.get("/api/v2/files").is_success


def test_a_download_resumes(client, stored_home):
    (stored_home / "large.bin").write_bytes(LARGE)
    with pytest.raises(CutError):
        client.files.get("large.bin", Path("copy/large.bin"), progress=cut_after(PART_BYTES))
    assert not Path("copy/large.bin").exists()
    seen = []
    client.files.get("large.bin", Path("copy/large.bin"), progress=lambda n, _: seen.append(n))
    assert seen[0] > PART_BYTES and contents(Path("copy")) == {"large.bin": LARGE}


def test_an_upload_rides_out_a_restart_of_the_server(
    client, stored_home, parts, server, settings_values, caplog
):
    def restart():
        eventually(lambda: "Trying again" in caplog.text)
        server.enter_context(serving(settings_values))

    def stop_once(done, _total):
        if done == PART_BYTES and not restarter.ident:
            server.close()
            restarter.start()

    restarter = threading.Thread(target=restart)
    client.files.put(Path("data/large.bin"), "large.bin", progress=stop_once)
    restarter.join()
    assert sum(parts) == len(LARGE) and contents(stored_home) == {"large.bin": LARGE}


def test_many_files_do_not_use_up_the_rate_limit(settings_values):
    with serving(settings_values | {"rate_limits": {"requests_per_minute": 2}}) as api:
        user = api.as_user(USER)
        assert all(user.put(f"/api/v2/files/content?path={n}").is_success for n in range(5))
        assert user.get("/api/v2/jobs").is_success
        too_large = user.patch("/api/v2/files/upload", content=bytes(8 * 2**20 + 1))
        assert too_large.status_code == 413


def test_a_terminal_shows_progress(api, tmp_path):
    token = api.as_user(USER).headers["Authorization"].split()[1]
    laptop = Laptop(tmp_path, PAI_MASTER=api.url, PAI_TOKEN=token)
    with laptop.terminal(PAI, "fs", "put", "data") as terminal:
        terminal.shows(r"12\.0/12\.0 MiB")
        terminal.shows(rf"Sent data to /home/{USER}/data \(12 MiB\)")
        assert terminal.exit_status() == 0
