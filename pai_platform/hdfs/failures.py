"""What Hadoop's exceptions mean to the person who asked."""

import json
from dataclasses import dataclass

from pai_platform.errors import (
    ApiError,
    ConflictFileError,
    ForbiddenUserError,
    InvalidParametersError,
    NoFileError,
    QuotaExceededError,
    UnavailableError,
)

ASK_AN_ADMIN = "Ask an admin to look at `paictl service status -n hdfs`."
DISKS_ARE_FULL = "the disks of HDFS are full. Remove some files, or tell an admin."
NONE_FOUND = "Failed to find datanode"
_SAFE_MODE = "cannot be used: the name node of HDFS is in safe mode"
_LEAVE = "An admin ends that with `hdfs dfsadmin -safemode leave`."
_IN_THE_WAY = (ConflictFileError, "has a file where a folder should be.")
_NO_ROOM = (QuotaExceededError, f"does not fit: {DISKS_ARE_FULL}")
_NO_DATA_NODE = (UnavailableError, f"needs a data node of HDFS, and none answers. {ASK_AN_ADMIN}")

# By the exception's name and words of its message. The first that fits counts.
_MEANINGS: dict[tuple[str, str], tuple[type[ApiError], str]] = {
    ("FileNotFoundException", "Path is not a file"): (ConflictFileError, "is a folder."),
    ("FileNotFoundException", ""): (NoFileError, "does not exist."),
    ("AccessControlException", "is not a directory"): _IN_THE_WAY,
    ("AccessControlException", ""): (ForbiddenUserError, "is closed to you. {said}"),
    ("ParentNotDirectoryException", ""): _IN_THE_WAY,
    ("FileAlreadyExistsException", ""): _IN_THE_WAY,
    ("PathIsNotEmptyDirectoryException", ""): (ConflictFileError, "is a folder that is not empty."),
    ("PathComponentTooLongException", ""): (InvalidParametersError, "has too long a name."),
    ("QuotaExceededException", ""): (QuotaExceededError, "does not fit in its quota. {said}"),
    ("", "must both be directories"): (ConflictFileError, "is a folder."),
    ("", "Resources are low on NN"): (
        ConflictFileError,
        f"{_SAFE_MODE}, because the master's disk is full. Once there is room: {_LEAVE}",
    ),
    ("", "It was turned on manually"): (ConflictFileError, f"{_SAFE_MODE}. {_LEAVE}"),
    ("", "safe mode"): (
        UnavailableError,
        f"{_SAFE_MODE} until its data nodes have reported. If that lasts: {ASK_AN_ADMIN}",
    ),
    ("", "startup mode"): (UnavailableError, "cannot be used yet: HDFS is starting."),
    ("", "There are 0 datanode(s) running"): _NO_DATA_NODE,
    ("", "and 0 node(s) are excluded"): _NO_ROOM,
    ("", DISKS_ARE_FULL): _NO_ROOM,
    ("", "minReplication nodes"): (
        ConflictFileError,
        f"was taken by no data node: they are down, or their disks are full. {ASK_AN_ADMIN}",
    ),
    ("", NONE_FOUND): _NO_DATA_NODE,
    ("", "nodes contain this block"): _NO_DATA_NODE,
    ("BlockMissingException", ""): _NO_DATA_NODE,
    ("IllegalArgumentException", ""): (InvalidParametersError, "is refused by HDFS. {said}"),
    ("InvalidPathException", ""): (InvalidParametersError, "is refused by HDFS. {said}"),
}


class HdfsOffError(UnavailableError):
    def __init__(self, uri: str) -> None:
        super().__init__(
            f"HDFS is not running: nothing answers for {uri}. "
            "An admin starts it with `paictl service start -n hdfs`."
        )


@dataclass
class HadoopError(Exception):
    """An answer of WebHDFS that is no success."""

    status: int
    body: bytes

    def reworded(self, message: str) -> "HadoopError":
        remote = {"exception": "IOException", "message": message}
        return HadoopError(self.status, json.dumps({"RemoteException": remote}).encode())

    def explained(self, what: str) -> ApiError:
        try:
            remote = json.loads(self.body)["RemoteException"]
            name, message = str(remote["exception"]), str(remote["message"])
        except (ValueError, LookupError, TypeError):
            name, message = "", f"It answers {self.status}."
        said = message.partition("\n")[0][:500]
        for (kind, words), (error, meaning) in _MEANINGS.items():
            if name.endswith(kind) and words in message:
                return error(f"{what} {meaning.format(said=said)}")
        return ConflictFileError(f"HDFS failed on {what}: {said} {ASK_AN_ADMIN}")
