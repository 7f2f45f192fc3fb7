"""On a shared login machine, everyone can connect to a forwarded port. Linux tells who did."""

import os
import socket
import sys
from pathlib import Path
from typing import Any


def is_another_users(peer: tuple[Any, ...], own: tuple[Any, ...]) -> bool:
    """Root is nobody else: it can read the login anyway, and it relays for WSL and containers."""
    if sys.platform != "linux":
        return False
    # An IPv6 socket may hold an IPv4 address. Its entry then ends just as an IPv4 one's does.
    local, remote = _as_the_kernel_shows(peer), _as_the_kernel_shows(own)
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if fields[1].endswith(local) and fields[2].endswith(remote):
                uid, is_closed = int(fields[7]), fields[9] == "0"
                return is_closed or uid not in (0, os.getuid())
    return False


def _as_the_kernel_shows(address: tuple[Any, ...]) -> str:
    host, port = address[:2]
    packed = socket.inet_pton(socket.AF_INET6 if ":" in host else socket.AF_INET, host)
    return "".join(f"{word:08X}" for word in memoryview(packed).cast("I")) + f":{port:04X}"
