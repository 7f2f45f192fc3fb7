"""Where the backups are kept. Each place raises PaiError, and never with a secret in it."""

from collections.abc import Iterable
from typing import Protocol

from pai_platform.backups.in_bucket import InBucket
from pai_platform.backups.on_machine import OnMachine
from pai_platform.backups.settings import Schedule


class Place(Protocol):
    address: str

    def put(self, name: str, chunks: Iterable[bytes]) -> None:
        """The name appears once the file is whole."""

    def sha256(self, name: str) -> bytes: ...

    def names(self) -> list[str]: ...

    def delete(self, name: str) -> None: ...


def place_of(schedule: Schedule) -> Place:
    if schedule.ssh:
        return OnMachine(schedule.ssh, f".{schedule.cluster_id}.partial")
    assert schedule.s3
    return InBucket(schedule.s3)
