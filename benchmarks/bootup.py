"""Times the main job on fresh three-machine labs, beside bare kubeadm on the same machines.

python benchmarks/bootup.py [RUNS]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pai_management import lab
from pai_management.cluster import kubeadm
from pai_management.cluster.bootup import examine
from pai_management.cluster.joining import Invitation
from pai_management.cluster.steps.readiness import AwaitNodes
from pai_management.config import load_configuration
from pai_management.progress import Progress
from pai_management.remote import connect_all, for_each

Measurement = tuple[str, float, float | None]
"""The work, its seconds, and paictl's peak memory in MB."""

QUIET = Progress()
RESET = (
    "rm -f /etc/kubernetes/admin.conf; "
    "PATH=/opt/paictl/bin:$PATH kubeadm reset -f "
    "--cri-socket unix:///run/paictl-containerd/containerd.sock; rm -rf /var/log/pods/*"
)


def main(runs: int) -> None:
    if lab.current_lab():
        sys.exit("A lab is up. Run `paictl lab down` first.")
    seconds: dict[str, list[float]] = defaultdict(list)
    memory: dict[str, list[float]] = defaultdict(list)
    for _ in range(runs):
        for work, took, megabytes in one_run():
            seconds[work].append(took)
            memory[work] += [megabytes] if megabytes else []

    print("| Work | Median | Range | paictl's peak memory |\n|---|---|---|---|")
    for work, times in seconds.items():
        spread = f"{statistics.median(times):.1f} s | {min(times):.1f} to {max(times):.1f} s"
        print(f"| {work} | {spread} | {f'{max(memory[work]):.0f} MB' if memory[work] else ''} |")


def one_run() -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KUBECONFIG"] = f"{scratch}/kubeconfig"
        folder = f"{scratch}/configuration"
        try:
            quick_start = str(lab.up(QUIET, 3).quick_start)
            generate = ("cluster", "generate-configuration", "-i", quick_start, "-o", folder)
            yield "generate-configuration", *paictl(*generate, "--no-hadoop")
            paictl("bundle", "build", "-p", folder)
            for command in (("cluster", "k8s-bootup"), ("service", "start")):
                name = " ".join(command).removeprefix("cluster ")
                yield name, *paictl(*command, "-p", folder)
                yield f"{name}, unchanged", *paictl(*command, "-p", folder)
            yield "Bare kubeadm init and join, until Ready", bare_kubeadm(Path(folder)), None
        finally:
            lab.down(QUIET)


def paictl(*arguments: str) -> tuple[float, float]:
    program = Path(__file__).parents[1] / "paictl.py"
    started = time.monotonic()
    child = subprocess.Popen([sys.executable, program, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"paictl {' '.join(arguments)} failed.")
    return time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6


def bare_kubeadm(folder: Path) -> float:
    """On machines that already have every program, image and setting. No DNS, and no proof."""
    config = load_configuration(folder)
    with connect_all(machine.login for machine in config.machines) as fleet:
        target, master = examine(config, fleet, QUIET), fleet[config.master.login]
        for_each(fleet.values(), lambda connection: connection.run(RESET, timeout=600))

        started = time.monotonic()
        master.run(kubeadm.init_script(target))
        invitation = Invitation(master)
        invitation.issue()
        discovery = invitation.wait() or ""
        for_each(
            target.hosts[1:],
            lambda host: fleet[host.machine.login].run(kubeadm.join_script(host, discovery)),
        )
        AwaitNodes([host.name for host in target.hosts]).apply(master, QUIET)
        return time.monotonic() - started


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
