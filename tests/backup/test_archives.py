import json
import random
import subprocess
import tarfile

import pytest
import zstandard

from pai_formats.backups.encryption import new_key, read_secret_keys
from pai_formats.backups.model import FORMAT
from pai_formats.backups.reading import SNAPSHOT, Archive
from pai_formats.backups.streams import file_member, tar
from pai_formats.backups.writing import NewArchive
from pai_formats.problems import PaiError, Problem
from tests.support.archives import (
    CONTROL_PLANE,
    HEADER,
    forge_archive,
    members_of,
    special,
    write_archive,
)
from tests.support.sshd import make_key

FILES = {
    "rest-server/logs/empty": b"",
    "rest-server/logs/notes é 日本\n.txt": b"a line\n",
    "rest-server/" + "deep/" * 60 + "weights": random.Random(1).randbytes(700_000),
    "rest-server/not-utf-8-\udcff": b"kept",
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "backup"


def key_pair(file):
    text, public_key = new_key()
    file.write_text(text)
    return read_secret_keys(file), public_key


@pytest.fixture(params=["plain", "encrypted"])
def keys(request, path, tmp_path):
    """Of the archive that is then at `path`."""
    keys, public_key = key_pair(tmp_path / "key")
    write_archive(path, FILES, [public_key] * (request.param == "encrypted"))
    return keys


def files_in(archive):
    return {member.info.name: b"".join(member.content) for member in archive.members()}


def test_it_reads_back_as_it_was_written(path, keys):
    archive = Archive(path, keys)

    assert files_in(archive) == CONTROL_PLANE | FILES
    assert archive.header == HEADER
    part = archive.contents.parts["rest-server"]
    assert (part.files, part.size) == (len(FILES), sum(map(len, FILES.values())))


def test_tar_unpacks_it_without_paictl(path, tmp_path):
    plain = (
        zstandard.ZstdDecompressor().decompressobj().decompress(write_archive(path).read_bytes())
    )

    subprocess.run(["tar", "-x", "-C", tmp_path], input=plain, check=True, capture_output=True)

    assert (tmp_path / SNAPSHOT).read_bytes() == CONTROL_PLANE[SNAPSHOT]
    assert json.loads((tmp_path / "backup.json").read_text())["format"] == 1


def places_in(content):
    chance, size = random.Random(2), len(content)
    return [
        *range(0, 200, 13),
        *chance.sample(range(size), 25),
        *range(size - 40, size, 3),
        size - 1,
    ]


def test_a_changed_byte_is_found_wherever_it_is(path, keys):
    whole = path.read_bytes()
    for place in places_in(whole):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        with pytest.raises(PaiError, match=r"damaged|not a backup|not encrypted to this key"):
            Archive(path, keys).verify()


def test_a_cut_is_found_wherever_it_is(path, keys):
    whole = path.read_bytes()
    for place in places_in(whole):
        path.write_bytes(whole[:place])
        with pytest.raises(PaiError, match=r"damaged|not a backup"):
            Archive(path, keys).verify()


def test_bytes_after_its_end_are_found(path, keys):
    path.write_bytes(path.read_bytes() + b"more")
    with pytest.raises(PaiError, match="damaged"):
        Archive(path, keys).verify()


@pytest.mark.parametrize("changed", [b"a line\n", b"the contents of files"])
def test_a_change_that_was_compressed_anew_is_found(path, changed):
    whole = write_archive(path, FILES).read_bytes()
    plain = zstandard.ZstdDecompressor().decompressobj().decompress(whole)
    path.write_bytes(zstandard.compress(plain.replace(changed, changed.upper())))

    with pytest.raises(PaiError, match="do not match their checksums"):
        Archive(path).verify()


HOSTILE = {
    "absolute": special("/etc/passwd", tarfile.REGTYPE),
    "upwards": special("postgresql/../../escaped", tarfile.REGTYPE),
    "upwards from the configuration": special("configuration/../escaped", tarfile.REGTYPE),
    "an empty step": special("configuration//etc/passwd", tarfile.REGTYPE),
    "a symbolic link": special("postgresql/data", tarfile.SYMTYPE, linkname="/etc"),
    "a hard link": special("postgresql/data", tarfile.LNKTYPE, linkname="/etc/shadow"),
    "a device": special("postgresql/disk", tarfile.BLKTYPE),
    "set-uid": special("postgresql/shell", tarfile.REGTYPE, mode=0o4755),
    "an unknown part": special("root/.ssh/authorized_keys", tarfile.REGTYPE),
    "a part that is a file": special("postgresql", tarfile.REGTYPE),
    "a part in two pieces": special("etcd/second", tarfile.REGTYPE),
}


@pytest.mark.parametrize("hostile", HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_member_is_never_handed_out(path, hostile):
    forge_archive(path, [*members_of(CONTROL_PLANE), hostile])
    seen = []

    with pytest.raises(PaiError, match="damaged"):
        seen.extend(member.info.name for member in Archive(path).members())

    assert seen == list(CONTROL_PLANE)


def test_one_without_a_snapshot_is_neither_written_nor_read(path):
    files = CONTROL_PLANE | {SNAPSHOT: b""}
    with pytest.raises(PaiError, match=r"given up: etcd/snapshot\.db is missing"):
        write_archive(path, files)
    with pytest.raises(PaiError, match=r"etcd/snapshot\.db is missing"):
        Archive(forge_archive(path, members_of(files))).verify()


def test_a_newer_format_asks_for_a_newer_paictl(path):
    forge_archive(path, [file_member("unheard-of/file", b"")], format=FORMAT + 1, cluster_id=None)

    with pytest.raises(PaiError, match=f"has format {FORMAT + 1}") as refused:
        Archive(path).verify()
    assert "Upgrade paictl" in refused.value.problems[0].fix


@pytest.mark.parametrize("content", [b"", b"text\n", zstandard.compress(b"".join(tar([])))])
def test_another_file_is_no_backup(path, content):
    path.write_bytes(content)
    with pytest.raises(PaiError, match="not a backup"):
        Archive(path).verify()


def test_each_of_its_keys_opens_it_and_no_other(path, tmp_path):
    (own, public_key), (other, _) = key_pair(tmp_path / "own"), key_pair(tmp_path / "other")
    ssh = make_key(tmp_path / "ssh")
    write_archive(path, public_keys=[public_key, (tmp_path / "ssh.pub").read_text().strip()])

    for keys in (own, read_secret_keys(ssh)):
        assert files_in(Archive(path, keys)) == CONTROL_PLANE
    with pytest.raises(PaiError, match="not encrypted to this key"):
        Archive(path, other).verify()
    with pytest.raises(PaiError, match="It is encrypted"):
        Archive(path)
    with pytest.raises(PaiError, match="no secret key"):
        read_secret_keys(tmp_path / "ssh.pub")


@pytest.mark.parametrize("public_keys", [[], [new_key()[1]]], ids=["plain", "encrypted"])
def test_a_source_that_fails_at_its_very_end_fails_the_backup(public_keys):
    def source():
        yield from tar(members_of(CONTROL_PLANE))
        raise PaiError(Problem("The link was cut.", ""))

    with pytest.raises(PaiError, match="The link was cut"):
        list(NewArchive(HEADER, [source()], public_keys))
