"""erase.sh, in a mount namespace of its own."""

import os
import subprocess

import pytest

from pai_management.cluster.shell import script_text

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")


@pytest.fixture
def run(tmp_path):
    (tmp_path / "ours/a volume").mkdir(parents=True)
    (tmp_path / "ours/.hidden").touch()
    (tmp_path / "theirs/inner").mkdir(parents=True)
    (tmp_path / "theirs/file").write_text("theirs")

    def run(script):
        command = ["unshare", "--mount", "sh", "-euc", script_text("erase.sh") + script]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (tmp_path / "theirs/file").read_text() == "theirs"
        return done

    return run


@pytest.mark.parametrize("place", ["ours", "ours/a volume"])
def test_a_busy_bind_mount_is_named_and_nothing_goes(run, tmp_path, place):
    done = run(f"mount --bind theirs '{place}'; exec 3<'{place}/file'; erase \"$PWD/ours\"")
    assert done.returncode == 1
    assert done.stderr.endswith(f"still mounted:\n{tmp_path / place}\n")
    assert (tmp_path / "ours/.hidden").exists()


def test_a_recursive_bind_mount_goes_and_its_original_stays_mounted(run, tmp_path):
    done = run("""
        mount --bind theirs theirs; mount --make-shared theirs
        mount -t tmpfs tmpfs theirs/inner; echo mounted > theirs/inner/file
        mount --rbind theirs 'ours/a volume'
        erase "$PWD/ours"
        cat theirs/inner/file
    """)
    assert done.stdout == "mounted\n"
    assert not (tmp_path / "ours").exists()


def test_a_mount_is_seen_through_a_link_to_its_folder(run):
    done = run("""
        ln -s ours link; mount --bind theirs 'ours/a volume'; exec 3<'ours/a volume/file'
        erase_contents "$PWD/link"
    """)
    assert "still mounted" in done.stderr


def test_links_are_not_followed_and_a_disk_keeps_its_lost_and_found(run, tmp_path):
    run('ln -s ../theirs ours/link; mkdir ours/lost+found; erase_contents "$PWD/ours"')
    assert [entry.name for entry in (tmp_path / "ours").iterdir()] == ["lost+found"]
