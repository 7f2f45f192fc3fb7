"""The Kubernetes releases that paictl can bundle, and the image tags that go with each."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.model import HostFile, Image
from pai_management.config.model import BundleSource

CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")


@dataclass(frozen=True)
class Tags:
    pause: str
    """kubeadm has no setting for this one: the image must have the tag that it expects."""
    etcd: str
    coredns: str


@dataclass(frozen=True)
class KubernetesParts:
    """What a source contributes to a bundle."""

    image_repository: str
    tags: Tags
    containerd_version: str
    files: list[HostFile]
    images: dict[str, Image]


_TAGS = {
    "1.32": Tags("3.10", "3.5.24-0", "v1.11.3"),
    "1.33": Tags("3.10", "3.5.24-0", "v1.12.0"),
    "1.34": Tags("3.10.1", "3.6.5-0", "v1.12.1"),
    "1.35": Tags("3.10.1", "3.6.6-0", "v1.13.1"),
    "1.36": Tags("3.10.2", "3.6.8-0", "v1.14.2"),
}


_DEFAULT_MINOR = "1.34"
_LAST_PATCHES: dict[BundleSource, tuple[str, ...]] = {
    "packages": ("1.33.4", "1.34.3"),
    "upstream": ("1.32.11", "1.33.11", "1.34.11", "1.35.8", "1.36.4"),
}


def choose_version(wanted: str | None, source: BundleSource, locked: Iterable[str]) -> str:
    """A full version. A cluster keeps the one it has until the admin names another."""
    kept = [version for version in locked if satisfies(version, wanted)]
    version = kept[0] if kept else newest_patch(wanted or _DEFAULT_MINOR, source)
    if not is_installable(version):
        raise PaiError(
            Problem(
                f"paictl cannot install Kubernetes {version} from the source `{source}`.",
                f"Set kubernetes-version to one of {', '.join(_LAST_PATCHES[source])}, "
                "or leave it out.",
                "kubernetes-configuration.yaml",
            )
        )
    return version


def parse_version(text: str) -> str:
    if not (found := re.fullmatch(r"[vV]?(1(\.(0|[1-9][0-9]{0,2})){1,2})", text.strip())):
        cause = f"{text[:40]!r} is not a Kubernetes version."
        raise PaiError(Problem(cause, "Write it like `1.34` or `1.34.3`."))
    return found[1]


def known_versions(source: BundleSource) -> tuple[str, ...]:
    return _LAST_PATCHES[source]


def newest_patch(wanted: str, source: BundleSource) -> str:
    """`wanted` itself, if it names a patch or no known version."""
    return next((known for known in _LAST_PATCHES[source] if satisfies(known, wanted)), wanted)


def is_installable(version: str) -> bool:
    return bool(re.fullmatch(r"\d+\.\d+\.\d+", version)) and _minor(version) in _TAGS


def numbers(version: str) -> tuple[int, ...]:
    """For comparing. conda-forge's programs and other vendors' add a suffix, which is left out."""
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def satisfies(version: str, wanted: str | None) -> bool:
    return wanted in (None, version, _minor(version))


def official_tags(version: str) -> Tags:
    return _TAGS[_minor(version)]


def _minor(version: str) -> str:
    return version.rpartition(".")[0]
