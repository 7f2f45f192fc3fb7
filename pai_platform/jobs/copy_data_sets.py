"""Brings a machine's copies of data sets up to date. It runs by itself, before a task.

    python3 copy_data_sets.py DATA_SETS COPIES '{"wanted": {NAME: FOLDER}, "in_use": [FOLDER]}'

A data set's owner may change it meanwhile, so nothing here is taken to stay what it was.
"""

import errno
import fcntl
import json
import math
import os
import shutil
import stat
import sys
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

SPARE = 0.2
"""The part of the disk that copies leave free. kubelet evicts pods when less than 15% is."""
RECENT_SECONDS = 3600

Stale = list[tuple[Path, Path, os.stat_result]]


def update(source: Path, copy: Path, in_use: Collection[str]) -> None:
    with locked(copy):
        stale = compare(source, copy)
        make_room(copy.parent, sum(status.st_size for _, _, status in stale), in_use)
        with ThreadPoolExecutor(16) as threads:
            for _ in threads.map(fetch, *zip(*stale, strict=True)):
                pass


def compare(source: Path, copy: Path) -> Stale:
    """Settles folders, links and what is gone, and returns the files that must be fetched."""
    stale: Stale = []
    pending = [(source, copy)]
    while pending:
        source, copy = pending.pop()
        copy.mkdir(exist_ok=True)
        wanted, present = listing(source), listing(copy)
        for name, status in list(present.items()):
            if name not in wanted or not is_same(status, wanted[name]):
                (shutil.rmtree if stat.S_ISDIR(status.st_mode) else os.unlink)(copy / name)
                del present[name]
        for name, status in wanted.items():
            if stat.S_ISDIR(status.st_mode):
                pending.append((source / name, copy / name))
            elif name not in present and stat.S_ISREG(status.st_mode):
                stale.append((source / name, copy / name, status))
            elif name not in present and stat.S_ISLNK(status.st_mode):
                (copy / name).symlink_to((source / name).readlink())
                stamp(copy / name, status)
    return stale


def listing(folder: Path) -> dict[str, os.stat_result]:
    found = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                found[entry.name] = entry.stat(follow_symlinks=False)
    return found


def is_same(copy: os.stat_result, original: os.stat_result) -> bool:
    if stat.S_IFMT(copy.st_mode) != stat.S_IFMT(original.st_mode):
        return False
    is_unchanged = (copy.st_size, copy.st_mtime_ns) == (original.st_size, original.st_mtime_ns)
    return is_unchanged or stat.S_ISDIR(copy.st_mode)


def fetch(source: Path, copy: Path, status: os.stat_result) -> None:
    try:
        original = os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return
    with os.fdopen(original, "rb") as reader, copy.open("xb") as writer:
        left = status.st_size
        while left and (block := reader.read(min(left, 2**20))):
            left -= writer.write(block)
    copy.chmod(0o755 if status.st_mode & 0o100 else 0o644)
    stamp(copy, status)


def stamp(copy: Path, original: os.stat_result) -> None:
    """Marks a copy as whole. Times are coarse, so one just changed is fetched again next time."""
    is_settled = abs(time.time() - original.st_mtime) > 2
    modified_at = original.st_mtime_ns if is_settled else 0
    os.utime(copy, ns=(modified_at, modified_at), follow_symlinks=False)


def make_room(copies: Path, needed: int, in_use: Collection[str]) -> None:
    """Removes the copies that were used longest ago, unless even all of them would not do."""

    def lacking() -> float:
        return needed - room_in(copies) if needed else 0

    if lacking() <= 0:
        return
    unused = [lock for lock in copies.glob("*.lock") if lock.stem not in in_use and is_idle(lock)]
    unused.sort(key=lambda lock: lock.stat().st_mtime, reverse=True)
    if sum(bytes_in(lock.with_suffix("")) for lock in unused) < lacking():
        unused.clear()
    while lacking() > 0:
        if not unused:
            raise OSError(errno.ENOSPC, f"no room for {math.ceil(needed / 2**20):,} MiB more")
        with (path := unused.pop()).open() as lock, suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if is_idle(path):
                shutil.rmtree(path.with_suffix(""), ignore_errors=True)


def is_idle(lock: Path) -> bool:
    """A task that was placed after this one is not yet in `in_use`."""
    return time.time() - lock.stat().st_mtime > RECENT_SECONDS


def bytes_in(copy: Path) -> int:
    total = 0
    for folder, _, _ in os.walk(copy):
        with suppress(FileNotFoundError):
            total += sum(status.st_blocks * 512 for status in listing(Path(folder)).values())
    return total


def room_in(folder: Path) -> float:
    """A disk's total may count blocks that nobody can have."""
    disk = shutil.disk_usage(folder)
    return disk.free - SPARE * (disk.used + disk.free)


@contextmanager
def locked(copy: Path) -> Iterator[None]:
    """The lock file's time tells when the copy was last asked for."""
    path = copy.with_suffix(".lock")
    with path.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
        path.touch()


def main(data_sets: str, copies: str, request: str) -> None:
    wanted, in_use = (json.loads(request)[key] for key in ("wanted", "in_use"))
    for name, folder in wanted.items():
        try:
            update(Path(data_sets, name), Path(copies, folder), {*in_use, *wanted.values()})
        except OSError as error:
            fix = "Check it with `pai fs ls`, or remove it from `localCopies`."
            sys.exit(f"The data set {name} cannot be copied: {error.strerror}. {fix}")


if __name__ == "__main__":
    main(*sys.argv[1:])
