"""age: anybody with the public key can write an archive, and only the secret key opens it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyrage

from pai_formats.backups.streams import through
from pai_formats.documents import read_text
from pai_formats.problems import PaiError, Problem

MAGIC = b"age-encryption.org/"
KEYGEN = "`paictl cluster backup keygen -o FILE`"

_SECRET_PREFIX = "AGE-SECRET-KEY-"
_MAX_KEY_FILE_BYTES = 2**20

SecretKey = Any


def new_key() -> tuple[str, str]:
    """The text of a key file, as age-keygen writes it, and its public key."""
    secret = pyrage.x25519.Identity.generate()
    return f"# public key: {secret.to_public()}\n{secret}\n", str(secret.to_public())


def check_public_key(text: str) -> str:
    """Raises ValueError with a cause and a fix. Neither quotes the text, which may be a secret."""
    if text.upper().startswith(_SECRET_PREFIX):
        raise ValueError("this is a secret key.", "Give its public key, which begins with `age1`.")
    try:
        _recipient(text)
    except pyrage.RecipientError:
        fix = f"Give one that begins with `age1`, `ssh-ed25519` or `ssh-rsa`. {KEYGEN} makes one."
        raise ValueError("this is no public key.", fix) from None
    return text


def read_secret_keys(file: Path) -> list[SecretKey]:
    """From age's key file, or an SSH private key."""
    text = read_text(file, _MAX_KEY_FILE_BYTES)
    lines = [line.strip() for line in text.splitlines()]
    try:
        if own := [line for line in map(str.upper, lines) if line.startswith(_SECRET_PREFIX)]:
            return [pyrage.x25519.Identity.from_str(line) for line in own]
        return [pyrage.ssh.Identity.from_buffer(("\n".join(lines).strip() + "\n").encode())]
    except pyrage.IdentityError:
        cause = "This is no secret key, or it has a passphrase."
        fix = f"Give the file that {KEYGEN} wrote, or an SSH private key with no passphrase."
        raise PaiError(Problem(cause, fix, str(file))) from None


def encrypted(chunks: Iterable[bytes], public_keys: Sequence[str]) -> Iterator[bytes]:
    recipients = [_recipient(key) for key in public_keys]
    return through(lambda source, sink: pyrage.encrypt_io(source, sink, recipients), chunks)


def decrypted(chunks: Iterable[bytes], keys: Sequence[SecretKey]) -> Iterator[bytes]:
    """Raises WrongKeyError, or ValueError if the bytes are not those that were written."""
    try:
        yield from through(lambda source, sink: pyrage.decrypt_io(source, sink, list(keys)), chunks)
    except pyrage.DecryptError as error:
        is_for_others = "no matching keys" in str(error).lower()
        raise (WrongKeyError if is_for_others else ValueError)(str(error)) from None
    except OSError as error:
        if error.errno:
            raise
        raise ValueError(str(error)) from None


class WrongKeyError(Exception):
    pass


def _recipient(text: str) -> object:
    kind = pyrage.ssh if text.startswith("ssh-") else pyrage.x25519
    return kind.Recipient.from_str(text)
