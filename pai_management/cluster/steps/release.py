"""Which paictl has last worked on the machine, so that an older one keeps off."""

import shlex
from collections.abc import Iterator

from pai_management.cluster.changes import Change, Run, record
from pai_management.cluster.target import Host
from pai_management.release import own_release

RELEASE_NOTE = "paictl"


def record_release(host: Host) -> Iterator[Change]:
    if host.facts.applied.get(RELEASE_NOTE) != own_release():
        yield Run(
            f"note that paictl {own_release()} manages it",
            record(RELEASE_NOTE, shlex.quote(own_release())),
            fix="Make room on its disk, and run this again.",
        )
