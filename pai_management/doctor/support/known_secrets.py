"""The secrets of a cluster that paictl can know by their values."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import astuple, fields, is_dataclass
from urllib.parse import unquote, urlsplit

from pai_formats.problems import PaiError
from pai_management.config import Configuration, Secrets
from pai_management.config.secrets import read_secrets_file


def known_secrets(config: Configuration, in_cluster: Secrets | None) -> set[str]:
    """Those derived from these are long and hexadecimal, and go as such."""
    found = {*_private_values(config), *(astuple(in_cluster) if in_cluster else ())}
    with suppress(PaiError):  # A damaged file may be why the bundle is wanted.
        found.update(read_secrets_file(config.folder).model_dump(exclude={"version"}).values())
    return set(filter(None, found))


def _private_values(value: object, is_private: bool = False) -> Iterator[str]:
    """The configuration's model marks each secret by keeping it out of its repr."""
    if is_dataclass(value):
        for field in fields(value):
            yield from _private_values(getattr(value, field.name), not field.repr)
    elif isinstance(value, Mapping):
        for key, each in value.items():
            is_secret = any(word in str(key).lower() for word in ("secret", "password", "_key"))
            yield from _private_values(each, is_private and is_secret)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _private_values(each, is_private)
    elif isinstance(value, str):
        if is_private:
            yield value
        with suppress(ValueError):
            if password := urlsplit(value).password:
                yield unquote(password)
