"""Bytes to text, however an editor or a shell saved them."""

import codecs
from pathlib import Path

from pai_formats.problems import PaiError, Problem

MAX_BYTES = 5_000_000

# UTF-32 comes first, since its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """The file's text, with no byte-order mark and with Unix line ends."""
    return decode_text(read_bytes(path, max_bytes), str(path))


def read_bytes(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except IsADirectoryError:
        raise PaiError(Problem("This is a folder.", "Name a file.", str(path))) from None
    except OSError as error:
        fix = "Check the path and its permissions."
        raise PaiError(Problem(f"{error.strerror}.", fix, str(path))) from None
    if len(content) > max_bytes:
        raise too_large(str(path), max_bytes)
    return content


def decode_text(content: bytes, source: str) -> str:
    encoding = encoding_of(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = tidy(content[: error.start].decode(encoding, "replace")).count("\n") + 1
        cause = f"This is not {encoding.upper()} text."
        raise PaiError(Problem(cause, "Save the file as UTF-8.", f"{source}:{line}")) from None
    return tidy(text)


def read_leniently(path: Path) -> str:
    """For another program's file, in which a stray byte is none of our business."""
    content = path.read_bytes()
    return tidy(content.decode(encoding_of(content), "replace"))


def tidy(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def too_large(source: str, max_bytes: int) -> PaiError:
    cause = f"The file is larger than the limit of {max_bytes / 1e6:.3g} MB."
    return PaiError(Problem(cause, "Check that it is the right file, or shorten it.", source))


def encoding_of(content: bytes) -> str:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows as a zero beside the first character.
    if len(content) >= 2 and content[:2].count(0) == 1:
        return "utf-16-le" if content[0] else "utf-16-be"
    return "utf-8"
