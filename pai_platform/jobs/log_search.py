"""Finding text in the whole of a task's output, in constant memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pai_platform.jobs.logs import LogAddress, read_log
from pai_platform.store import Database
from pai_platform.store.artifacts import ArtifactStore

BLOCK_BYTES = 2**21
CONTEXT_BYTES = 120
"""Of a long line, on each side of what was found."""


@dataclass(frozen=True)
class Match:
    offset: int
    """Of the text that was found."""
    line: int
    """From 1."""
    text: str


def search_log(
    database: Database, artifacts: ArtifactStore, address: LogAddress, text: str, start: int = 0
) -> Iterator[Match]:
    """The first match in each line, from byte `start` on. ASCII letters match in either case."""
    wanted, position, line, matched_line = text.encode().lower(), 0, 1, 0
    # Each block is read with its surroundings, so that no match falls between two.
    margin = len(wanted) + CONTEXT_BYTES
    while True:
        before = min(margin, position)
        chunk = read_log(
            database, artifacts, address, position - before, before + BLOCK_BYTES + margin
        )
        address = replace(address, attempt=chunk.attempt, retry=chunk.retry)
        block, counted, end = chunk.content, before, before + BLOCK_BYTES
        folded = block.lower()
        found = folded.find(wanted, max(before, start - chunk.offset))
        while 0 <= found < end:
            line, counted = line + block.count(b"\n", counted, found), found
            if line != matched_line:
                matched_line = line
                yield Match(chunk.offset + found, line, _around(block, found, found + len(wanted)))
            line_end = block.find(b"\n", found)
            found = folded.find(wanted, line_end + 1) if line_end >= 0 else -1
        line += block.count(b"\n", counted, end)
        position += BLOCK_BYTES
        if position >= chunk.size:
            return


def _around(block: bytes, start: int, end: int) -> str:
    before = block[max(0, start - CONTEXT_BYTES) : start].rpartition(b"\n")[2].rpartition(b"\r")[2]
    after = block[end : end + CONTEXT_BYTES].partition(b"\n")[0].partition(b"\r")[0]
    return (before + block[start:end] + after).decode(errors="replace")
