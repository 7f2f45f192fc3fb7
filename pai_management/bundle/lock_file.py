"""The lock file: which version of every package a configuration's bundle is made of."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pai_formats.documents import read_text
from pai_formats.problems import PaiError, Problem
from pai_management.bundle.store import Store, key_of
from pai_management.local_files import write_atomically

LOCK_FILE_NAME = "bundle-lock.json"

Origin = Literal[
    "debian",
    "debian-security",
    "conda-forge",
    "pypi",
    "maven",
    "npm",
    "nvidia",
    "releases",
    "registry",
]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]

_FORMAT = 1
_MAX_BYTES = 5_000_000


class Package(BaseModel):
    """One thing to download. It names no mirror, so a lock file serves on any network."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(pattern=r"^\w[\w.+-]*$")
    version: str = Field(pattern=r"^\w[\w.+:~!-]*$")
    origin: Origin
    path: str = Field(pattern=r"^\w[\w.+:~!%/-]*$")
    """Below the origin's address."""
    sha256: Sha256
    size: int | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Choice(BaseModel):
    request: str
    """A digest of what was asked for. When that changes, the packages are chosen again."""
    packages: list[Package] = Field(min_length=1)


class LockedBundle(BaseModel):
    kubernetes: str
    parts: dict[str, Choice] = {}


class _LockFile(BaseModel):
    format: int = _FORMAT
    bundles: dict[str, LockedBundle] = {}
    """By `source/architecture`."""


class Lock:
    """Answers each request as the lock file does, else as this cache last did, else afresh."""

    def __init__(self, store: Store, kubernetes: str, earlier: LockedBundle | None, renew: bool):
        self.bundle = LockedBundle(kubernetes=kubernetes)
        self._store = store
        self._earlier = earlier.parts if earlier else {}
        self._renew = renew

    def pin(
        self, part: str, request: object, choose: Callable[[], Sequence[Package]]
    ) -> list[Package]:
        key = key_of((part, request))
        with self._store.exclusive(key):
            choice = self.bundle.parts.get(part) or self._known_choice(part, key)
            if choice is None:
                choice = Choice(request=key, packages=list(choose()))
                self._store.write_note(key, choice.model_dump_json())
            self.bundle.parts[part] = choice
        return choice.packages

    def with_unasked_parts(self) -> LockedBundle:
        """A build that leaves an optional image out must not unlock that image's packages."""
        return self.bundle.model_copy(update={"parts": self._earlier | self.bundle.parts})

    def _known_choice(self, part: str, key: str) -> Choice | None:
        if self._renew:
            return None
        if (locked := self._earlier.get(part)) and locked.request == key:
            return locked
        try:
            return Choice.model_validate_json(self._store.read_note(key))
        except ValidationError:
            return None


def read_lock_file(folder: Path) -> dict[str, LockedBundle]:
    path = folder / LOCK_FILE_NAME
    if not path.exists():
        return {}
    fix = "Restore the file, or delete it to have paictl choose the packages again."
    try:
        data = json.loads(read_text(path, _MAX_BYTES))
        if isinstance(data, dict) and data.get("format") != _FORMAT:
            cause = f"This paictl reads lock files of format {_FORMAT}, not {data.get('format')}."
            raise PaiError(Problem(cause, f"Use the paictl that wrote it. {fix}", str(path)))
        return _LockFile.model_validate(data).bundles
    except json.JSONDecodeError as error:
        problem = Problem(f"This is not JSON: {error.msg}.", fix, f"{path}:{error.lineno}")
    except RecursionError:
        problem = Problem("This is nested too deeply to be a lock file.", fix, str(path))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "The file"
        problem = Problem(f"{place}: {first['msg']}.", fix, str(path))
    raise PaiError(problem)


def update_lock_file(folder: Path, name: str, bundle: LockedBundle, store: Store) -> None:
    """Sets one bundle and keeps the others. An unchanged file is not touched."""
    with store.exclusive("lock-file"):
        bundles = read_lock_file(folder)
        if bundles.get(name) != bundle:
            data = _LockFile(bundles=bundles | {name: bundle}).model_dump(exclude_none=True)
            text = json.dumps(data, indent=1, sort_keys=True)
            write_atomically(folder / LOCK_FILE_NAME, text + "\n", 0o644)
