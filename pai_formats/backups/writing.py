"""From the machines' tar streams to an archive's bytes."""

import posixpath
import tarfile
from collections.abc import Iterable, Iterator, Sequence

import zstandard

from pai_formats.backups.encryption import encrypted
from pai_formats.backups.model import FIRST_MEMBER, LAST_MEMBER, Contents, Header, Member, Tally
from pai_formats.backups.reading import Rules
from pai_formats.backups.streams import file_member, tar, untar
from pai_formats.problems import PaiError, Problem


class NewArchive:
    """Iterate over it once. If a source fails, that raises, and what came so far is worthless."""

    contents: Contents
    """Once the last chunk has been taken."""

    def __init__(
        self, header: Header, sources: Iterable[Iterable[bytes]], public_keys: Sequence[str] = ()
    ) -> None:
        self.header = header
        self._sources, self._public_keys = sources, public_keys

    def __iter__(self) -> Iterator[bytes]:
        chunks = _compressed(tar(self._members()))
        return encrypted(chunks, self._public_keys) if self._public_keys else chunks

    def _members(self) -> Iterator[Member]:
        header, tally, rules = self.header.model_dump_json(indent=2).encode(), Tally(), Rules()
        yield file_member(FIRST_MEMBER, header)
        try:
            for source in self._sources:
                for member in untar(source):
                    member.info.name = posixpath.normpath(member.info.name)
                    member.info.mode &= 0o777
                    rules.check(member)
                    yield tally.counting(member)
            rules.check_whole()
        except (ValueError, tarfile.TarError) as error:
            cause = f"The backup could not be restored, so it was given up: {error}."
            raise PaiError(Problem(cause, "Mend that on the master, and try again.")) from None
        self.contents = tally.contents(header)
        yield file_member(LAST_MEMBER, self.contents.model_dump_json(indent=2).encode())


def _compressed(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zstandard.ZstdCompressor(write_checksum=True).compressobj()
    yield from filter(None, map(compressor.compress, chunks))
    yield compressor.flush()
