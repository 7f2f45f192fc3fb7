"""OpenSSH's client configuration, with the `Include` lines that paramiko passes over."""

import glob
import io
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from paramiko import ConfigParseError, SSHConfig

from pai_formats.documents.text import read_leniently
from pai_formats.problems import PaiError, Problem

SYSTEM_CONFIG = Path("/etc/ssh/ssh_config")

_SETTING = re.compile(r"(\w+)(?:\s*=\s*|\s+)(.+)")
_COMMENT = re.compile(r"\s#")
_NUMERIC_SETTINGS = {"port", "connecttimeout"}
_MAX_NESTING = 16


def read_ssh_config() -> SSHConfig:
    """The user's file, then the system's. The first value found for a setting wins."""
    config = SSHConfig()
    # paramiko would fill in ProxyCommand's %p and %r before it knows a Login's own port and user.
    config.TOKENS_BY_CONFIG_KEY = {**SSHConfig.TOKENS_BY_CONFIG_KEY, "proxycommand": []}
    for path in (Path.home() / ".ssh" / "config", SYSTEM_CONFIG):
        try:
            config.parse(io.StringIO("\n".join(_flatten(path, path.parent, "", depth=0))))
        except (ConfigParseError, ValueError) as error:
            raise _unusable(str(path), str(error)) from error
    return config


def _flatten(path: Path, folder: Path, outer_condition: str, depth: int) -> Iterator[str]:
    """A file's lines, includes spelled out. Its blocks apply only where the including one does."""
    condition = outer_condition
    for where, keyword, value in _settings(path):
        if keyword == "host":
            condition = f"{outer_condition} originalhost {','.join(value.split())}"
            yield f"Match {condition}" if outer_condition else f"Host {value}"
        elif keyword == "match":
            criteria = [word for word in shlex.split(value) if word != "all"]
            condition = f"{outer_condition} {shlex.join(criteria)}".strip()
            yield f"Match {condition or 'all'}"
        elif keyword == "include":
            if depth == _MAX_NESTING:
                raise _unusable(where, "Include leads in a circle")
            for included in _matching_files(value, folder):
                yield from _flatten(included, folder, condition, depth + 1)
                yield f"Match {condition or 'all'}"
        else:
            yield f"{keyword} {value}"


def _settings(path: Path) -> Iterator[tuple[str, str, str]]:
    try:
        text = read_leniently(path)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return
    except OSError as error:
        raise _unusable(str(path), str(error.strerror)) from error
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        if not line or line.startswith("#"):
            continue
        where = f"{path}:{number}"
        if not (setting := _SETTING.fullmatch(line)):
            raise _unusable(where, "expected a keyword and a value")
        keyword, value = setting[1].lower(), setting[2]
        if keyword != "proxycommand":
            value = _without_comment(value)
        if (keyword, value) == ("connecttimeout", "none"):
            value = "0"
        if keyword in _NUMERIC_SETTINGS and not value.strip('"').isdecimal():
            raise _unusable(where, f"{setting[1]} must be a number")
        yield where, keyword, value


def _without_comment(value: str) -> str:
    comment = _COMMENT.search(value, value.rfind('"') + 1)
    return value[: comment.start()].rstrip() if comment else value


def _matching_files(patterns: str, folder: Path) -> Iterator[Path]:
    for pattern in shlex.split(patterns):
        # Path.glob takes no absolute pattern.
        found = glob.glob(str(Path(pattern).expanduser()), root_dir=folder)  # noqa: PTH207
        yield from (folder / name for name in sorted(found))


def _unusable(where: str, reason: str) -> PaiError:
    cause = f"Cannot use this SSH configuration: {reason}."
    return PaiError(Problem(cause, "Correct the file; `ssh -G HOST` checks it.", where))
