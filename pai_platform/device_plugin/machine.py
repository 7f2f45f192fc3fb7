"""The machine below the plugin's pod. Its own programs are run, since they match its driver."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

# The first folder holds the bundle's toolkit, on a machine that has none of its own.
_PATH = "/opt/paictl/nvidia:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Machine:
    root: Path

    def path(self, path: str) -> Path:
        return self.root / path.lstrip("/")

    def run(self, script: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = ["chroot", str(self.root), "/bin/sh", "-c", script, "sh", *arguments]
        return subprocess.run(
            command, env={"PATH": _PATH}, capture_output=True, errors="replace", check=False
        )

    def read(self, path: str) -> str | None:
        try:
            return self.path(path).read_text()
        except FileNotFoundError:
            return None

    def write(self, path: str, text: str) -> None:
        """The file appears whole, because containerd may read it at any moment."""
        file = self.path(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        staged = file.with_suffix(".staged")
        staged.write_text(text)
        staged.replace(file)
