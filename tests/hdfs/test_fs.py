"""`pai fs` and the SDK, through the real REST server to a real HDFS."""

import json
import os
import random
import shutil
from pathlib import Path, PurePosixPath

import pytest

from pai_client import Client, PaiError, RefusedError, uploading
from pai_platform.hdfs.webhdfs import WebHdfs
from tests.support.api_server import PASSWORD

MIB = 2**20
AWKWARD = ["a b+c%20d", "what?#&op=DELETE", "semi;colon=1", "数字 ü.txt", "[x]{y}*", "-dash", "a,b"]
AWKWARD += ["Screenshot 9.41\u202fAM.png", "実験\u3000一"]


def tree(folder):
    return {
        str(path.relative_to(folder)): path.is_file()
        and (path.read_bytes(), os.access(path, os.X_OK))
        for path in folder.rglob("*")
    }


def names(fs, path):
    return [entry["name"] for entry in json.loads(fs("ls", "--json", path).out)]


def as_superuser(hdfs, op, path, **options):
    return WebHdfs(hdfs.settings, "hadoop").call("PUT", op, PurePosixPath(path), options)


def stop_in_the_second_part(done, _):
    if done > 2 * MIB:
        raise KeyboardInterrupt


@pytest.fixture
def large(monkeypatch, tmp_path):
    """A file of three parts."""
    monkeypatch.setattr(uploading, "HDFS_BLOCK_BYTES", 2 * MIB)
    (tmp_path / "large").write_bytes(random.Random(1).randbytes(5 * MIB + 1))
    return tmp_path / "large"


def test_a_folder_comes_back_as_it_went(fs, hdfs, user, large):
    Path("data/empty").mkdir(parents=True)
    for name in AWKWARD:
        Path("data", name).write_text(name)
    Path("data/nothing").touch()
    large.rename("data/large").chmod(0o755)
    assert f"to {hdfs.uri}/user/{user}/data (" in fs("put", "data", "hdfs://").err
    fs("get", f"hdfs:///user/{user}/data", "back")
    assert tree(Path("back")) == tree(Path("data"))
    assert names(fs, f"{hdfs.uri}/user/{user}/data") == sorted(tree(Path("data")))
    seen = hdfs.run("hdfs", "dfs", "-get", "data", "native", user=user)
    assert Path("native/large").read_bytes() == Path("data/large").read_bytes(), seen.stderr
    assert set(tree(Path("native"))) == set(tree(Path("data")))
    fs("rm", "-r", "--yes", "hdfs://~/data")
    assert "data" not in names(fs, "hdfs://")


def test_cat_joins_the_files_that_match_and_put_replaces(fs):
    for name, text in [("part-1", "old"), ("part-1", "two\n"), ("part-0", "one\n"), ("x", "no")]:
        Path(name).write_text(text)
        fs("put", name, "hdfs://~/out/")
    assert fs("cat", "hdfs://~/out/part-*").out == "one\ntwo\n"
    assert "No file matches" in fs("cat", "hdfs://~/out/y*", fails=True).err


def test_an_upload_that_is_cut_short_shows_nothing_and_goes_on(client, large, caplog):
    with pytest.raises(KeyboardInterrupt):
        client.files.put(large, "hdfs://~/large", progress=stop_in_the_second_part)
    assert client.files.ls("hdfs://~") == []
    client.files.put(large, "hdfs://~/large")
    assert "going on from 39%" in caplog.text
    content = large.read_bytes()
    for offset in (0, 3 * MIB, len(content)):
        assert b"".join(client.files.read("hdfs://~/large", offset=offset)) == content[offset:]

    with pytest.raises(KeyboardInterrupt):
        client.files.put(large, "hdfs://~/again", progress=stop_in_the_second_part)
    assert client.files.drop_uploads() >= 2 * MIB
    assert client.files.drop_uploads() == 0


def test_a_file_is_not_joined_to_the_start_of_another_of_its_size_and_time(client, large):
    twin = large.with_name("twin")
    twin.write_bytes(large.read_bytes()[::-1])
    shutil.copystat(large, twin)  # As when both come out of one archive.
    with pytest.raises(KeyboardInterrupt):
        client.files.put(large, "hdfs://~/model", progress=stop_in_the_second_part)
    client.files.put(twin, "hdfs://~/model")
    is_whole = b"".join(client.files.read("hdfs://~/model")) == twin.read_bytes()
    assert is_whole


