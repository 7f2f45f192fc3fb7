"""Choosing conda-forge's builds of Kubernetes, CoreDNS and the CNI plugins."""

import json
import re
from collections.abc import Iterator

import zstandard

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.lock_file import Package
from pai_management.bundle.workshop import Workshop

_SUBFOLDERS = {"amd64": "linux-64", "arm64": "linux-aarch64"}

# The builds that paictl is tested with. Knowing them spares reading the channel's whole index.
_KNOWN_BUILDS = """
linux-64/cni-plugins-1.3.0-ha8f183a_0.conda 30645988
    0bc7985c802700112d0e6de90bebf300518a7bf68d2767b5654ce7f90bc98245
linux-64/coredns-1.8.4-ha8f183a_0.tar.bz2 13820267
    c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e
linux-64/micromamba-2.9.0-0.tar.bz2 6988090
    8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd
linux-64/kubernetes-client-1.33.4-hc050d84_0.conda 26160218
    70e226ee1a834aa3d9d7010cdeebc5f51f52b0c370fb34e62a8ff1c8b4af32a1
linux-64/kubernetes-node-1.33.4-hc050d84_0.conda 49436300
    9b18045f00f969cfd1691a7744bdd536e531c80b01178b73fadfc3fc181cb8aa
linux-64/kubernetes-server-1.33.4-hc050d84_0.conda 73267196
    a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9
linux-64/kubernetes-client-1.34.3-h6950dcc_0.conda 26335888
    1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e
linux-64/kubernetes-node-1.34.3-h6950dcc_0.conda 41702021
    d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16
linux-64/kubernetes-server-1.34.3-h6950dcc_0.conda 62080794
    631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907
linux-64/seaweedfs-4.18-hfc2019e_0.conda 76619538
    9267bfd6eaa3b3c0fd8278f28cca98b8f63c8593b1ab02b309aad26043445288
"""
_LONGEST_RECORD = 1 << 14


def pin_conda_package(workshop: Workshop, name: str, version: str) -> Package:
    return workshop.pin(name, ("conda", version), lambda: [_choose(workshop, name, version)])[0]


def _choose(workshop: Workshop, name: str, version: str) -> Package:
    subfolder = _SUBFOLDERS[workshop.architecture]
    prefix = re.escape(f"{subfolder}/{name}-{version}-")
    if known := re.search(rf"({prefix}\S+) (\d+)\s+(\w+)", _KNOWN_BUILDS):
        path, size, sha256 = known.groups()
    else:
        server = workshop.server_of("conda-forge")
        with workshop.progress.step(f"Look for {name} {version} in conda-forge"):
            builds = server.scan(f"{subfolder}/repodata.json.zst", lambda c: _builds(c, name))
        if version not in builds:
            offered = sorted(builds, key=lambda text: [int(n) for n in re.findall(r"\d+", text)])
            raise PaiError(
                Problem(
                    f"It has no {name} {version} for {workshop.architecture}. "
                    f"The newest that it offers: {', '.join(offered[-6:]) or 'none'}.",
                    "Choose another Kubernetes version, or the bundle source `upstream`.",
                    str(server.mirror),
                )
            )
        _, file_name, size, sha256 = builds[version]
        path = f"{subfolder}/{file_name}"
    return Package(
        name=name, version=version, origin="conda-forge", path=path, sha256=sha256, size=int(size)
    )


def _builds(chunks: Iterator[bytes], name: str) -> dict[str, tuple[int, str, int, str]]:
    """Each version's last build. The index is hundreds of megabytes, so it is never held whole."""
    record = re.compile(rb'"(%s-\d[^"]*)":\s*(\{[^{}]*\})' % re.escape(name).encode())
    decompressor = zstandard.ZstdDecompressor().decompressobj()
    builds: dict[str, tuple[int, str, int, str]] = {}
    window = b""
    for chunk in chunks:
        window = window[-_LONGEST_RECORD:] + decompressor.decompress(chunk)
        for file_name, text in record.findall(window):
            entry = json.loads(text)
            if entry["name"] == name and "sha256" in entry:
                build = (entry["build_number"], file_name.decode(), entry["size"], entry["sha256"])
                builds[entry["version"]] = max(build, builds.get(entry["version"], build))
    return builds
