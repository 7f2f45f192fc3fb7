import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from pai_platform import accounts
from pai_platform.accounts.users import Changes
from pai_platform.errors import (
    ConflictFileError,
    ForbiddenUserError,
    InvalidParametersError,
    NoFileError,
    QuotaExceededError,
    UnavailableError,
)
from pai_platform.storage import erase_files, files_of, folders, kept_home, set_quota, usage_of
from pai_platform.storage.keeper import Keeper


@pytest.fixture
def home(database, settings, ada):
    ada.entries("~")
    return Path(kept_home(database, settings, "ada"))


def read(files, path):
    with files.open(path) as file:
        return file.read()


@pytest.mark.parametrize(
    "path", ["a/b", "~/a/b", "/home/ada/a//b/", "./a/c/../b", "//home/ada/a/b"]
)
def test_a_path_is_read_as_a_shell_would(ada, home, path):
    ada.write(path, b"text")
    assert (home / "a/b").read_bytes() == b"text"
    assert ada.stat(path).path == "/home/ada/a/b"


def test_data_sets_are_everyones_to_read_and_their_owners_to_change(ada, bob):
    ada.write("/datasets/ada/mnist/labels", b"7")
    assert read(bob, "/datasets/ada/mnist/labels") == b"7"
    assert [entry.name for entry in bob.entries("/datasets")] == ["ada", "bob"]
    for change in (bob.make_folder, bob.remove, lambda path: bob.write(path, b"1")):
        for path in ("/datasets/ada/mnist/labels", "/datasets"):
            with pytest.raises(ForbiddenUserError, match="in /datasets/bob"):
                change(path)


@pytest.mark.parametrize("path", ["/home/ada/diary", "../ada/diary", "/datasets/../homes", "/"])
def test_nothing_else_can_be_named(ada, bob, path):
    ada.write("diary", b"private")
    with pytest.raises(ForbiddenUserError, match="outside the folders"):
        bob.entries(path)


def test_links_are_shown_and_removed_but_never_followed(ada, home, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("not hers")
    (home / "folder").symlink_to(outside)
    (home / "file").symlink_to(outside / "file")
    assert [entry.kind for entry in ada.entries("~")] == ["link", "link"]
    for attempt in (
        lambda: ada.open("file"),
        lambda: ada.open("folder/file"),
        lambda: ada.write("folder/new", b"x"),
        lambda: ada.make_folder("folder/new"),
        lambda: ada.remove("folder/file"),
    ):
        with pytest.raises(ForbiddenUserError, match="is a link"):
            attempt()
    ada.write("file", b"hers")
    ada.remove("folder", recursive=True)
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"file": "not hers"}


def test_whatever_a_task_leaves_can_be_listed(ada, home):
    os.mkfifo(home / "pipe")
    (home / os.fsdecode(b"caf\xe9")).touch()
    os.utime(home / "pipe", (0, 2**40))
    assert [(e.name, e.kind) for e in ada.entries("")] == [("caf\ufffd", "file"), ("pipe", "other")]
    with pytest.raises(ConflictFileError, match="not an ordinary file"):
        ada.open("pipe")


@pytest.mark.parametrize("path", ["a\0b", "a" * 300, "a/" * 3000, "\udce9"])
def test_an_impossible_path_is_refused(ada, path):
    with pytest.raises(InvalidParametersError):
        ada.write(path, b"x")


def test_an_upload_resumes_and_appears_only_whole(ada):
    ada.write("file", b"old")
    ada.append("file", "new", 0, b"abc")
    with pytest.raises(ConflictFileError, match=r"3 bytes .* not 0"):
        ada.append("file", "new", 0, b"abc")
    with pytest.raises(ConflictFileError):
        ada.finish("file", "new", 6)
    assert (ada.received("file", "new"), ada.received("file", "other")) == (3, 0)
    assert read(ada, "file") == b"old"
    ada.append("file", "new", 3, b"def")
    ada.finish("file", "new", 6, hashlib.sha256(b"abcdef").hexdigest())
    assert read(ada, "file") == b"abcdef"

    ada.append("file", "damaged", 0, b"abc")
    with pytest.raises(ConflictFileError, match="damaged"):
        ada.finish("file", "damaged", 3, "0" * 64)
    assert (read(ada, "file"), ada.received("file", "damaged")) == (b"abcdef", 0)


def test_removing_says_what_is_in_the_way(ada):
    ada.write("folder/file", b"x")
    with pytest.raises(ConflictFileError, match="not empty"):
        ada.remove("folder")
    with pytest.raises(ForbiddenUserError, match="itself stays"):
        ada.remove("~", recursive=True)
    ada.remove("folder", recursive=True)
    with pytest.raises(NoFileError, match="/home/ada/folder does not exist"):
        ada.remove("folder")


