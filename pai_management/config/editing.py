"""Changes that paictl makes to a configuration's files, checked before any is written."""

import stat
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from pai_formats.documents import decode_text
from pai_formats.documents.parsing import unfenced
from pai_formats.documents.text import read_bytes
from pai_formats.problems import PaiError, Problem
from pai_management.config import file_names
from pai_management.config.composing import compose
from pai_management.config.loading import find_files, load_configuration
from pai_management.config.model import Configuration
from pai_management.config.splicing import CannotSpliceError, Changes, splice, without_defaults
from pai_management.config.yaml_text import to_yaml
from pai_management.local_files import write_atomically

Rewrite = Callable[[str], str]


@dataclass(frozen=True)
class Edit:
    texts: Mapping[Path, str]
    """Of the files that are not yet as they should be, in the order of writing."""
    outcome: Configuration

    def write(self, *, has_secret: bool = False) -> None:
        for file, text in self.texts.items():
            mode = stat.S_IMODE(file.stat().st_mode) if file.exists() else 0o600
            write_atomically(file.resolve(), text, mode & 0o700 if has_secret else mode)


def plan_edit(config: Configuration, changes: Changes) -> Edit:
    """Of services-configuration.yaml."""
    fix = "Set the keys shown by hand, and run `paictl service refresh`."
    rewrites = {file_names.SERVICES: lambda text: splice(text, changes)}
    return plan_rewrites(config, rewrites, fix, to_yaml(without_defaults(changes)))


def plan_rewrites(
    config: Configuration, rewrites: Mapping[str, Rewrite], by_hand: str, shown: str = ""
) -> Edit:
    """`rewrites` are by a file's usual name. `by_hand` is the advice if one cannot be made."""
    texts, changed = {}, {}
    for name, rewrite in rewrites.items():
        file = file_called(name, config)
        content = read_bytes(file) if file.exists() else b""
        before = unfenced(decode_text(content, str(file)))
        try:
            texts[name] = rewrite(before)
            compose(texts[name])  # An alias may have lost its anchor.
        except (CannotSpliceError, yaml.YAMLError):
            cause = "paictl cannot change this file safely, as happens where it has an `&anchor`."
            raise PaiError(Problem(cause, by_hand, str(file), shown)) from None
        if texts[name] != before:
            changed[file] = texts[name].replace("\n", "\r\n" if b"\r\n" in content else "\n")
    try:
        return Edit(changed, load_configuration(config.folder, texts=texts))
    except PaiError as error:
        # Their lines are those of a file that nobody will see.
        where = f"{file_called(list(rewrites)[-1], config).name} is left as it is"
        raise PaiError(*(replace(each, where=where) for each in error.problems)) from None


def file_called(name: str, config: Configuration) -> Path:
    return find_files(config.folder).get(name, [config.folder / name])[0]
