"""Python packages for an image. pip downloads them, so the admin's pip settings apply."""

import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.debian_layers import PYTHON
from pai_management.bundle.lock_file import Package
from pai_management.bundle.mirrors import without_credentials
from pai_management.bundle.oci import Layer, make_layer
from pai_management.bundle.recipes import Recipe
from pai_management.bundle.unpack import Entry, entries_of
from pai_management.bundle.workshop import RENEW_HINT, Workshop

SITE_PACKAGES = f"usr/local/lib/{PYTHON}/dist-packages"

_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
_GLIBC_MINOR = 41


def wheels_layer(workshop: Workshop, recipe: Recipe) -> Layer:
    part = f"{recipe.name} wheels"
    wheels = workshop.pin(
        part, (PYTHON, recipe.requirements), lambda: _download(workshop, part, recipe.requirements)
    )

    def entries() -> Iterator[Entry]:
        if absent := [w for w in wheels if not workshop.store.find(w.sha256, w.size)]:
            lines = [f"{w.name}=={w.version} --hash=sha256:{w.sha256}" for w in absent]
            _download(workshop, part, "\n".join(lines))
        return (
            installed
            for wheel, blob in zip(wheels, workshop.fetch(part, wheels), strict=True)
            for entry in entries_of(wheel.path, blob.path)
            if (installed := _installed(entry))
        )

    inputs = ("wheels", [wheel.sha256 for wheel in wheels])
    return make_layer(workshop, f"Pack the Python packages for {recipe.name}", inputs, entries)


def _installed(entry: Entry) -> Entry | None:
    """Of a wheel's `.data` folder, only what can be imported is wanted."""
    path = re.sub(r"^[^/]+\.data/(purelib|platlib)/", "", entry.path)
    if re.match(r"[^/]+\.data/", path):
        return None
    return replace(entry, path=f"{SITE_PACKAGES}/{path}")


def _download(workshop: Workshop, part: str, requirements: str) -> Sequence[Package]:
    workshop.require_network(part)
    machine = _MACHINES[workshop.architecture]
    platforms = [f"manylinux_2_{minor}_{machine}" for minor in range(_GLIBC_MINOR, 4, -1)]
    with workshop.progress.step(f"Fetch the {part}"), workshop.store.scratch() as scratch:
        (scratch / "requirements.txt").write_text(requirements, "utf-8")
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-input", "--no-deps"]
        command += ["--disable-pip-version-check", "--only-binary=:all:", "--implementation=cp"]
        command += [f"--python-version={PYTHON.removeprefix('python')}"]
        command += [f"--platform={name}" for name in (*platforms, f"manylinux2014_{machine}")]
        command += [f"--dest={scratch}", f"--requirement={scratch}/requirements.txt"]
        result = subprocess.run(command, capture_output=True, errors="replace", check=False)
        paths = sorted(scratch.glob("*.whl"))
        if result.returncode or not paths:
            raise PaiError(
                Problem(
                    f"pip could not download the {part} ({PYTHON}, {workshop.architecture}).",
                    "Check pip's index and proxy (`pip config list`), and that each requirement "
                    f"has a wheel there. {RENEW_HINT}",
                    detail=without_credentials("\n".join(result.stderr.splitlines()[-8:]))[-2000:],
                )
            )
        wheels = []
        for path in paths:
            name, version, *_ = path.name.split("-")
            blob = workshop.store.adopt(path)
            wheels.append(
                Package(
                    name=name,
                    version=version,
                    origin="pypi",
                    path=path.name,
                    sha256=blob.sha256,
                    size=blob.size,
                )
            )
        return wheels
