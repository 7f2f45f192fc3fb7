"""One backup: streamed to its place, read back, and only then are older ones deleted."""

import hashlib
import subprocess
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime

from pai_formats.backups.model import Header, archive_name, cluster_of
from pai_formats.backups.streams import chunks_of
from pai_formats.backups.writing import NewArchive
from pai_formats.problems import PaiError, Problem
from pai_formats.sizes import readable
from pai_platform.backups.places import Place
from pai_platform.backups.settings import Schedule


def take_backup(schedule: Schedule, configuration: bytes, place: Place, now: datetime) -> str:
    """`configuration` is that part's tar stream. Returns a sentence for the admin."""
    header = Header(
        created_at=now.replace(microsecond=0),
        cluster_id=schedule.cluster_id,
        paictl_version=schedule.paictl_version,
        left_out=schedule.left_out,
    )
    name = archive_name(schedule.cluster_id, now, is_encrypted=bool(schedule.recipients))
    with closing(_output_of(schedule.command)) as collected:
        sent = _Watched(NewArchive(header, ([configuration], collected), schedule.recipients))
        try:
            place.put(name, sent)
        except Exception as error:
            # The place's library would pass the source's failure off as its own.
            raise sent.failure or error from None
    if place.sha256(name) != sent.digest.digest():
        place.delete(name)
        cause = "The archive reads back differently from how it was written."
        raise PaiError(Problem(cause, "Check the disks there.", place.address))
    for old in surplus(place.names(), name, schedule.keep):
        place.delete(old)
    return f"Wrote {name} ({readable(sent.size)}) to {place.address}."


def surplus(names: Iterable[str], newest: str, keep: int) -> list[str]:
    """This cluster's oldest. `newest` stays even if a wrong clock has dated others later."""
    others = (name for name in names if cluster_of(name) == cluster_of(newest) and name != newest)
    return sorted(others, reverse=True)[keep - 1 :]


class _Watched:
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = chunks
        self.size, self.digest = 0, hashlib.sha256()
        self.failure: Exception | None = None

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._chunks:
                self.size += len(chunk)
                self.digest.update(chunk)
                yield chunk
        except Exception as error:
            self.failure = error
            raise


def _output_of(command: Sequence[str]) -> Generator[bytes, None, None]:
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as process,
    ):
        assert process.stdout
        yield from chunks_of(process.stdout)
        if process.wait():
            errors.seek(0)
            *_, last = ("", *errors.read().decode(errors="replace").strip().splitlines())
            fix = "`paictl cluster backup` shows the whole failure."
            raise PaiError(Problem(f"The master's parts could not be read. {last[:300]}", fix))
