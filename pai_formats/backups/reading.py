"""Reading an archive, of which nothing is believed until it has been checked."""

import json
import tarfile
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path

import zstandard

from pai_formats.backups import encryption
from pai_formats.backups.model import (
    FIRST_MEMBER,
    FORMAT,
    LAST_MEMBER,
    PARTS,
    Contents,
    Header,
    Member,
    Tally,
)
from pai_formats.backups.streams import chunks_of, untar
from pai_formats.problems import PaiError, Problem

SNAPSHOT = "etcd/snapshot.db"
MEMBERSHIP = "machine/membership.json"
PEERS = "machine/peers"
# What a master cannot make anew. The other certificates come from these.
KEYS = (
    *(
        f"pki/{name}.{end}"
        for name in ("ca", "front-proxy-ca", "etcd/ca")
        for end in ("crt", "key")
    ),
    "pki/sa.key",
    "pki/sa.pub",
)

_NEEDED = frozenset({SNAPSHOT, MEMBERSHIP, PEERS, *(f"kubernetes/{key}" for key in KEYS)})
_MAX_NOTE_BYTES = 4 * 2**20
# So little can unpack to 64 MiB at most.
_COMPRESSED_BYTES_AT_ONCE = 2048
_DAMAGE = (ValueError, tarfile.TarError, zstandard.ZstdError)


class Rules:
    """What every archive keeps to, whoever writes or reads it. A breach raises ValueError."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._lacking = set(_NEEDED)

    def check(self, member: Member) -> None:
        info = member.info
        if {"", ".", ".."} & set(info.name.split("/")) or "\0" in info.name:
            raise ValueError(f"the path {info.name!r} is not safe")
        if info.type not in (tarfile.REGTYPE, tarfile.DIRTYPE) or info.mode & ~0o777:
            raise ValueError(f"{info.name!r} is not a plain file or folder")
        if member.part not in PARTS or (info.name == member.part and info.isfile()):
            raise ValueError(f"{info.name!r} is no part of a backup")
        if member.part not in self._parts:
            self._parts.append(member.part)
        elif member.part != self._parts[-1]:
            raise ValueError(f"{info.name!r} is out of place")
        if info.size:
            self._lacking.discard(info.name)

    def check_whole(self) -> None:
        if self._lacking:
            raise ValueError(f"{min(self._lacking)} is missing")


class Archive:
    header: Header
    contents: Contents
    """Both are there once `members` has been read to its end."""

    def __init__(self, path: Path, keys: Sequence[encryption.SecretKey] = ()) -> None:
        self.path, self._keys = path, keys
        if not path.is_file():
            cause = "This is not a file." if path.exists() else "There is no such file."
            raise self._refusal(cause, "Name an archive that `paictl cluster backup` wrote.")
        if not looks_like_archive(path):
            raise self._not_a_backup()
        self.is_encrypted = _start_of(path) == encryption.MAGIC
        if self.is_encrypted and not keys:
            raise self._refusal("It is encrypted.", "Name its secret key's file with --key.")

    def verify(self) -> None:
        deque(self.members(), maxlen=0)

    def members(self) -> Generator[Member, None, None]:
        """Each is safe to unpack. That they are intact is known only once this ends."""
        try:
            with self.path.open("rb") as file:
                chunks = chunks_of(file)
                plain = encryption.decrypted(chunks, self._keys) if self.is_encrypted else chunks
                yield from self._checked(untar(_decompressed(plain)))
        except encryption.WrongKeyError:
            fix = "Give the secret key of a public key that it was encrypted to."
            raise self._refusal("It was not encrypted to this key.", fix) from None
        except _DAMAGE as error:
            raise self._damage(error) from None

    def _checked(self, members: Iterator[Member]) -> Iterator[Member]:
        first = next(members, None)
        if not first or first.info.name != FIRST_MEMBER:
            raise self._not_a_backup()
        header, tally, rules = read_note(first), Tally(), Rules()
        self.header = self._parse_header(header)
        for member in members:
            if member.info.name == LAST_MEMBER:
                break
            rules.check(member)
            counted = tally.counting(member)
            yield Member(member.info, self._explained(counted.content))
            deque(counted.content, maxlen=0)
        else:
            raise ValueError("it is cut short")
        self.contents = Contents.model_validate_json(read_note(member))
        if next(members, None) or self.contents != tally.contents(header):
            raise ValueError("its contents do not match their checksums")
        rules.check_whole()

    def _parse_header(self, text: bytes) -> Header:
        stored = json.loads(text)
        version = stored.get("format") if isinstance(stored, dict) else None
        if isinstance(version, int) and version > FORMAT:
            cause = f"It has format {version}, and this paictl reads up to {FORMAT}."
            raise self._refusal(cause, "Upgrade paictl on this computer.")
        return Header.model_validate(stored)

    def _explained(self, content: Iterator[bytes]) -> Iterator[bytes]:
        try:
            # Not `yield from`, which would close the content if the caller leaves it half read.
            while chunk := next(content, b""):
                yield chunk
        except _DAMAGE as error:
            raise self._damage(error) from None

    def _damage(self, error: Exception) -> PaiError:
        cause = f"The archive is damaged: {str(error).splitlines()[0].removesuffix('.')}."
        return self._refusal(cause, "Copy it again from where it was kept, or take an older one.")

    def _not_a_backup(self) -> PaiError:
        fix = "Name an archive that `paictl cluster backup` wrote."
        return self._refusal("This is not a backup of a cluster.", fix)

    def _refusal(self, cause: str, fix: str) -> PaiError:
        return PaiError(Problem(cause, fix, str(self.path)))


def looks_like_archive(path: Path) -> bool:
    return path.is_file() and _start_of(path).startswith((encryption.MAGIC, zstandard.FRAME_HEADER))


def read_note(member: Member) -> bytes:
    if member.info.size > _MAX_NOTE_BYTES:
        raise ValueError(f"{member.info.name} is too large")
    return b"".join(member.content)


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(encryption.MAGIC))


def _decompressed(chunks: Iterable[bytes]) -> Iterator[bytes]:
    decompressor = zstandard.ZstdDecompressor().decompressobj()
    for chunk in chunks:
        for start in range(0, len(chunk), _COMPRESSED_BYTES_AT_ONCE):
            yield decompressor.decompress(chunk[start : start + _COMPRESSED_BYTES_AT_ONCE])
    if not decompressor.eof:
        raise ValueError("it is cut short")
    if decompressor.unused_data:
        raise ValueError("something follows its end")
