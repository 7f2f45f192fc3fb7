"""Compiles an image's Python files with the image's own interpreter, so that it starts quickly."""

import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.debian_layers import PYTHON
from pai_management.bundle.model import host_architecture
from pai_management.bundle.oci import Layer, make_layer
from pai_management.bundle.unpack import Entry, entries_of, file_entry
from pai_management.bundle.workshop import Workshop


def bytecode_layer(
    workshop: Workshop, name: str, layers: Sequence[Layer], folder: str
) -> Layer | None:
    """The .pyc files for `folder`, or None if this host cannot run the image's programs."""
    inputs = ("bytecode", [layer.diff_id for layer in layers], folder)
    can_run = sys.platform == "linux" and host_architecture() == workshop.architecture
    if not can_run and not workshop.store.remembers(inputs):
        return None

    def entries() -> Iterator[Entry]:
        with workshop.store.scratch() as root:
            for layer in layers:
                _extract_python(layer, root)
            _compile(root, folder)
            for path in sorted((root / folder).rglob("*.pyc")):
                yield file_entry(str(path.relative_to(root)), path.read_bytes())

    return make_layer(workshop, f"Compile the Python files of {name}", inputs, entries)


def _extract_python(layer: Layer, root: Path) -> None:
    for entry in entries_of("layer.tar.zst", layer.blob.path):
        is_library = entry.path.startswith("usr/lib/") and ".so" in entry.path
        if not (is_library or entry.path.endswith((".py", f"bin/{PYTHON}"))):
            continue
        path = root / entry.path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if entry.content:
            with path.open("wb") as file:
                shutil.copyfileobj(entry.content, file)
            path.chmod(0o700)
        # Only links to a neighbour, as libraries have, so that none leads out of the folder.
        elif entry.kind == "symlink" and "/" not in entry.target and entry.target != "..":
            path.symlink_to(entry.target)


def _compile(root: Path, folder: str) -> None:
    """Through the image's own loader and libraries, which needs neither root nor a container."""
    loader = next(root.glob("usr/lib/*-linux-gnu/ld-linux-*.so.*"))
    command = [str(loader), "--library-path", str(loader.parent), str(root / "usr/bin" / PYTHON)]
    # An image never changes, so Python need not compare its sources with their .pyc files.
    command += ["-B", "-P", "-S", "-m", "compileall", "-qq", "--invalidation-mode=unchecked-hash"]
    command += ["-s", str(root), "-p", "/", str(root / folder)]
    environment = {"PYTHONHOME": str(root / "usr"), "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
    try:
        result = subprocess.run(
            command, env=environment, capture_output=True, errors="replace", check=False
        )
        # Status 1 with no traceback means that some file is not Python 3: a template, say.
        if result.returncode in (0, 1) and "Error" not in result.stderr:
            return
        detail = result.stderr[-2000:]
    except OSError as error:
        detail = str(error)
    fix = "Set PAICTL_CACHE to a folder that has free space and is not mounted noexec."
    raise PaiError(Problem("The image's Python does not run here.", fix, str(root), detail))
