"""`paictl up`'s folder. Its files follow the quick-start file until the admin edits them."""

import hashlib
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.cluster.generate import read_machines
from pai_management.config import QuickStart, Secrets, file_names, load_configuration
from pai_management.config.generating import configuration_texts
from pai_management.config.loading import find_files
from pai_management.config.secrets import keep_secrets
from pai_management.local_files import read_note, write_atomically, write_note
from pai_management.progress import Progress

_RECORD = ".generated.json"
_FORMAT = 1


@dataclass(frozen=True)
class _Record:
    source: str = ""
    """A digest of the quick-start file. Empty until every file has been written."""
    hadoop: bool | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    """A digest of each file as it was generated."""


@dataclass(frozen=True)
class Generation:
    folder: Path
    texts: Mapping[str, tuple[str, int]] = field(repr=False)
    """Of the files to write, with their modes."""
    recovered: Secrets | None
    record: _Record

    def write(self) -> None:
        self._write_into(self.folder)

    @contextmanager
    def rehearsed(self) -> Iterator[Path]:
        """A temporary folder that is what this one would be."""
        with tempfile.TemporaryDirectory(prefix="paictl-") as name:
            for entry in self.folder.absolute().glob("*"):
                (Path(name) / entry.name).symlink_to(entry)
            self._write_into(Path(name))
            yield Path(name)

    def _write_into(self, folder: Path) -> None:
        if not _read_record(folder):
            _write_record(folder, _Record())
        for name, (text, mode) in self.texts.items():
            write_atomically(folder / name, text, mode)
        keep_secrets(folder, self.recovered)
        _write_record(folder, self.record)


def plan_generation(
    quick_start: QuickStart, source: Path, folder: Path, progress: Progress, hadoop: bool | None
) -> Generation | None:
    """None if the folder needs nothing of the quick-start file."""
    existing = find_files(folder) if folder.is_dir() else {}
    before = _read_record(folder)
    has_machines = not existing.keys().isdisjoint(file_names.MACHINE_LISTS)
    if before is None and has_machines:
        _require_same_cluster(quick_start, source, folder)
        progress.note(f"{folder} has a configuration already. That is used, and not {source}.")
        return None
    before = before or _Record()
    if has_machines and before.source == _digest(source.read_bytes()):
        if hadoop in (None, before.hadoop):
            return None
    elif has_machines and "kubeconfig" in existing:
        _require_same_cluster(quick_start, source, folder)

    seen, recovered = read_machines(quick_start, progress)
    # Another machine must not switch Hadoop on or off.
    wanted = before.hadoop if hadoop is None else hadoop
    generated = configuration_texts(quick_start, seen, progress, wanted)
    if wanted is None:
        progress.note(generated.hadoop_note)
    texts: dict[str, tuple[str, int]] = {}
    digests = dict(before.files) if has_machines else {}
    for name, (text, mode) in generated.files.items():
        was, new = digests.get(name), _digest(text.encode())
        now = _digest(existing[name][0].read_bytes()) if name in existing else None
        if now in (was, new):
            digests[name] = new
            texts |= {name: (text, mode)} if now != new else {}
        elif new != was:
            cause = f"You have edited this file, so the changes to {source} do not reach it."
            progress.warn(Problem(cause, "Make them here too.", str(folder / name)))
    record = _Record(_digest(source.read_bytes()), generated.with_hadoop, digests)
    return Generation(folder, texts, recovered, record)


def _require_same_cluster(quick_start: QuickStart, source: Path, folder: Path) -> None:
    masters = load_configuration(folder).masters
    names = {name for m in masters for name in (m.login.host.lower(), m.address, m.hostname)}
    if names.isdisjoint(login.host.lower() for login in quick_start.logins):
        cause = f"This is another cluster's folder: {source} does not list its master."
        raise PaiError(Problem(cause, "Name another folder with -o.", str(folder)))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_record(folder: Path) -> _Record | None:
    """With no record, every file counts as edited, which is safe."""
    return read_note(
        folder / _RECORD,
        _FORMAT,
        lambda stored: _Record(stored["source"], stored["hadoop"], dict(stored["files"])),
    )


def _write_record(folder: Path, record: _Record) -> None:
    write_note(folder / _RECORD, _FORMAT, **asdict(record))
