"""A bundle: every program and image that the machines need, addressed by content."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pai_formats.problems import Problem
from pai_management.config.model import BundleSource

ARCHITECTURES = ("amd64", "arm64")


@dataclass(frozen=True)
class Blob:
    digest: str
    """`sha256:` and 64 hexadecimal digits."""
    size: int
    path: Path
    """Where it lies in the cache."""

    @property
    def sha256(self) -> str:
        return self.digest.removeprefix("sha256:")


@dataclass(frozen=True)
class HostFile:
    destination: str
    mode: int
    blob: Blob


@dataclass(frozen=True)
class Image:
    reference: str
    """The full name that containerd knows, with its tag."""
    manifest: Blob
    config: Blob
    layers: tuple[Blob, ...]
    aliases: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (self.reference, *self.aliases)

    @property
    def blobs(self) -> tuple[Blob, ...]:
        return (self.manifest, self.config, *self.layers)


@dataclass(frozen=True)
class Bundle:
    architecture: str
    source: BundleSource
    kubernetes_version: str
    """Without a leading v."""
    image_repository: str
    """kubeadm's `imageRepository`."""
    etcd_tag: str
    coredns_tag: str
    containerd_version: str
    files: Sequence[HostFile]
    images: Mapping[str, Image]
    omissions: Sequence[Problem] = ()
    """Why it lacks something that was asked for on behalf of GPU machines."""
    master_files: Sequence[HostFile] = ()
    """What masters get besides `files`."""

    @property
    def blobs(self) -> list[Blob]:
        """Each one once."""
        blobs = [file.blob for file in (*self.files, *self.master_files)]
        blobs += [blob for image in self.images.values() for blob in image.blobs]
        return list(dict.fromkeys(blobs))


def host_architecture() -> str:
    machine = platform.machine().lower()
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)
