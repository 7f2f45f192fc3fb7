"""On a running three-machine lab: starting the services, a change of code, and a job's start."""

import os
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import httpx

from benchmarks.figures import Comparison, Figure, Profile, Target
from benchmarks.job_start import compare_starts
from benchmarks.lab_cluster import lab_folder
from benchmarks.timing import PROJECT, Usage, busy_seconds, middle, paictl, seconds_of, timed
from pai_management.config import load_configuration
from pai_management.services import Selection, load_catalog
from pai_management.services.catalog import Catalog
from pai_management.services.selection import in_use

_SOURCE = ("pai_client", "pai_formats", "pai_management", "pai_platform", "service_templates")
_LINE = 'return f"<pre>{TITLE}</pre>"'


def measure(runs: int) -> Iterator[Figure]:
    with lab_folder() as folder:
        paictl("cluster", "k8s-bootup", "-p", folder)
        first = paictl("service", "start", "-p", folder)
        yield _profile("The first `service start`", first)
        yield from _start_services(folder, runs)
        yield from compare_starts(folder, runs)
        yield from _change_a_line(folder, runs)


def _start_services(folder: Path, runs: int) -> Iterator[Figure]:
    """From a stop, with the images on the machines. Alone, a service finds the earlier ones up."""
    config = load_configuration(folder)
    wanted = in_use(load_catalog(folder), config, Selection())
    catalog = {name: service.fitted_to(config) for name, service in wanted.items()}
    together, chains = [], []
    for _ in range(runs):
        paictl("service", "stop", "-p", folder)
        alone = {name: paictl("service", "start", "-p", folder, "-n", name) for name in catalog}
        chain = _longest_chain(catalog, alone)
        # Together, the services pay for paictl's own start only once.
        for name in list(chain)[1:]:
            chain[name] -= paictl("service", "start", "-p", folder, "-n", name).seconds
        chains.append(chain)
        paictl("service", "stop", "-p", folder)
        before = busy_seconds()
        together.append(paictl("service", "start", "-p", folder, "-n", *catalog))
        busy = busy_seconds() - before
    lengths = [sum(chain.values()) for chain in chains]
    work = f"`service start` of {len(catalog)} services"
    yield Comparison(work, seconds_of(together), "The longest chain", lengths, Target.at_most(1.2))
    yield _profile(work, middle(together))
    available = together[-1].seconds * (os.cpu_count() or 1)
    yield Profile(f"Processor time of {work}", [("used", busy), ("available", available)])
    yield Profile("The longest chain", list(chains[-1].items()))


def _longest_chain(catalog: Catalog, alone: Mapping[str, Usage]) -> dict[str, float]:
    def length(chain: Mapping[str, float]) -> float:
        return sum(chain.values())

    ending_in: dict[str, dict[str, float]] = {}
    for name, service in catalog.items():
        before = (ending_in[needed] for needed in service.declared.prerequisite)
        ending_in[name] = {**max(before, key=length, default={}), name: alone[name].seconds}
    return max(ending_in.values(), key=length)


def _change_a_line(folder: Path, runs: int) -> Iterator[Figure]:
    """In a copy of the source. It is live when the command has ended and the server shows it."""
    copy = folder.with_name("source")
    for package in _SOURCE:
        shutil.copytree(PROJECT / package, copy / package)
    program = shutil.copy(PROJECT / "paictl.py", copy)
    routes = copy / "pai_platform/api/routes/about.py"
    original = routes.read_text()
    greeting = f"http://{load_configuration(folder).platform_master.address}:9186/api/v1"
    took = []
    for _ in range(runs):
        mark = f"changed at {time.time()}"
        routes.write_text(original.replace(_LINE, f'return "{mark}"'))
        refresh = ("service", "refresh", "-p", folder, "-n", "rest-server")
        took.append(timed(sys.executable, program, *refresh, folder=copy))
        if httpx.get(greeting, trust_env=False).text != mark:
            sys.exit("The changed line did not go live.")
    work = "One line of the REST server, until live"
    yield Comparison(work, seconds_of(took), "The limit", [20], Target.at_most(1))
    yield _profile(work, middle(took))


def _profile(work: str, usage: Usage) -> Profile:
    slow = [(title, seconds) for title, seconds in usage.steps() if seconds > usage.seconds / 10]
    return Profile(work, [*slow, ("in all", usage.seconds)])
