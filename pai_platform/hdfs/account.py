"""One user's standing in HDFS: their name, their folders, and errors in their words."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

from pai_platform.errors import ForbiddenUserError, NoFileError
from pai_platform.hdfs.failures import HadoopError
from pai_platform.hdfs.names import HOMES, OUTPUTS, hadoop_name, path_of
from pai_platform.hdfs.webhdfs import WebHdfs
from pai_platform.settings import Hdfs

Status = dict[str, Any]
"""WebHDFS's FileStatus."""


class Account:
    def __init__(self, hdfs: Hdfs, username: str) -> None:
        name = hadoop_name(username)
        if name == hdfs.superuser:
            raise ForbiddenUserError(
                f"{name} is the superuser's name in HDFS, so this account cannot use HDFS. "
                "Ask an admin for one with another name."
            )
        self.hdfs, self.web = hdfs, WebHdfs(hdfs, name)
        self.home, self.outputs = HOMES / name, OUTPUTS / name

    def address(self, path: PurePosixPath) -> str:
        return f"{self.hdfs.uri}{path}"

    @contextmanager
    def at(self, address: str, *, to_change: bool = False) -> Iterator[PurePosixPath]:
        """Gives the path, and explains whatever goes wrong with it."""
        path = path_of(address, self.hdfs, self.home)
        try:
            if to_change or path.is_relative_to(self.home):
                self.provide_folders()
            yield path
        except HadoopError as error:
            raise error.explained(self.address(path)) from None

    def status(self, path: PurePosixPath) -> Status | None:
        try:
            found: Status = self.web.call("GET", "GETFILESTATUS", path)["FileStatus"]
        except HadoopError as error:
            if isinstance(error.explained(""), NoFileError):
                return None
            raise
        return found

    def listing(self, path: PurePosixPath) -> list[Status]:
        return list(self.web.call("GET", "LISTSTATUS", path)["FileStatuses"]["FileStatus"])

    def provide_folders(self) -> None:
        """The home changes hands last, so a try that is cut short is made again."""
        if (home := self.status(self.home)) and home["owner"] != self.hdfs.superuser:
            return
        superuser = WebHdfs(self.hdfs, self.hdfs.superuser)
        for folder in (self.outputs, self.home):
            superuser.call("PUT", "MKDIRS", folder.parent, {"permission": 755})
            superuser.call("PUT", "MKDIRS", folder, {"permission": 700})
            superuser.call("PUT", "SETOWNER", folder, {"owner": self.web.user})
