import json
import os
import shutil
import subprocess
from collections import namedtuple

import pytest

from pai_platform.jobs import copy_data_sets

LONG_AGO = (10**9, 10**9)


@pytest.fixture
def data_set(tmp_path):
    (folder := tmp_path / "sets/ada/faces").mkdir(parents=True)
    (tmp_path / "copies").mkdir()
    for name in ("same", "changed", "removed", "folder/inner"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(name)
        os.utime(folder / name, LONG_AGO)
    return folder


@pytest.fixture
def disk(monkeypatch, tmp_path):
    """Of 1000 bytes, which only the copies take."""

    def usage(copies):
        used = sum(file.lstat().st_size for file in copies.rglob("*") if file.is_file())
        return namedtuple("Usage", "used free")(used, 1000 - used)

    monkeypatch.setattr(shutil, "disk_usage", usage)


def copy(tmp_path, name="ada/faces", in_use=()):
    request = json.dumps({"wanted": {name: "copy"}, "in_use": in_use})
    copy_data_sets.main(str(tmp_path / "sets"), str(tmp_path / "copies"), request)
    return tmp_path / "copies/copy"


def test_a_copy_follows_every_change_and_fetches_only_those(tmp_path, data_set, disk):
    (outside := tmp_path / "outside").mkdir()
    (data_set / "link").symlink_to(outside)
    first = copy(tmp_path)
    untouched = (first / "same").stat().st_ctime_ns

    (data_set / "changed").write_text("CHANGED")
    (data_set / "removed").unlink()
    shutil.rmtree(data_set / "folder")
    (data_set / "folder").symlink_to(outside)
    (data_set / "link").unlink()
    (data_set / "link").mkdir()
    (data_set / "link/file").write_text("inside")
    subprocess.run(["diff", "-r", "--no-dereference", data_set, copy(tmp_path)], check=True)
    assert (first / "same").stat().st_ctime_ns == untouched
    assert not any(outside.iterdir())


def test_a_change_within_the_same_second_is_not_missed(tmp_path, data_set, disk):
    (data_set / "changed").write_text("1")
    times = (data_set / "changed").stat().st_mtime_ns
    copy(tmp_path)
    (data_set / "changed").write_text("2")
    os.utime(data_set / "changed", ns=(times, times))
    assert (copy(tmp_path) / "changed").read_text() == "2"


def test_room_comes_from_the_oldest_copy_that_no_task_uses(tmp_path, data_set, disk):
    for age, name in enumerate(["in-use", "oldest", "old", "recent"]):
        (tmp_path / "copies" / name).mkdir()
        (tmp_path / "copies" / name / "file").write_bytes(b"x" * 200)
        (lock := tmp_path / "copies" / f"{name}.lock").touch()
        if name != "recent":
            os.utime(lock, (age, age))
    copy(tmp_path, in_use=["in-use"])
    kept = {folder.name for folder in (tmp_path / "copies").glob("*/") if folder.is_dir()}
    assert kept == {"in-use", "old", "recent", "copy"}

    (data_set / "large").write_bytes(b"x" * 500)
    with pytest.raises(SystemExit, match="ada/faces cannot be copied: no room"):
        copy(tmp_path, in_use=["in-use"])
    assert all((tmp_path / "copies" / name / "file").exists() for name in ("in-use", "recent"))


def test_a_data_set_that_can_never_fit_removes_no_copy(tmp_path, data_set, disk):
    (idle := tmp_path / "copies/idle").mkdir()
    (idle / "file").write_bytes(b"x" * 200)
    idle.with_suffix(".lock").touch()
    os.utime(idle.with_suffix(".lock"), LONG_AGO)
    (data_set / "large").write_bytes(b"x" * 2**20)
    with pytest.raises(SystemExit, match="no room"):
        copy(tmp_path)
    assert (idle / "file").exists()


def test_a_missing_data_set_is_named(tmp_path, data_set):
    with pytest.raises(SystemExit, match="ada/voices cannot be copied: No such file"):
        copy(tmp_path, "ada/voices")
