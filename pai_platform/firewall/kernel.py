"""Putting rules into the kernel, and leaving the machine the means to do so without the agent.

A machine need not have nft, so the agent leaves a copy in its folder. The machine's network unit
runs `nft -f boot.nft` there before kubelet starts, and `k8s-clean` runs `nft -f removal.nft`.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

from pai_platform.firewall import fence, guard, rules

NFT = "/usr/sbin/nft"
REMOVAL = rules.REMOVAL + guard.REMOVAL + fence.REMOVAL


def load(script: str) -> None:
    subprocess.run([NFT, "-f", "-"], input=script, text=True, check=True)


def leave_tools(folder: Path) -> None:
    """With its libraries and their loader, because the machine's own may be older."""
    trace = {"LD_TRACE_LOADED_OBJECTS": "1"}
    listing = subprocess.run([NFT], env=trace, capture_output=True, text=True, check=True).stdout
    files = [Path(name) for name in (NFT, *re.findall(r"(/\S+) \(0x", listing))]
    loader = next(file.name for file in files if file.name.startswith("ld-"))
    (folder / "lib").mkdir(exist_ok=True)
    for file in files:
        _write(folder / "lib" / file.name, file.read_bytes(), 0o755)
    launcher = (
        f'lib=$(dirname "$0")/lib\nexec "$lib/{loader}" --library-path "$lib" "$lib/nft" "$@"'
    )
    _write(folder / "nft", f"#!/bin/sh\n{launcher}\n".encode(), 0o755)
    _write(folder / "removal.nft", REMOVAL.encode())


def leave_boot_rules(folder: Path, script: str) -> None:
    _write(folder / "boot.nft", script.encode())


def remove_everything(folder: Path) -> None:
    (folder / "boot.nft").unlink(missing_ok=True)  # First, or the machine would put them back.
    load(REMOVAL)
    shutil.rmtree(folder / "lib", ignore_errors=True)
    for file in folder.iterdir():
        file.unlink()


def _write(file: Path, content: bytes, mode: int = 0o644) -> None:
    """Whole or not at all, even if the power fails."""
    if file.exists() and file.read_bytes() == content:
        return
    draft = file.with_name(f"{file.name}.new")
    with draft.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
    draft.chmod(mode)
    draft.replace(file)
