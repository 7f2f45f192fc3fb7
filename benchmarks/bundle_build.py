"""Times `paictl bundle build` from an empty cache, from a full one, and across an air gap.

python benchmarks/bundle_build.py
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BUILD = ["-c", "from pai_management.cli.main import main; main()", "bundle", "build"]
LOAD = """
import sys, pathlib
from pai_management.bundle import BundleRequest, build_bundle, host_architecture
from pai_management.progress import Progress
build_bundle(BundleRequest(host_architecture()), Progress(), file=pathlib.Path(sys.argv[1]))
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        cache, other_cache, file = (Path(folder, name) for name in ("one", "other", "bundle"))
        measure("Build, empty cache", cache, BUILD)
        measure("Build, nothing changed", cache, BUILD)
        measure("Write a bundle file", cache, [*BUILD, "-o", str(file)])
        measure("Read it into an empty cache", other_cache, ["-c", LOAD, str(file)])
        cached = sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())
        print(
            f"The cache holds {cached / 1e6:.0f} MB, the file {file.stat().st_size / 1e6:.0f} MB."
        )


def measure(work: str, cache: Path, arguments: list[str]) -> None:
    started, cpu_before, peak = time.monotonic(), children_cpu_seconds(), 0
    environment = os.environ | {"PAICTL_CACHE": str(cache)}
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{work} failed.")
    seconds, cpu = time.monotonic() - started, children_cpu_seconds() - cpu_before
    print(f"{work:30} {seconds:6.1f} s {cpu:6.1f} CPU s {peak / 1e6:5.0f} MB", flush=True)


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def resident_bytes(pid: int) -> int:
    """With what it has started: pip, gpgv, and the image's Python."""
    process = Path(f"/proc/{pid}")
    try:
        pages = int((process / "statm").read_text().split()[1])
        children = " ".join(path.read_text() for path in process.glob("task/*/children")).split()
        # Until it has started its own program, a child shows its parent's memory.
        mine = (process / "cmdline").read_bytes()
        started = [int(c) for c in children if Path(f"/proc/{c}/cmdline").read_bytes() != mine]
    except OSError:
        return 0
    return pages * resource.getpagesize() + sum(map(resident_bytes, started))


if __name__ == "__main__":
    main()
