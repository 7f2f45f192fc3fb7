"""Changes that paictl makes to services-configuration.yaml, checked before any is written."""

import stat
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from pai_formats.documents import decode_text
from pai_formats.documents.text import read_bytes
from pai_formats.problems import PaiError, Problem
from pai_management.config import file_names
from pai_management.config.loading import find_files, load_configuration
from pai_management.config.model import Configuration
from pai_management.config.splicing import CannotSpliceError, Changes, splice, without_defaults
from pai_management.config.yaml_text import to_yaml
from pai_management.local_files import write_atomically


@dataclass(frozen=True)
class Edit:
    file: Path
    text: str | None
    """None if the file is as it should be."""
    outcome: Configuration

    def write(self) -> None:
        if self.text is not None:
            mode = stat.S_IMODE(self.file.stat().st_mode) if self.file.exists() else 0o600
            write_atomically(self.file.resolve(), self.text, mode)


def plan_edit(config: Configuration, changes: Changes) -> Edit:
    usual = config.folder / file_names.SERVICES
    file = find_files(config.folder).get(file_names.SERVICES, [usual])[0]
    content = read_bytes(file) if file.exists() else b""
    before = decode_text(content, str(file))
    try:
        after = splice(before, changes)
    except (CannotSpliceError, yaml.YAMLError):
        cause = "paictl cannot change this file safely, as happens where it has an `&anchor`."
        fix = "Set the keys shown by hand, and run `paictl service refresh`."
        raise PaiError(Problem(cause, fix, str(file), to_yaml(without_defaults(changes)))) from None
    try:
        outcome = load_configuration(config.folder, services_text=after)
    except PaiError as error:
        # Their lines are those of a file that nobody will see.
        where = f"{file.name} is left as it is"
        raise PaiError(*(replace(each, where=where) for each in error.problems)) from None
    line_end = "\r\n" if b"\r\n" in content else "\n"
    return Edit(file, None if after == before else after.replace("\n", line_end), outcome)
