"""A folder of HDFS as the archive of a job's code."""

import gzip
import tarfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import PurePosixPath
from typing import BinaryIO, cast

from pai_formats.sizes import readable
from pai_platform.errors import InvalidParametersError, PayloadTooLargeError
from pai_platform.hdfs.account import Account, Status

MOST_BYTES = 200 * 2**20
MOST_ENTRIES = 2000


def pack_folder(account: Account, address: str, archive: BinaryIO) -> None:
    """The folder itself goes in, not only what it holds. The same files give the same bytes."""
    with account.at(address) as top:
        if not top.name:
            raise InvalidParametersError(f"{address} is all of HDFS. Name the code's own folder.")
        summary = account.web.call("GET", "GETCONTENTSUMMARY", top)["ContentSummary"]
        count = summary["fileCount"] + summary["directoryCount"]
        if summary["length"] > MOST_BYTES or count > MOST_ENTRIES:
            raise PayloadTooLargeError(
                f"{account.address(top)} has {readable(summary['length'])} in {count:,} files and "
                f"folders. The limits are {readable(MOST_BYTES)} and {MOST_ENTRIES:,}. "
                "Leave data out, or upload the code with `pai job submit --code DIR`."
            )
        itself = account.web.call("GET", "GETFILESTATUS", top)["FileStatus"]
        with (
            gzip.GzipFile("", "wb", compresslevel=3, fileobj=archive, mtime=0) as packed,
            tarfile.open(fileobj=packed, mode="w") as tar,
        ):
            for path, status in _walk(account, top, itself):
                member = tarfile.TarInfo(str(path.relative_to(top.parent)))
                # `hdfs dfs -put` drops execute bits, so YARN gave them to every file of a job.
                member.mode, member.mtime = 0o755, status["modificationTime"] // 1000
                if status["type"] == "DIRECTORY":
                    member.type = tarfile.DIRTYPE
                    tar.addfile(member)
                    continue
                member.size = status["length"]
                whole = {"length": member.size} if member.size else {}
                with closing(account.web.at_data_node("GET", "OPEN", path, whole)) as file:
                    tar.addfile(member, cast(BinaryIO, file))


def _walk(
    account: Account, top: PurePosixPath, itself: Status
) -> Iterator[tuple[PurePosixPath, Status]]:
    pending = [(top, itself)]
    while pending:
        path, status = pending.pop()
        yield path, status
        if status["type"] == "DIRECTORY":
            pending += [(path / child["pathSuffix"], child) for child in account.listing(path)]
