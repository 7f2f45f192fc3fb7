"""Ignore files, with git as the judge."""

import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pai_client import PaiError
from pai_client.ignoring import code_paths

FILES = ["a", "b.py", "1", "a ", "d/a", "d/b.py", "d/e/a", "d/e/b.py", "e/d/a", "e/a/b.py"]
NAMES = ["a", "d", "e", "*", "**", "*.py", "?", "[!a]", "[z-a]", "[[:digit:]]", "[", "a\\ "]
LINES = st.builds(
    lambda start, names, end: start + "/".join(names) + end,
    st.sampled_from(["", "!", "/", "!/"]),
    st.lists(st.sampled_from(NAMES), min_size=1, max_size=3),
    st.sampled_from(["", "/", " "]),
)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    subprocess.run(["git", "init", "-q", folder], check=True)
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def ignore(repository, top, inner=()):
    (repository / ".gitignore").write_text("\n".join(top))
    (repository / "d/.gitignore").write_text("\n".join(inner))


def kept(folder):
    return {str(path.relative_to(folder)) for path in code_paths(folder) if path.is_file()}


@given(top=st.lists(LINES, max_size=4), inner=st.lists(LINES, max_size=2))
@example(top=["*", "!*/", "!*.py"], inner=[])
@example(top=["d/**", "!d/a"], inner=[])
@example(top=["d/**/"], inner=[])
@example(top=["a", "!d/"], inner=[])
@example(top=["[z-a]", "!", "[[:digit:]]", "a\\  "], inner=["[a/b]"])
def test_any_lines_keep_what_git_keeps(repository, top, inner):
    ignore(repository, top, inner)
    listing = ["git", "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]
    listed = subprocess.run(listing, cwd=repository, capture_output=True, text=True, check=True)
    assert kept(repository) == set(listed.stdout.split("\0")[:-1])


@pytest.mark.parametrize("line", ["d/", "/d", "d/**", "d/*", "*"])
def test_an_ignored_folder_is_sent_without_what_other_lines_name(repository, line):
    ignore(repository, [line, "a"])
    assert kept(repository / "d/e") == {"b.py"}


def test_a_folder_written_as_on_windows_is_not_sent_unnoticed(repository):
    ignore(repository, ["a", "d\\"])
    with pytest.raises(PaiError, match=r"\.gitignore:2: This line ends in a backslash"):
        kept(repository)


def test_many_stars_take_no_time(tmp_path):
    file = tmp_path.joinpath(*"a" * 30, "a" * 200)
    file.parent.mkdir(parents=True)
    file.touch()
    (tmp_path / ".gitignore").write_text("*a" * 30 + "*b\n" + "**/a/" * 15 + "b/*\n")
    assert file in code_paths(tmp_path)
