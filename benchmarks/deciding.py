"""The dev-box's own work for more machines than a lab holds: checks, plan and manifests.

The machines are imagined, and nothing is dialled.
"""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from ipaddress import IPv4Interface, IPv4Network
from pathlib import Path

from benchmarks.figures import Cost, Figure, Growth
from benchmarks.timing import middle, timed
from pai_management.cluster.bootup import make_plan
from pai_management.cluster.facts import Address
from pai_management.cluster.preflight import run_preflight
from pai_management.config import Machine
from pai_management.progress import Progress
from pai_management.services import load_catalog
from tests.support import imagined_machines, services

_NETWORK = IPv4Network("198.18.0.0/16")


def measure(runs: int) -> Iterator[Figure]:
    def cost(part: str, count: int) -> Cost:
        command = (sys.executable, "-m", __name__, part, str(count))
        return middle(timed(*command) for _ in range(runs)).cost(f"{count:,} machines")

    for part, work in (("plan", "Check and plan k8s-bootup"), ("render", "Render every service")):
        yield Growth(work, cost(part, 100), cost(part, 1000))


def main(part: str, count: int) -> None:
    numbers = range(1, count + 1)
    machines = [imagined_machines.machine(n, address=str(_NETWORK[n])) for n in numbers]
    (_plan if part == "plan" else _render)(machines)


def _plan(machines: list[Machine]) -> None:
    facts = [
        imagined_machines.facts(
            1,
            hostname=machine.hostname,
            machine_id=machine.hostname,
            product_uuid="",
            addresses=(Address("eth0", IPv4Interface(f"{machine.address}/16")),),
        )
        for machine in machines
    ]
    pod_range = IPv4Network("10.240.0.0/12")
    target = imagined_machines.target(*facts, machines=machines, pod_range=pod_range)
    run_preflight(target.survey, Progress())
    make_plan(target)


def _render(machines: list[Machine]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        config = replace(services.make_configuration(Path(folder)), machines=tuple(machines))
        for name in load_catalog():
            services.rendered(config, name)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
