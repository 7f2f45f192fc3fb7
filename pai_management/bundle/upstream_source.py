"""Kubernetes as its makers publish it: release binaries and registry images, or their mirrors."""

import posixpath
import re
from collections.abc import Callable
from functools import partial

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.kubernetes_versions import CONTROL_PLANE, KubernetesParts, official_tags
from pai_management.bundle.lock_file import Package
from pai_management.bundle.model import HostFile, Image
from pai_management.bundle.programs import (
    CNI_PLUGINS,
    CONTAINERD_PROGRAMS,
    bare_program,
    host_programs,
)
from pai_management.bundle.registry import KUBERNETES_REGISTRY, pull_image, repository_prefix
from pai_management.bundle.workshop import Workshop, in_parallel
from pai_management.machine_paths import BIN, CNI_BIN

_CONTAINERD_VERSION = "2.3.4"
_RUNC_VERSION = "1.4.3"
_CNI_PLUGINS_VERSION = "1.9.1"
_FLANNEL_TAGS = {"flannel": "v0.28.9", "flannel-cni-plugin": "v1.9.1-flannel3"}

GRAFANA, GRAFANA_TAG = "grafana", "12.1.1"


def kubernetes_from_upstream(workshop: Workshop, version: str) -> KubernetesParts:
    tags = official_tags(version)
    repository = repository_prefix(workshop, KUBERNETES_REGISTRY)
    pull = partial(pull_image, workshop, KUBERNETES_REGISTRY)
    pulls: dict[str, Callable[[], Image]] = {
        **{name: partial(pull, name, f"v{version}") for name in (*CONTROL_PLANE, "kube-proxy")},
        "etcd": partial(pull, "etcd", tags.etcd),
        "pause": partial(pull, "pause", tags.pause),
        # kubeadm drops the folder from this name in any repository but the official one.
        "coredns": partial(pull, "coredns/coredns", tags.coredns)
        if repository == KUBERNETES_REGISTRY
        else partial(pull, "coredns", tags.coredns, "coredns/coredns"),
    }
    fetches = [
        *(
            partial(_kubernetes_program, workshop, f"kube{n}", version)
            for n in ("adm", "let", "ctl")
        ),
        *(partial(fetch, workshop) for fetch in (_containerd, _runc, _cni_plugins)),
    ]
    return KubernetesParts(
        image_repository=repository,
        tags=tags,
        containerd_version=_CONTAINERD_VERSION,
        files=[file for group in in_parallel(fetches) for file in group],
        images=dict(zip(pulls, in_parallel(pulls.values()), strict=True)),
    )


def flannel_images(workshop: Workshop) -> dict[str, Image]:
    pulls = (
        partial(pull_image, workshop, "ghcr.io", f"flannel-io/{name}", tag)
        for name, tag in _FLANNEL_TAGS.items()
    )
    return dict(zip(_FLANNEL_TAGS, in_parallel(pulls), strict=True))


def grafana_image(workshop: Workshop) -> dict[str, Image]:
    """Neither Debian nor conda-forge has it, so the other source goes without."""
    image = pull_image(workshop, "registry-1.docker.io", "grafana/grafana", GRAFANA_TAG)
    return {GRAFANA: image}


def _kubernetes_program(workshop: Workshop, name: str, version: str) -> list[HostFile]:
    path = f"dl.k8s.io/release/v{version}/bin/linux/{workshop.architecture}/{name}"
    return bare_program(workshop, _pin(workshop, name, version, path, f"{path}.sha256"), BIN)


def _containerd(workshop: Workshop) -> list[HostFile]:
    """The static build, since the ordinary one needs a newer glibc than RHEL 9 has."""
    version = _CONTAINERD_VERSION
    folder = _github_release("containerd/containerd", version)
    path = f"{folder}/containerd-static-{version}-linux-{workshop.architecture}.tar.gz"
    package = _pin(workshop, "containerd", version, path, f"{path}.sha256sum")
    return host_programs(workshop, package, CONTAINERD_PROGRAMS, BIN)


def _runc(workshop: Workshop) -> list[HostFile]:
    folder = _github_release("opencontainers/runc", _RUNC_VERSION)
    path = f"{folder}/runc.{workshop.architecture}"
    package = _pin(workshop, "runc", _RUNC_VERSION, path, f"{folder}/runc.sha256sum")
    return bare_program(workshop, package, BIN)


def _cni_plugins(workshop: Workshop) -> list[HostFile]:
    version = _CNI_PLUGINS_VERSION
    folder = _github_release("containernetworking/plugins", version)
    path = f"{folder}/cni-plugins-linux-{workshop.architecture}-v{version}.tgz"
    package = _pin(workshop, "cni-plugins", version, path, f"{path}.sha256")
    return host_programs(workshop, package, CNI_PLUGINS, CNI_BIN)


def _github_release(project: str, version: str) -> str:
    return f"github.com/{project}/releases/download/v{version}"


def _pin(workshop: Workshop, name: str, version: str, path: str, checksums: str) -> Package:
    def choose() -> list[Package]:
        server, checksums_path = workshop.release_server(checksums)
        text = server.read(checksums_path).decode(errors="replace")
        # A bare digest, or sha256sum's lines, of which one names the file.
        file_name = re.escape(posixpath.basename(path))
        listed = re.search(rf"(?m)^([0-9a-f]{{64}})(?:[ \t]+\*?(?:\S*/)?{file_name})?\s*?$", text)
        if not listed:
            cause = f"{checksums_path} holds no SHA-256 for {name}."
            raise PaiError(Problem(cause, f"Check {server.mirror.setting}.", str(server.mirror)))
        return [Package(name=name, version=version, origin="releases", path=path, sha256=listed[1])]

    return workshop.pin(name, path, choose)[0]
