"""Which of SeaweedFS's volumes must go where, so that the machines that stay hold them all."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

PORT = 4335

# What the storage service leaves free on each disk.
_RESERVE = 2 * 2**30


@dataclass(frozen=True)
class Volume:
    size: int
    copies: int
    """How many it should have."""


@dataclass(frozen=True)
class Server:
    address: str
    room: int
    volumes: Mapping[int, Volume]

    @classmethod
    def from_status(cls, address: str, status: Mapping[str, Any]) -> "Server":
        return cls(
            address,
            room=sum(max(disk["free"] - _RESERVE, 0) for disk in status["DiskStatuses"] or ()),
            volumes={
                each["Id"]: Volume(each["Size"], 1 + sum(each["ReplicaPlacement"].values()))
                for each in status["Volumes"] or ()
            },
        )


@dataclass(frozen=True)
class Transfer:
    volume: int
    size: int
    source: str
    target: str
    is_move: bool

    @property
    def command(self) -> str:
        """A move also carries over what is written meanwhile."""
        ends = f"-source {self.source}:{PORT} -target {self.target}:{PORT}"
        return f"volume.{'move' if self.is_move else 'copy'} {ends} -volumeId {self.volume}"


def plan_transfers(staying: Sequence[Server], leaving: Sequence[Server]) -> Iterator[Transfer]:
    """Each missing copy goes to the machine with the most room that has none."""
    room = {server.address: server.room for server in staying}
    volumes = {number: v for server in (*leaving, *staying) for number, v in server.volumes.items()}
    for number, volume in sorted(volumes.items(), key=lambda pair: (-pair[1].size, pair[0])):
        holders = [server.address for server in staying if number in server.volumes]
        givers = [server.address for server in leaving if number in server.volumes]
        while len(holders) < min(volume.copies, len(staying)):
            target = max((a for a in room if a not in holders), key=room.__getitem__)
            is_move = bool(givers)
            yield Transfer(number, volume.size, (givers or holders)[-1], target, is_move)
            givers, holders = givers[:-1], [*holders, target]
            room[target] -= volume.size
