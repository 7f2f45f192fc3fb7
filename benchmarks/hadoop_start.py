"""Times `service start -n hadoop` on the lab, and weighs the idle servers.

python benchmarks/hadoop_start.py CONFIGURATION_FOLDER [RUNS]

Hadoop is stopped before each run, and left running. If it has never run on this cluster, the first
run also sends its image and formats HDFS.
"""

import subprocess
import sys
import time
from pathlib import Path

from pai_management import lab
from pai_management.config import load_configuration
from pai_management.remote import connect_all

PAICTL = Path(__file__).parents[1] / "paictl.py"
IDLE_SECONDS = 20
# Resident KiB of the processes of Hadoop's user. Pages that they share are counted in each.
RESIDENT = "ps -u 65528 -o rss= || true"


def main(folder: Path, runs: int) -> None:
    lab.require_lab()
    print("| Run | Until ready | Idle memory (RSS) | By machine |\n|---|---|---|---|")
    for run in range(1, runs + 1):
        service("stop", folder)
        seconds = service("start", folder)
        time.sleep(IDLE_SECONDS)
        megabytes = idle_megabytes(folder)
        each = ", ".join(f"{name} {size:.0f}" for name, size in megabytes.items())
        print(
            f"| {run} | {seconds:.1f} s | {sum(megabytes.values()):.0f} MB | {each} |", flush=True
        )


def service(verb: str, folder: Path) -> float:
    command = [sys.executable, str(PAICTL), "service", verb, "-p", str(folder), "-n", "hadoop"]
    started = time.monotonic()
    if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
        sys.exit(f"paictl service {verb} failed.")
    return time.monotonic() - started


def idle_megabytes(folder: Path) -> dict[str, float]:
    machines = load_configuration(folder).machines
    with connect_all(machine.login for machine in machines) as fleet:
        sizes = {m.hostname: fleet[m.login].run(RESIDENT).stdout.split() for m in machines}
    return {name: sum(map(int, kibibytes)) * 1024 / 1e6 for name, kibibytes in sizes.items()}


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 1)
