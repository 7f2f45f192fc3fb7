"""What the file system's error numbers mean to the person who asked."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pai_platform.errors import (
    ApiError,
    ConflictFileError,
    ForbiddenUserError,
    InvalidParametersError,
    NoFileError,
    QuotaExceededError,
    UnavailableError,
)
from pai_platform.settings import Settings
from pai_platform.storage.layout import TOP
from pai_platform.storage.privilege import as_root

_ASK_AN_ADMIN = "Ask an admin to look at `paictl service status -n storage`."
_MEANINGS: dict[int | None, tuple[type[ApiError], str]] = {
    errno.ENOENT: (NoFileError, "does not exist."),
    errno.ENOTDIR: (ConflictFileError, "has a file where a folder should be."),
    errno.EISDIR: (ConflictFileError, "is a folder."),
    errno.ENOTEMPTY: (ConflictFileError, "is a folder that is not empty."),
    errno.ELOOP: (ForbiddenUserError, "is a link or lies behind one. Name what it points to."),
    errno.ENAMETOOLONG: (InvalidParametersError, "has too long a name."),
    errno.EDQUOT: (QuotaExceededError, "cannot be written: the quota is full. Remove some files."),
    errno.ENOSPC: (QuotaExceededError, "cannot be written: the storage is full. Tell an admin."),
}


@contextmanager
def reaching(settings: Settings, what: object) -> Iterator[Path]:
    """Gives the top folder and root's rights in it, and explains whatever goes wrong."""
    top = settings.storage.mount / TOP
    with as_root():
        try:
            top.stat()
        except FileNotFoundError:
            fix = "An admin starts it with `paictl service start -n storage`."
            raise UnavailableError(f"The storage service is not running. {fix}") from None
        except OSError as error:
            cause = f"The shared files cannot be reached on the master: {error.strerror}."
            raise UnavailableError(f"{cause} {_ASK_AN_ADMIN}") from None
        try:
            yield top
        except OSError as error:
            raise explained(error, what) from None
        except RecursionError:
            fix = "Remove them with `rm -r` in a job."
            raise ConflictFileError(f"{what} has folders nested too deeply. {fix}") from None


def explained(error: OSError, what: object) -> ApiError:
    if error.errno in _MEANINGS:
        kind, meaning = _MEANINGS[error.errno]
        return kind(f"{what} {meaning}")
    cause = f"The storage failed on {what}: {error.strerror}. One of its machines may be down."
    return UnavailableError(f"{cause} {_ASK_AN_ADMIN}")
