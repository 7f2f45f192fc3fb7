"""The other side of each comparison, written as a skilled user of that tool would."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from benchmarks.timing import PROJECT, timed

FOLDER = Path(__file__).parent
# Apart from the project's own, since pyinfra wants an older paramiko.
_ENVIRONMENT = PROJECT / ".tools/peers"


@cache
def program(name: str) -> Path:
    timed(sys.executable, "-m", "venv", "--without-pip", _ENVIRONMENT)
    pip = (sys.executable, "-m", "pip", "--python", _ENVIRONMENT / "bin/python")
    timed(*pip, "install", "--requirement", FOLDER / "requirements.txt")
    return _ENVIRONMENT / "bin" / name


@contextmanager
def ansible(
    inventory: Mapping[str, object], key_file: Path, known_hosts: Path
) -> Iterator[tuple[list[str | Path], dict[str, str]]]:
    """The command, less its playbook, and its variables. No connection outlives the block."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "inventory.json").write_text(json.dumps(inventory))
        variables = {
            "LC_ALL": "C.UTF-8",
            "ANSIBLE_CONFIG": str(FOLDER / "ansible.cfg"),
            "ANSIBLE_HOME": name,
            "ANSIBLE_PRIVATE_KEY_FILE": str(key_file),
            "ANSIBLE_SSH_COMMON_ARGS": f"-F none -o UserKnownHostsFile={known_hosts}",
            "ANSIBLE_SSH_CONTROL_PATH_DIR": str(folder / "sockets"),
        }
        try:
            yield [program("ansible-playbook"), "-i", folder / "inventory.json"], variables
        finally:
            for socket in folder.glob("sockets/*"):
                hang_up = ["ssh", "-F", os.devnull, "-S", str(socket), "-O", "exit", "unused"]
                subprocess.run(hang_up, capture_output=True, check=False)
