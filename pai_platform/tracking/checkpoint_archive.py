"""A checkpoint as one tar archive, made while it is sent and never held whole."""

import hashlib
import tarfile
from collections.abc import Iterator, Sequence

from pai_formats.checkpoints import SavedFile
from pai_platform.errors import NoCheckpointError
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.tracking.checkpoints import Checkpoint, read_part

_END = bytes(2 * tarfile.BLOCKSIZE)


class CheckpointArchive:
    """Its size is known ahead, so whoever gets less knows that the download broke."""

    def __init__(self, checkpoint: Checkpoint, files: Sequence[SavedFile]) -> None:
        self._checkpoint = checkpoint
        self.folder = f"trial-{checkpoint.trial_id}-step-{checkpoint.step}"
        self._members = [(self._header(file), file) for file in files]
        self.size = len(_END) + sum(
            len(header) + file.size + len(_padding(file)) for header, file in self._members
        )

    def blocks(self, artifacts: ArtifactStore) -> Iterator[bytes]:
        uuid = self._checkpoint.uuid
        for header, file in self._members:
            yield header
            for sha256 in file.parts:
                part = read_part(artifacts, uuid, sha256)
                if hashlib.sha256(part).hexdigest() != sha256:
                    raise NoCheckpointError(f"Part {sha256} of checkpoint {uuid} is damaged.")
                yield part
            yield _padding(file)
        yield _END

    def _header(self, file: SavedFile) -> bytes:
        member = tarfile.TarInfo(f"{self.folder}/{file.path}")
        member.size, member.mtime = file.size, int(self._checkpoint.saved_at.timestamp())
        return member.tobuf()


def _padding(file: SavedFile) -> bytes:
    return bytes(-file.size % tarfile.BLOCKSIZE)
