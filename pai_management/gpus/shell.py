"""This package's scripts."""

import shlex
from importlib import resources


def script(name: str, /, *arguments: str) -> str:
    """The named file, with these as its arguments."""
    text = resources.files(__package__).joinpath("scripts", name).read_text(encoding="utf-8")
    return f"set -- {shlex.join(arguments)}\n{text}"
