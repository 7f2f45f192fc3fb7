"""Debian's package lists: fetched, checked against the signed release, and searched."""

import lzma
import re
import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.debian_release import fetch_package_list
from pai_management.bundle.lock_file import Origin, Package
from pai_management.bundle.workshop import Workshop

_ARCHIVES: dict[Origin, str] = {"debian": "", "debian-security": "-security"}
_FIELDS = re.compile(
    rb"^(?:Package|Version|Provides|Depends|Pre-Depends|Filename|Size|SHA256): .*", re.MULTILINE
)


class DebianIndex:
    """One release with its security updates. Nothing is fetched until a package is looked up."""

    def __init__(self, workshop: Workshop, codename: str, only: str | None = None) -> None:
        self.codename = codename
        self._only = only
        self._workshop = workshop
        self._loading = threading.Lock()
        self._catalogue: _Catalogue | None = None

    def pin(self, name: str) -> Package:
        """One package, without what it depends on."""
        return self._workshop.pin(name, self.codename, lambda: [self._find(name)])[0]

    def closure(self, wanted: Sequence[str], present: Collection[str]) -> list[Package]:
        """The wanted packages and all that they depend on, except those already `present`."""
        catalogue = self._load_catalogue()
        chosen: dict[str, Package] = {}
        needs = [[name] for name in wanted]
        for alternatives in needs:
            candidates = [real for name in alternatives for real in catalogue.providers(name)]
            if any(name in chosen or name in present for name in (*alternatives, *candidates)):
                continue
            if not candidates:
                raise self._unknown(alternatives[0])
            origin, fields = catalogue.entry(candidates[0])
            chosen[candidates[0]] = _package(origin, fields)
            for relation in ("Pre-Depends", "Depends"):
                needs.extend(_relations(fields.get(relation, "")))
        return [chosen[name] for name in sorted(chosen)]

    def _find(self, name: str) -> Package:
        catalogue = self._load_catalogue()
        if name not in catalogue.entries:
            raise self._unknown(name)
        return _package(*catalogue.entry(name))

    def _load_catalogue(self) -> "_Catalogue":
        with self._loading:
            if self._catalogue is None:
                with self._workshop.progress.step(
                    f"Read the package lists of Debian {self.codename}"
                ):
                    catalogue = _Catalogue()
                    for origin, suffix in _ARCHIVES.items():
                        path = fetch_package_list(self._workshop, origin, self.codename + suffix)
                        catalogue.read(origin, path, self._only)
                self._catalogue = catalogue
            return self._catalogue

    def _unknown(self, name: str) -> PaiError:
        cause = f"Debian {self.codename} has no package {name} for {self._workshop.architecture}."
        return PaiError(Problem(cause, "Check its name with `apt-cache search`, in that release."))


def is_newer(version: str, other: str) -> bool:
    """By Debian's rules: epoch, then upstream version, then revision."""
    for mine, theirs in zip(_version_parts(version), _version_parts(other), strict=True):
        for left, right in zip_longest(_runs(mine), _runs(theirs), fillvalue=([0], 0)):
            if left != right:
                return left > right
    return False


@dataclass
class _Catalogue:
    entries: dict[str, tuple[Origin, bytes]] = field(default_factory=dict)
    """Unparsed, since there are some 70,000 and a build needs a few hundred."""
    virtual: dict[str, list[str]] = field(default_factory=dict)

    def read(self, origin: Origin, path: Path, only: str | None) -> None:
        for paragraph in _paragraphs(path):
            name = paragraph[: paragraph.find(b"\n")].decode().removeprefix("Package: ")
            if only not in (None, name):
                continue
            text = b"\n".join(_FIELDS.findall(paragraph))
            if name in self.entries and not is_newer(
                _fields(text)["Version"], self.entry(name)[1]["Version"]
            ):
                continue
            self.entries[name] = origin, text
            # Rust libraries make up most of the provided names, and no image wants one.
            if b"\nProvides: " in text and not name.startswith("librust-"):
                for [provided] in _relations(_fields(text)["Provides"]):
                    self.virtual.setdefault(provided, []).append(name)

    def entry(self, name: str) -> tuple[Origin, dict[str, str]]:
        origin, text = self.entries[name]
        return origin, _fields(text)

    def providers(self, name: str) -> list[str]:
        return [name] * (name in self.entries) + self.virtual.get(name, [])


def _paragraphs(path: Path) -> Iterator[bytes]:
    rest = b""
    with lzma.open(path) as file:
        while chunk := file.read(1 << 18):
            *whole, rest = (rest + chunk).split(b"\n\n")
            yield from whole
    if rest.strip():
        yield rest


def _fields(text: bytes) -> dict[str, str]:
    return dict(line.split(": ", 1) for line in text.decode().splitlines())


def _relations(text: str) -> list[list[str]]:
    """`a (>= 1), b:any | c` gives `[[a], [b, c]]`. Within one release, versions always agree."""
    return [re.findall(r"(?:^|\|)\s*([\w.+-]+)", part) for part in text.split(",") if part.strip()]


def _package(origin: Origin, fields: dict[str, str]) -> Package:
    return Package(
        name=fields["Package"],
        version=fields["Version"],
        origin=origin,
        path=fields["Filename"],
        sha256=fields["SHA256"],
        size=int(fields["Size"]),
    )


def _version_parts(version: str) -> tuple[str, str, str]:
    epoch, rest = version.split(":", 1) if ":" in version else ("0", version)
    upstream, revision = rest.rsplit("-", 1) if "-" in rest else (rest, "0")
    return epoch, upstream, revision


def _runs(text: str) -> Iterator[tuple[list[int], int]]:
    """A tilde sorts before the end of the text, which sorts before letters, then the rest."""
    for letters, digits in re.findall(r"(\D*)(\d*)", text):
        order = [-1 if c == "~" else ord(c) if c.isalpha() else ord(c) + 256 for c in letters]
        yield [*order, 0], int(digits or 0)
