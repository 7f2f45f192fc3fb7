"""Two links, each of which gives out what the other took in a while ago. For kernels without netem.

python delay_line.py NAME NAME SECONDS
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

_TUNSETIFF = 0x400454CA
_TAP_WITHOUT_HEADER = 0x1002


def main(one: str, other: str, seconds: float) -> None:
    ends = [_make_link(one), _make_link(other)]
    far_end = dict(zip(ends, reversed(ends), strict=True))
    on_the_way: deque[tuple[float, int, bytes]] = deque()
    while True:
        wait = max(on_the_way[0][0] - time.monotonic(), 0) if on_the_way else None
        for end in select.select(ends, [], [], wait)[0]:
            on_the_way.append((time.monotonic() + seconds, far_end[end], os.read(end, 1 << 16)))
        while on_the_way and on_the_way[0][0] <= time.monotonic():
            _, end, frame = on_the_way.popleft()
            with suppress(OSError):  # That link is not up yet.
                os.write(end, frame)


def _make_link(name: str) -> int:
    link = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(link, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _TAP_WITHOUT_HEADER))
    return link


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], float(sys.argv[3]))
