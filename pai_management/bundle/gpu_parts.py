"""What only machines with GPUs need: NVIDIA's container toolkit, and AMD's device plugin."""

import re
from dataclasses import dataclass, field, replace
from functools import reduce

from pydantic import ValidationError

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.debian_index import is_newer
from pai_management.bundle.lock_file import Package
from pai_management.bundle.model import HostFile, Image
from pai_management.bundle.programs import host_programs
from pai_management.bundle.registry import pull_image
from pai_management.bundle.workshop import Workshop
from pai_management.config.model import GpuVendor
from pai_management.machine_paths import NVIDIA_TOOLKIT

ROCM_PLUGIN = "rocm-device-plugin"
ROCM_PLUGIN_IMAGE = "docker.io/rocm/k8s-device-plugin:1.31.0.9"

# containerd reads CDI by itself, so NVIDIA's runtime and its library are not needed. These two
# programs need only glibc, and so serve the RHEL family too.
_TOOLKIT_PACKAGE = "nvidia-container-toolkit-base"
_TOOLKIT_PROGRAMS = ("nvidia-cdi-hook", "nvidia-ctk")


@dataclass
class GpuParts:
    files: list[HostFile] = field(default_factory=list)
    images: dict[str, Image] = field(default_factory=dict)
    omissions: list[Problem] = field(default_factory=list)


def gpu_parts(workshop: Workshop, vendors: frozenset[GpuVendor]) -> GpuParts:
    """A part that cannot be had does not spoil the rest: the machines may have their own."""
    parts = GpuParts()
    for vendor in sorted(vendors):
        try:
            if vendor == "nvidia":
                parts.files += _nvidia_toolkit(workshop)
            else:
                parts.images[ROCM_PLUGIN] = _rocm_plugin(workshop)
        except PaiError as error:
            what = "NVIDIA's container toolkit" if vendor == "nvidia" else "AMD's device plugin"
            parts.omissions += [
                replace(problem, cause=f"The bundle goes without {what}. {problem.cause}")
                for problem in error.problems
            ]
    return parts


def _nvidia_toolkit(workshop: Workshop) -> list[HostFile]:
    [package] = workshop.pin("the NVIDIA toolkit", _TOOLKIT_PACKAGE, lambda: [_newest(workshop)])
    return host_programs(workshop, package, _TOOLKIT_PROGRAMS, NVIDIA_TOOLKIT)


def _newest(workshop: Workshop) -> Package:
    server, folder = workshop.server_of("nvidia"), f"stable/deb/{workshop.architecture}"
    paragraphs = server.read(f"{folder}/Packages").decode(errors="replace").split("\n\n")
    entries = (dict(re.findall(r"(?m)^(\w+): (\S+)", paragraph)) for paragraph in paragraphs)
    try:
        offered = [
            Package(
                name=_TOOLKIT_PACKAGE,
                version=entry["Version"],
                origin="nvidia",
                path=f"{folder}/{entry['Filename'].removeprefix('./')}",
                sha256=entry["SHA256"],
                size=entry["Size"],
            )
            for entry in entries
            if entry.get("Package") == _TOOLKIT_PACKAGE
        ]
    except (KeyError, ValidationError):
        offered = []
    if not offered:
        cause = f"Its {folder}/Packages has no sound entry for {_TOOLKIT_PACKAGE}."
        raise PaiError(Problem(cause, f"Check {server.mirror.setting}.", str(server.mirror)))
    return reduce(lambda best, new: new if is_newer(new.version, best.version) else best, offered)


def _rocm_plugin(workshop: Workshop) -> Image:
    path, _, tag = ROCM_PLUGIN_IMAGE.removeprefix("docker.io/").partition(":")
    image = pull_image(workshop, "registry-1.docker.io", path, tag)
    return replace(image, reference=ROCM_PLUGIN_IMAGE)
