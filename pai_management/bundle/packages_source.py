"""Kubernetes from conda-forge and Debian, with its images assembled here."""

import re
from collections.abc import Callable
from functools import partial

from pai_management.bundle.conda import pin_conda_package
from pai_management.bundle.debian_index import DebianIndex
from pai_management.bundle.debian_layers import add_packages, base_system
from pai_management.bundle.kubernetes_versions import (
    CONTROL_PLANE,
    KubernetesParts,
    Tags,
    official_tags,
)
from pai_management.bundle.lock_file import Package
from pai_management.bundle.model import HostFile, Image
from pai_management.bundle.oci import BUNDLED_REPOSITORY, assemble_image
from pai_management.bundle.programs import (
    CNI_PLUGINS,
    CONTAINERD_PROGRAMS,
    host_programs,
    program_layer,
)
from pai_management.bundle.workshop import Workshop, in_parallel
from pai_management.machine_paths import BIN, CNI_BIN

_CNI_PLUGINS_VERSION = "1.3.0"
_COREDNS_VERSION = "1.8.4"
# Debian 13's runc needs a newer glibc than Ubuntu 22.04 and RHEL 9 have.
_RUNC_RELEASE = "bookworm"


def kubernetes_from_packages(
    workshop: Workshop, debian: DebianIndex, version: str
) -> KubernetesParts:
    conda = partial(pin_conda_package, workshop)
    node, server, cni, coredns, runc = in_parallel(
        [
            partial(conda, "kubernetes-node", version),
            partial(conda, "kubernetes-server", version),
            partial(conda, "cni-plugins", _CNI_PLUGINS_VERSION),
            partial(conda, "coredns", _COREDNS_VERSION),
            partial(DebianIndex(workshop, _RUNC_RELEASE, only="runc").pin, "runc"),
        ]
    )
    containerd, etcd, init = map(debian.pin, ("containerd", "etcd-server", "catatonit"))
    # kubeadm chooses etcd's flags by the tag, so the tags tell the true versions.
    tags = Tags(official_tags(version).pause, f"{_release(etcd)}-0", f"v{coredns.version}")

    programs = [
        (node, ("kubeadm", "kubelet"), BIN),
        (containerd, CONTAINERD_PROGRAMS, BIN),
        (runc, ("runc",), BIN),
        (cni, CNI_PLUGINS, CNI_BIN),
    ]
    fetches = [partial(host_programs, workshop, *program) for program in programs]
    files = in_parallel([partial(kubectl_from_packages, workshop, version), *fetches])

    image = partial(_program_image, workshop, debian)
    builders: dict[str, Callable[[], Image]] = {
        **{name: partial(image, server, name, f"v{version}") for name in CONTROL_PLANE},
        "kube-proxy": partial(image, node, "kube-proxy", f"v{version}", "iptables"),
        "etcd": partial(image, etcd, "etcd", tags.etcd),
        "coredns": partial(image, coredns, "coredns", tags.coredns),
        "pause": partial(_pause_image, workshop, init, tags.pause),
    }
    return KubernetesParts(
        image_repository=BUNDLED_REPOSITORY,
        tags=tags,
        containerd_version=_release(containerd),
        files=[file for group in files for file in group],
        images=dict(zip(builders, in_parallel(builders.values()), strict=True)),
    )


def kubectl_from_packages(workshop: Workshop, version: str) -> list[HostFile]:
    client = pin_conda_package(workshop, "kubernetes-client", version)
    return host_programs(workshop, client, ("kubectl",), BIN)


def _program_image(
    workshop: Workshop, debian: DebianIndex, package: Package, name: str, tag: str, *needs: str
) -> Image:
    program = program_layer(workshop, package, name)
    system = add_packages(workshop, debian, base_system(workshop, debian), name, needs)
    settings = {"Entrypoint": [f"/usr/local/bin/{name}"]}
    return assemble_image(workshop, name, [*system.layers, program], settings, tag)


def _pause_image(workshop: Workshop, catatonit: Package, tag: str) -> Image:
    """catatonit is a static init whose -P does what pause does: sleep, and reap orphans."""
    layer = program_layer(workshop, catatonit, "catatonit")
    settings = {"Entrypoint": ["/usr/local/bin/catatonit", "-P"], "User": "65535:65535"}
    return assemble_image(workshop, "pause", [layer], settings, tag)


def _release(package: Package) -> str:
    """`1.7.24` from Debian's `1.7.24~ds1-6`."""
    return re.sub(r"^\d+:|[~+-].*", "", package.version)