def test_the_quota_counts_the_home_the_data_sets_and_unfinished_uploads(
    database, settings, ada, home
):
    set_quota(database, "ada", 100)
    (home / "by-a-task").write_bytes(b"x" * 40)
    ada.write("/datasets/ada/set", b"x" * 30)
    ada.append("unfinished", "upload", 0, b"x" * 20)
    Keeper(database, settings).measure()
    with pytest.raises(QuotaExceededError, match="take 90 bytes, and the quota is 100 bytes"):
        ada.write("more", b"x" * 11)
    ada.remove("by-a-task")
    ada.write("/datasets/ada/set", b"x" * 50)
    assert usage_of(database, settings, "ada").used_bytes == 70


def test_files_that_claim_more_than_any_disk_holds_fill_only_their_owners_quota(
    database, settings, bob, mount, home, monkeypatch
):
    monkeypatch.setattr(folders, "bytes_below", lambda folder: 2**63 * (folder == home))
    Keeper(database, settings).measure()
    assert [usage_of(database, settings, name).is_full for name in ("ada", "bob")] == [True, False]


def test_a_very_deep_folder_keeps_nobody_else_from_being_measured(
    database, settings, ada, bob, home
):
    bob.entries("~")
    Path(kept_home(database, settings, "bob"), "by-a-task").write_bytes(b"x" * 40)
    ada.make_folder("a/" * 1100)
    try:
        Keeper(database, settings).measure()
        assert usage_of(database, settings, "bob").used_bytes == 40
        with suppress(ConflictFileError):  # Later Pythons can walk it.
            ada.remove("a", recursive=True)
    finally:
        subprocess.run(["rm", "-rf", home / "a"], check=True)


def test_an_abandoned_upload_goes_after_a_week(database, settings, ada, mount):
    ada.append("old", "upload", 0, b"x")
    os.utime(next(mount.glob("pai/uploads/*/*")), (0, 0))
    ada.append("new", "upload", 0, b"x")
    Keeper(database, settings).measure()
    assert (ada.received("old", "upload"), ada.received("new", "upload")) == (0, 1)


def test_a_later_user_of_the_same_name_gets_another_uid_and_home(database, settings, ada, home):
    ada.write("diary", b"private")
    accounts.users.remove(database, settings, "ada")
    accounts.users.create(database, settings, "ada", Changes())
    assert usage_of(database, settings, "ada").uid != home.stat().st_uid
    assert files_of(database, settings, "ada").entries("~") == []
    assert (home / "diary").exists()


def test_erasing_takes_only_that_users_files(database, settings, ada, bob, mount):
    for files, name in ((ada, "ada"), (bob, "bob")):
        files.write("file", b"x")
        files.write(f"/datasets/{name}/file", b"x")
    erase_files(database, settings, "ada")
    assert sorted(file.parent.name[:3] for file in mount.rglob("file")) == ["bob", "bob"]


def test_with_the_service_off_nothing_is_written_to_the_bare_disk(ada, mount):
    shutil.rmtree(mount / "pai")
    with pytest.raises(UnavailableError, match="service start -n storage"):
        ada.write("file", b"x")
    assert not any(mount.iterdir())


def test_the_server_is_root_only_while_it_handles_files():
    program = """if True:
        import os
        from pai_platform.storage.privilege import as_root, set_root_aside
        os.setgid(65532)
        def may_read(): return os.access("/etc/shadow", os.R_OK, effective_ids=True)
        set_root_aside()
        with as_root(): print(may_read())
        print(may_read(), os.geteuid())
    """
    shown = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert shown.split() == ["True", "False", "65532"]


def test_a_move_replaces_nothing_and_stays_among_ones_own_files(ada, bob, home, tmp_path):
    ada.write("runs/a", b"first")
    ada.write("b", b"second")
    bob.write("/datasets/bob/theirs", b"")
    (home / "link").symlink_to(tmp_path)
    for path, to, refusal in (
        ("runs/a", "b", ConflictFileError),
        ("runs", "runs/inner", ConflictFileError),
        ("absent", "c", NoFileError),
        ("~", "/datasets/ada/home", ForbiddenUserError),
        ("b", "/datasets/bob/b", ForbiddenUserError),
        ("/datasets/bob/theirs", "mine", ForbiddenUserError),
        ("b", "link/b", ForbiddenUserError),
    ):
        with pytest.raises(refusal):
            ada.move(path, to)
    ada.move("runs", "/datasets/ada/results")
    assert (read(ada, "/datasets/ada/results/a"), read(ada, "b")) == (b"first", b"second")
    assert [entry.name for entry in ada.entries("~")] == ["b", "link"]
