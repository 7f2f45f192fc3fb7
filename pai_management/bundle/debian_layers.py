"""Layers of Debian packages. No package's scripts are run: what they would do is done here."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

from pai_management.bundle.debian_index import DebianIndex
from pai_management.bundle.lock_file import Package
from pai_management.bundle.model import Blob
from pai_management.bundle.oci import Layer, make_layer
from pai_management.bundle.unpack import Entry, entries_of, file_entry
from pai_management.bundle.workshop import Workshop

DEBIAN_RELEASE = "trixie"
PYTHON = "python3.13"
"""That release's Python: the name of its package, its program and its folders."""

_BASE_PACKAGES = (
    *("base-files", "ca-certificates", "libc-bin", "ncurses-base", "netbase"),
    *("bash", "coreutils", "dash", "diffutils", "findutils", "grep", "gzip", "hostname"),
    *("mawk", "sed", "tar"),
)
_ONLY_FOR_INSTALLING = {
    "adduser",
    "debconf",
    "dpkg",
    "init-system-helpers",
    "sysvinit-utils",
    "ucf",
}
# Copyright files stay: the packages' licences ask for that.
_TRIMMED = re.compile(
    r"usr/share/(doc/(?![^/]+(/copyright)?$)|(bash-completion|info|lintian|locale|man)/)"
)
_UNMERGED = re.compile(r"(s?bin|lib(64)?)/")
_IPTABLES_COMMANDS = [f"ip{v}tables{verb}" for v in ("", "6") for verb in ("", "-restore", "-save")]


@dataclass(frozen=True)
class System:
    """A root file system: its layers, and the Debian packages in them."""

    layers: tuple[Layer, ...] = ()
    packages: frozenset[str] = frozenset()


@dataclass(frozen=True)
class _Addition:
    path: str
    text: str = ""
    mode: int = 0o644
    target: str = ""

    def entry(self) -> Entry:
        if self.target:
            return Entry(self.path, "symlink", 0o777, target=self.target)
        return file_entry(self.path, self.text.encode(), self.mode)


def base_system(workshop: Workshop, index: DebianIndex) -> System:
    """A shell, the usual tools and CA certificates: the first layer of nearly every image."""
    return add_packages(workshop, index, System(), "base", _BASE_PACKAGES)


def add_packages(
    workshop: Workshop,
    index: DebianIndex,
    below: System,
    name: str,
    wanted: Sequence[str],
    without: Sequence[str] = (),
) -> System:
    """`without` holds packages to leave out and, starting with a slash, paths to leave out."""
    left_out = {*_ONLY_FOR_INSTALLING, *without} - set(wanted)
    if below.packages.issuperset(wanted):
        return below
    packages = workshop.pin(
        f"{name} layer",
        (index.codename, sorted(wanted), sorted(left_out), sorted(below.packages)),
        lambda: index.closure(wanted, below.packages | left_out),
    )
    additions = [addition for package in packages for addition in _additions(package.name)]
    dropped = tuple(sorted(f"{item.strip('/')}/" for item in without if item.startswith("/")))

    def entries() -> Iterator[Entry]:
        archives = workshop.fetch(f"Debian packages for {name}", packages)
        return _entries(list(zip(packages, archives, strict=True)), additions, dropped)

    inputs = ("debian", [package.sha256 for package in packages], additions, dropped)
    layer = make_layer(workshop, f"Pack the Debian packages for {name}", inputs, entries)
    return System((*below.layers, layer), below.packages | {package.name for package in packages})


def account_files(users: Mapping[str, int]) -> dict[str, str]:
    """/etc/passwd and /etc/group. Each user has a group of the same name and number."""
    passwd = "root:x:0:0::/root:/bin/bash\nnobody:x:65534:65534::/tmp:/bin/bash\n"
    group = "root:x:0:\nnogroup:x:65534:\n"
    for name, number in users.items():
        passwd += f"{name}:x:{number}:{number}::/tmp:/bin/bash\n"
        group += f"{name}:x:{number}:\n"
    return {"etc/passwd": passwd, "etc/group": group}


def _entries(
    archives: Sequence[tuple[Package, Blob]], additions: list[_Addition], dropped: tuple[str, ...]
) -> Iterator[Entry]:
    certificates = []
    for package, archive in archives:
        for entry in entries_of(package.path, archive.path):
            if _TRIMMED.match(entry.path) or f"{entry.path}/".startswith(dropped):
                continue
            if entry.content and entry.path.startswith("usr/share/ca-certificates/"):
                certificates.append(entry.content.read().rstrip() + b"\n")
            elif entry.kind != "symlink" or "/" in entry.path:
                yield _under_usr(entry)
            else:
                yield entry  # One of the links, such as /bin, that merge the two trees.
    if certificates:
        yield file_entry("etc/ssl/certs/ca-certificates.crt", b"".join(certificates))
    yield from (addition.entry() for addition in additions)


def _under_usr(entry: Entry) -> Entry:
    """A folder named /bin in an upper layer would hide the link to /usr/bin below it."""
    if entry.kind == "hardlink" and _UNMERGED.match(entry.target):
        entry = replace(entry, target=f"usr/{entry.target}")
    return replace(entry, path=f"usr/{entry.path}") if _UNMERGED.match(f"{entry.path}/") else entry


def _additions(package: str) -> list[_Addition]:
    match package:
        case "base-files":
            return [
                *(_Addition(path, text) for path, text in account_files({}).items()),
                _Addition("etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
                _Addition("var/run", target="/run"),
            ]
        case "mawk":
            return [_Addition("usr/bin/awk", target="mawk")]
        case "python3-minimal":
            return [_Addition("usr/bin/python", target="python3")]
        case "iptables":
            chooser = files(__package__).joinpath("choose-iptables.sh").read_text()
            return [
                _Addition("usr/sbin/choose-iptables", chooser, 0o755),
                *(_Addition(f"usr/sbin/{c}", target="choose-iptables") for c in _IPTABLES_COMMANDS),
            ]
    return []
