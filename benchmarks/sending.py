"""A worker's programs and image layers to 30 hosts, through a dev-box link of 200 Mbit/s.

The hosts' own links are not limited. Both sides are paictl's code, and check every digest.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Comparison, Figure, Growth, Target
from benchmarks.hosts import Hosts, running_hosts
from benchmarks.timing import Usage, middle, seconds_of

_HOSTS = 30


def measure(runs: int) -> Iterator[Figure]:
    with running_hosts(_HOSTS, megabits=200) as hosts:
        one, few, everyone = map(hosts.configuration, (1, _HOSTS // 10, _HOSTS))
        _, one_copy = _send(hosts, "send-each", one)
        usual, _ = _send(hosts, "relay", few)
        turns = [
            [_send(hosts, way, everyone) for way in ("relay", "send-each")] for _ in range(runs)
        ]
    ours, our_bytes = zip(*(turn[0] for turn in turns), strict=True)
    theirs = [turn[1][0] for turn in turns]
    work = f"Send the bundle to {_HOSTS} hosts"
    yield Comparison(work, seconds_of(ours), "A copy each", seconds_of(theirs), Target.faster(5))
    megabytes = [count / 1e6 for count in our_bytes]
    yield Comparison(
        "What the dev-box sent", megabytes, "One copy", [one_copy / 1e6], Target.at_most(3), "MB"
    )
    tenfold = middle(ours).cost(f"{_HOSTS} hosts")
    yield Growth("Send the bundle", usual.cost(f"{_HOSTS // 10} hosts"), tenfold)


def _send(hosts: Hosts, way: str, folder: Path) -> tuple[Usage, int]:
    hosts.erase_disks()
    before = hosts.bytes_sent_by_dev_box()
    usage = hosts.on_dev_box(sys.executable, "-m", "benchmarks.parts", way, folder)
    return usage, hosts.bytes_sent_by_dev_box() - before
