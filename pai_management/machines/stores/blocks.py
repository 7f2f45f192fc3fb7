"""Where HDFS's blocks are, counted from what fsck prints."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from pai_formats.problems import PaiError, Problem

_FILE = re.compile(r"(.*) \d+ bytes, (?:replicated: replication=(\d+)|erasure-coded: \S+), \d+ bl")
_BLOCK = re.compile(r"\d+\. BP-\S+ len=(\d+)")
_REPLICA = re.compile(r"(blk_-?\d+:)?DatanodeInfoWithStorage\[([\d.]+):[^]]*](?:\((\w+)\))?")
_USELESS = ("CORRUPT", "EXCESS")
_ENDING = re.compile(r"The filesystem under path '/' is (HEALTHY|CORRUPT)")


@dataclass(frozen=True)
class Block:
    file: str
    size: int
    copies: int
    """How many it should have."""
    holders: frozenset[str]


@dataclass
class Census:
    """Of the blocks that lack copies on the machines that stay."""

    missing_copies: int = 0
    missing_bytes: int = 0
    waiting: list[str] = field(default_factory=list)
    """Files that can get their copies."""
    unreadable: list[str] = field(default_factory=list)
    is_stranded: bool = False


def take_census(
    blocks: Iterable[Block], staying: Collection[str], leaving: Collection[str] | None = None
) -> Census:
    """Both are addresses of data nodes that serve. With `leaving`, only its blocks count."""
    census, serving = Census(), {*staying, *(leaving or ())}
    for block in blocks:
        if block.holders.isdisjoint(serving):
            _note(census.unreadable, block.file)
        elif leaving is None or block.holders.intersection(leaving):
            census.is_stranded |= not staying
            lack = min(block.copies, len(staying)) - len(block.holders.intersection(staying))
            if lack > 0:
                census.missing_copies += lack
                census.missing_bytes += lack * block.size
                _note(census.waiting, block.file)
    return census


def parse_fsck(lines: Iterable[str]) -> Iterator[Block]:
    """A report that breaks off is an error: what it leaves out would pass for safe."""
    file, copies, last = "", 1, ""
    for line in filter(str.strip, lines):
        last = line
        if block := _BLOCK.match(line):
            yield from _blocks(file, int(block[1]), copies, line)
        elif heading := _FILE.match(line):
            file, copies = heading[1], int(heading[2] or 1)
    if not _ENDING.match(last):
        fix = "Read `paictl service logs -n hadoop-name-node`, and run this again."
        raise PaiError(Problem("HDFS's check of its files broke off.", fix, detail=last[:500]))


def _blocks(file: str, size: int, copies: int, line: str) -> Iterator[Block]:
    # An erasure-coded block has parts, each of which is kept once.
    parts: dict[str, set[str]] = {}
    for part, address, state in _REPLICA.findall(line):
        if state not in _USELESS:
            parts.setdefault(part, set()).add(address)
    # HDFS copies no block that is being written, until its writer has moved on.
    is_open = "Expected_repl=" in line
    for holders in parts.values() or [set()]:
        if holders or size:
            yield Block(file, size, 1 if is_open else copies, frozenset(holders))


def _note(files: list[str], file: str) -> None:
    if files[-1:] != [file]:
        files.append(file)
