"""The Kubernetes releases that paictl can bundle, and the image tags that go with each."""

import re
from dataclasses import dataclass

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.model import HostFile, Image
from pai_management.config.model import BundleSource

DEFAULT_VERSIONS: dict[BundleSource, str] = {"packages": "1.34.3", "upstream": "1.34.11"}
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


def official_tags(version: str) -> Tags:
    parts = re.fullmatch(r"(\d+\.\d+)\.\d+", version)
    if not parts or parts[1] not in _TAGS:
        raise PaiError(
            Problem(
                f"paictl cannot install Kubernetes {version}.",
                f"Give a full version of {min(_TAGS)} to {max(_TAGS)}, such as "
                f"{DEFAULT_VERSIONS['packages']}, or leave the version out.",
                "kubernetes-configuration.yaml",
            )
        )
    return _TAGS[parts[1]]
