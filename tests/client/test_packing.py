import os
import random
import subprocess
import tarfile

import pytest

from pai_client import PaiError, packing
from pai_client.packing import pack


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def members(folder):
    with pack(folder) as archive, tarfile.open(fileobj=archive.file) as tar:
        return {member.name: member for member in tar if not member.isdir()}


def digest(folder):
    with pack(folder) as archive:
        return archive.sha256


def test_only_names_contents_and_execute_bits_count(tmp_path):
    first = make(tmp_path / "first", {"a.py": "1", "b/c.py": "2"})
    second = make(tmp_path / "second", {"b/c.py": "2", "a.py": "1"})
    os.utime(second / "a.py", (1, 1))
    (second / "a.py").chmod(0o600)
    assert digest(first) == digest(second)
    (second / "a.py").chmod(0o700)
    assert digest(first) != digest(second)
    assert members(second)["a.py"].mode == 0o755


def test_it_leaves_out_what_git_does(tmp_path):
    names = "a.py a.log keep.log top .env x/top x/b.tmp x/b.log x/data/d data/d y/b.tmp y/data"
    folder = make(
        tmp_path / "repository",
        {
            **dict.fromkeys(names.split(), ""),
            ".gitignore": "\ufeff*.log\r\n!keep.log\r\n/top\r\ndata/\r\n!data/d\r\n# a.py\r\n",
            "x/.gitignore": "*.tmp\n!b.log\n",
        },
    )
    subprocess.run(["git", "init", "-q", folder], check=True)
    make(folder, {".git/info/exclude": ".env\n"})
    for start in (folder, folder / "x", folder / "y"):
        listing = ["git", "ls-files", "--others", "--exclude-standard"]
        kept = subprocess.run(listing, cwd=start, capture_output=True, text=True, check=True).stdout
        assert set(members(start)) == set(kept.split())
    assert set(members(folder / "x/data")) == {"d"}


def test_paiignore_has_the_last_word_and_environments_stay_at_home(tmp_path):
    files = dict.fromkeys(["a.pt", "b.pt", "notes.md", "env/pyvenv.cfg", "__pycache__/a.pyc"], "")
    rules = {".gitignore": "*.pt\n", ".paiignore": "!a.pt\n*.md\n.*ignore\n"}
    assert set(members(make(tmp_path / "code", files | rules))) == {"a.pt"}


def test_links_stay_links_and_pipes_stay_behind(tmp_path):
    folder = make(tmp_path / "code", {"é \n.py": ""})
    (folder / "outside").symlink_to(make(tmp_path / "private", {"key": "secret"}))
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "pipe")
    packed = members(folder)
    assert {name: member.issym() for name, member in packed.items()} == {
        "é \n.py": False,
        "outside": True,
        "loop": True,
    }


def test_too_much_is_refused_with_the_largest_files(tmp_path, monkeypatch):
    folder = make(tmp_path / "code", {"a.py": ""})
    (folder / "model.pt").write_bytes(random.Random(0).randbytes(2**21))
    monkeypatch.setattr(packing, "MAX_CODE_BYTES", 2**20)
    with pytest.raises(PaiError, match="Compressed, the code is over 1 MiB") as caught:
        digest(folder)
    assert caught.value.problems[0].detail.split()[:3] == ["2.0", "MiB", "model.pt"]

    os.truncate(folder / "model.pt", 2**40)
    with pytest.raises(PaiError, match="over 1 GiB"):
        digest(folder)
    monkeypatch.setattr(packing, "MAX_CODE_FILES", 1)
    with pytest.raises(PaiError, match="over 1 files"):
        digest(folder)


def test_a_home_folder_is_never_uploaded(home):
    for folder in (home, home.parent):
        with pytest.raises(PaiError, match="home folder"):
            digest(folder)
