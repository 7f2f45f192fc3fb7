"""What users and paths are called in HDFS."""

import posixpath
import re
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from pai_platform.errors import InvalidParametersError
from pai_platform.settings import Hdfs

HOMES, OUTPUTS = PurePosixPath("/user"), PurePosixPath("/Output")
_LONGEST_PATH = 4095
_FORBIDDEN = re.compile(r"[:\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def hadoop_name(username: str) -> str:
    """Hadoop drops `@` and what follows, which would make several users one."""
    return username.replace("@", "~")


def is_on_hdfs(address: str) -> bool:
    return address[:6].lower() == "hdfs:/"


def is_on_this_hdfs(address: str, hdfs: Hdfs) -> bool:
    own = urlsplit(hdfs.uri)
    return is_on_hdfs(address) and _split(address)[0] in ("", "~", own.netloc, own.hostname)


def path_of(address: str, hdfs: Hdfs, home: PurePosixPath) -> PurePosixPath:
    """For `hdfs:///PATH`, `hdfs://MASTER:9000/PATH` and `hdfs://~/PATH`."""
    server, path = _split(address)
    if not is_on_this_hdfs(address, hdfs):
        raise InvalidParametersError(
            f"{address[:200]} names the server {server[:100]}, and this cluster's HDFS is "
            f"{hdfs.uri}. Write hdfs:///PATH, or hdfs://~/PATH for one in your own folder."
        )
    return absolute(f"{home}/{path}" if server == "~" or not (server or path) else path)


def absolute(path: str) -> PurePosixPath:
    if _FORBIDDEN.search(path) or len(path) > _LONGEST_PATH:
        raise InvalidParametersError(
            f"{path[:200]!r} cannot be a path in HDFS. One has up to {_LONGEST_PATH} characters, "
            "with no colon and no control character."
        )
    return PurePosixPath(posixpath.normpath("/" + path.lstrip("/")))


def _split(address: str) -> tuple[str, str]:
    """Not as a URL: `?`, `#` and `%` are letters like any other."""
    rest = address[len("hdfs:") :]
    if not rest.startswith("//"):
        return "", rest
    server, slash, path = rest[2:].partition("/")
    return server, slash + path
