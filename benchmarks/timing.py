"""Running a program, and seeing what it cost."""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.figures import Cost

PROJECT = Path(__file__).parents[1]
PAICTL = (sys.executable, PROJECT / "paictl.py")


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str

    def cost(self, size: str) -> Cost:
        return Cost(size, self.seconds, self.megabytes)

    def steps(self, pattern: str = "") -> list[tuple[str, float]]:
        """Those that paictl ticked off."""
        ticked = re.findall(r"^✓ (.*) \(([\d.]+) s\)$", self.output, re.MULTILINE)
        return [(title, float(seconds)) for title, seconds in ticked if re.search(pattern, title)]


def timed(
    *command: str | Path, folder: Path = PROJECT, variables: Mapping[str, str] | None = None
) -> Usage:
    """Ends the benchmark if the command fails."""
    environment = {**os.environ, "COLUMNS": "200", **(variables or {})}
    with tempfile.TemporaryFile("w+") as log:
        started = time.monotonic()
        child = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        peaks = [0.0]
        threading.Thread(target=_watch_memory, args=(child, peaks), daemon=True).start()
        _, child.returncode, used = os.wait4(child.pid, 0)
        seconds = time.monotonic() - started
        log.seek(0)
        output = log.read()
    if child.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{output[-4000:]}")
    return Usage(seconds, used.ru_utime + used.ru_stime, peaks[-1], output)


def paictl(*arguments: str | Path) -> Usage:
    return timed(*PAICTL, *arguments)


def seconds_of(usages: Iterable[Usage]) -> list[float]:
    return [usage.seconds for usage in usages]


def middle(usages: Iterable[Usage]) -> Usage:
    ordered = sorted(usages, key=lambda usage: usage.seconds)
    return ordered[len(ordered) // 2]


def busy_seconds() -> float:
    """Of all this machine's cores together, since it started."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def _watch_memory(child: subprocess.Popen[bytes], peaks: list[float]) -> None:
    """The peak that `wait4` gives is never below that of the parent."""
    with suppress(OSError, IndexError):  # It is gone, or has ended and shows no memory.
        while child.returncode is None:
            peaks.append(peak_megabytes(child.pid))
            time.sleep(0.05)
