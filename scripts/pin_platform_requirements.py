"""Writes the images' requirement files from uv.lock. Run it whenever that changes."""

import tomllib
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.utils import parse_wheel_filename

ROOT = Path(__file__).parent.parent
REQUIREMENTS = {
    "platform": ROOT / "service_templates/rest-server/platform.requirements.txt",
    "device-plugin": ROOT / "service_templates/drivers/device-plugin.requirements.txt",
}
"""By the name of an extra in pyproject.toml."""

ONLY_FOR_THE_ADMIN = {"bcrypt", "docker", "fabric", "paramiko", "pip"}
MACHINES = ("x86_64", "aarch64")
IMAGE = {
    "implementation_name": "cpython",
    "os_name": "posix",
    "platform_python_implementation": "CPython",
    "platform_system": "Linux",
    "python_full_version": "3.13.5",
    "python_version": "3.13",
    "sys_platform": "linux",
}


def requirements_text(image: str) -> str:
    lines = ["# Written from uv.lock by `python scripts/pin_platform_requirements.py`."]
    for package in _needed_packages(image):
        hashes = [f"--hash={w['hash']}" for w in package["wheels"] if _fits_the_image(w["url"])]
        lines.append(" \\\n    ".join([f"{package['name']}=={package['version']}", *hashes]))
    return "\n".join(lines) + "\n"


def _needed_packages(image: str) -> list[dict[str, Any]]:
    locked = tomllib.loads((ROOT / "uv.lock").read_text())["package"]
    [project] = [package for package in locked if package["name"] == "paictl"]
    needs = project["optional-dependencies"][image]
    if image == "platform":
        needs += [n for n in project["dependencies"] if n["name"] not in ONLY_FOR_THE_ADMIN]
    needed, seen = {}, []
    for need in needs:
        if need in seen or not _applies(need.get("marker")):
            continue
        seen.append(need)
        [package] = [
            package
            for package in locked
            if package["name"] == need["name"] and need.get("version") in (None, package["version"])
        ]
        needed[package["name"]] = package
        needs += package.get("dependencies", [])
        for extra in need.get("extra", []):
            needs += package["optional-dependencies"][extra]
    return [needed[name] for name in sorted(needed)]


def _applies(marker: str | None) -> bool:
    return marker is None or any(
        Marker(marker).evaluate(IMAGE | {"platform_machine": machine}) for machine in MACHINES
    )


def _fits_the_image(url: str) -> bool:
    *_, tags = parse_wheel_filename(url.rpartition("/")[2])
    return any(
        tag.abi in ("none", "abi3", "cp313")
        and (
            tag.platform == "any"
            or (tag.platform.startswith("manylinux") and tag.platform.endswith(MACHINES))
        )
        for tag in tags
    )


if __name__ == "__main__":
    for name, file in REQUIREMENTS.items():
        file.write_text(requirements_text(name))
