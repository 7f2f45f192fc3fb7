"""What passes between `pai` and a command in a task, one WebSocket message at a time.

The first byte names the stream. The numbers are those of Kubernetes' own exec protocol.
"""

import json
from typing import NamedTuple

STDIN, STDOUT, STDERR, ENDING, RESIZE = b"\0", b"\1", b"\2", b"\3", b"\4"
END_OF_INPUT = b"\xff" + STDIN
BLOCK_BYTES = 2**16


class Size(NamedTuple):
    columns: int
    rows: int


def resize(size: Size) -> bytes:
    return RESIZE + json.dumps({"Width": size.columns, "Height": size.rows}).encode()


def ending(**outcome: object) -> bytes:
    """The last frame: an `exitCode`, or an error's `code` and `message`."""
    return ENDING + json.dumps(outcome).encode()
