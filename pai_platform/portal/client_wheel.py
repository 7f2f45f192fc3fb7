"""The `pai` command and the SDK as a wheel, packed from the very code that the platform runs."""

import hashlib
import io
import zipfile
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pai_client
import pai_formats

NAME = "paictl_client"
TAG = "py3-none-any"
PYTHON = ">=3.11"
REQUIREMENTS = (
    "click>=8.2",
    "httpx>=0.28",
    "pathspec>=0.12",
    "pydantic>=2.9",
    "pyyaml>=6",
    "rich>=13",
    "websockets>=15",
)
ONLY_FOR_THE_CLUSTER = ("pai_formats/backups/", "pai_formats/registry_tokens.py")


@dataclass(frozen=True)
class Wheel:
    file_name: str
    content: bytes

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


@cache
def client_wheel() -> Wheel:
    files = dict(_sources())
    # pip leaves a version that it has alone, so other code must have another version.
    version = f"{pai_client.VERSION}+g{hashlib.sha256(_record(files)).hexdigest()[:8]}"
    info = f"{NAME}-{version}.dist-info"
    files |= {f"{info}/{name}": text.encode() for name, text in _descriptions(version).items()}
    files[f"{info}/RECORD"] = _record(files) + f"{info}/RECORD,,\n".encode()

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, content in files.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return Wheel(f"{NAME}-{version}-{TAG}.whl", packed.getvalue())


def _sources() -> Iterator[tuple[str, bytes]]:
    for package in (pai_client, pai_formats):
        root = Path(package.__path__[0])
        for path in sorted([*root.rglob("*.py"), root / "py.typed"]):
            name = path.relative_to(root.parent).as_posix()
            if not name.startswith(ONLY_FOR_THE_CLUSTER):
                yield name, path.read_bytes()


def _descriptions(version: str) -> dict[str, str]:
    return {
        "METADATA": (
            f"Metadata-Version: 2.1\nName: {NAME.replace('_', '-')}\nVersion: {version}\n"
            f"Summary: {pai_client.__doc__}\nLicense: MIT\nRequires-Python: {PYTHON}\n"
            + "".join(f"Requires-Dist: {requirement}\n" for requirement in REQUIREMENTS)
        ),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: paictl\nRoot-Is-Purelib: true\nTag: {TAG}\n",
        "entry_points.txt": "[console_scripts]\npai = pai_client.cli.main:main\n",
    }


def _record(files: dict[str, bytes]) -> bytes:
    def digest(content: bytes) -> str:
        return urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")

    lines = (f"{path},sha256={digest(content)},{len(content)}\n" for path, content in files.items())
    return "".join(lines).encode()