def test_users_keep_their_folders_to_themselves(api, client, user, large):
    client.files.put(large, "hdfs://~/mine")
    api.as_user(namesake := f"{user}@example.org")
    with Client(api.url) as other:
        other.login(namesake, PASSWORD)
        assert other.files.ls("hdfs://~") == []
        for attempt in (
            lambda: other.files.ls(f"hdfs:///user/{user}"),
            lambda: list(other.files.read(f"hdfs://~/../{user}/mine")),
            lambda: other.files.remove(f"hdfs:///user/{user}", recursive=True),
            lambda: other.files.put(large, "hdfs:///user/new/large"),
        ):
            with pytest.raises(RefusedError, match="closed to you"):
                attempt()
    answer = api.as_user("hadoop").get("/api/v2/files", params={"path": f"hdfs:///user/{user}"})
    assert answer.status_code == 403
    assert "superuser" in answer.text


def test_a_move_replaces_nothing(api, fs, user):
    Path("file").write_text("text")
    fs("put", "file", "hdfs://~/runs/")
    fs("put", "file", "hdfs://~/")

    def move(path, to):
        return api.as_user(user).post("/api/v2/files/move", params={"path": path, "to": to})

    for path, to, words in (
        ("hdfs://~/file", "hdfs://~/runs", "exists already"),
        ("hdfs://~/runs", "hdfs://~/runs/inner", "into itself"),
        ("hdfs://~/gone", "hdfs://~/new", "gone does not exist"),
        ("hdfs://~/file", "hdfs://~/gone/new", "does not exist"),
        ("hdfs://~", "hdfs:///tmp/mine", "itself stays"),
        ("hdfs://~/file", "~/file", "out of HDFS"),
    ):
        assert words in move(path, to).json()["message"]
    move("hdfs://~/runs", "hdfs://~/old runs").raise_for_status()
    assert fs("cat", "hdfs://~/old runs/file").out == "text"


def test_a_wrong_path_is_named(fs, hdfs, user):
    Path("file").write_text("text")
    fs("put", "file", "hdfs://~/folder/")
    own = f"{hdfs.uri}/user/{user}"
    for arguments, message in [
        (["ls", "hdfs://~/gone"], f"{own}/gone does not exist"),
        (["cat", "hdfs://~/gone"], f"{own}/gone does not exist"),
        (["get", "hdfs://~/gone"], f"{own}/gone does not exist"),
        (["cat", "hdfs://~/folder"], f"{own}/folder is a folder"),
        (["put", "file", "hdfs://~/folder/file/below"], "has a file where a folder should be"),
        (["put", "file", "hdfs://~/a:b"], "no colon"),
        (["put", "file", "hdfs://~/a\nb"], "no control character"),
        (["put", "file", "hdfs://~/" + "n" * 300], "too long a name"),
        (["ls", "hdfs://user/x"], f"this cluster's HDFS is {hdfs.uri}. Write hdfs:///PATH"),
        (["rm", "-r", "--yes", "hdfs://~"], "itself stays"),
    ]:
        assert message in fs(*arguments, fails=True).err


def test_safe_mode_is_named_and_files_can_still_be_read(fs, hdfs, large):
    Path("file").write_text("text")
    fs("put", "file", "hdfs://~/")
    hdfs.run("hdfs", "dfsadmin", "-safemode", "enter")
    try:
        for arguments in (["put", "file", "hdfs://~/b"], ["put", large, "hdfs://~/c"]):
            assert "is in safe mode. An admin ends that with" in fs(*arguments, fails=True).err
        assert "is in safe mode" in fs("rm", "hdfs://~/file", fails=True).err
        assert fs("cat", "hdfs://~/file").out == "text"
        assert "Freed 0" in fs("drop-uploads").err
    finally:
        hdfs.run("hdfs", "dfsadmin", "-safemode", "leave")


def test_a_file_with_no_room_is_refused_before_it_is_sent(client, tmp_path):
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(2**43)
    with pytest.raises(PaiError, match=r"huge needs 8\S* TiB.* the disks of HDFS are full"):
        client.files.put(tmp_path / "huge", "hdfs://~/huge")


def test_a_full_quota_is_named(fs, hdfs, user, large):
    fs("ls", "hdfs://~")
    as_superuser(hdfs, "SETQUOTA", f"/user/{user}", storagespacequota=MIB)
    assert "large does not fit in its quota" in fs("put", large, "hdfs://~/", fails=True).err
    assert names(fs, "hdfs://~") == []
