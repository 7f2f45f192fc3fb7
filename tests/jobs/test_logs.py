"""Storing what kubelet streams, however the stream is cut and wherever the copying is killed."""

from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pai_platform.jobs.controller.log_shipping import LIMIT_NOTICE, StoredLog
from pai_platform.store.artifacts import FolderStore

TEXTS = st.sampled_from([b"same\n", b"\n", b"\xff\r50%\r\n", b"2030-01-01T00:00:00Z quoted\n"])
LINES = st.lists(st.tuples(st.integers(0, 4), TEXTS), max_size=20).map(
    lambda lines: sorted(lines, key=lambda line: line[0])
)


def kubelet(lines, since=""):
    stamped = ((f"2030-01-01T00:00:0{second}", text) for second, text in lines)
    return b"".join(
        f"{time}.123456789Z ".encode() + text for time, text in stamped if f"{time}Z" >= since
    )


@given(LINES, st.lists(st.integers(0, 900), max_size=5), st.integers(1, 80))
def test_a_log_that_is_taken_up_again_has_no_gap_and_no_repeat(lines, cuts, block_size):
    with TemporaryDirectory() as folder:
        store = FolderStore(Path(folder))
        for cut in (*cuts, None):
            log = StoredLog(store, "log", limit=10**6)
            stream = kubelet(lines, log.second)[:cut]
            starts = range(0, len(stream) + block_size, block_size)
            log.extend(stream[start:end] for start, end in pairwise(starts))
        assert store.read("log", 0, 10**6) == b"".join(text for _, text in lines)


def test_a_full_log_gets_its_last_lines_once(tmp_path):
    store = FolderStore(tmp_path)
    StoredLog(store, "log", limit=8).extend([kubelet([(0, b"first\n"), (1, b"second\n")] * 2)])
    for _ in range(2):
        log = StoredLog(store, "log", limit=8)
        assert log.is_full
        log.add_tail([b"last\n"])
    assert store.read("log", 0, 1000) == b"first\nse" + LIMIT_NOTICE + b"last\n"
    assert (tmp_path / "log").stat().st_mode & 0o077 == 0


def test_a_closed_log_takes_nothing_more(tmp_path):
    log = StoredLog(FolderStore(tmp_path), "log", limit=100)
    log.close()
    log.extend([kubelet([(0, b"late\n")])])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("key", ["", "/log", "../log", "a/../../log"])
def test_a_key_stays_inside_the_store(tmp_path, key):
    with pytest.raises(ValueError, match="not an artifact's key"):
        FolderStore(tmp_path / "store").append(key, b"text")
