"""Machines that the configuration gives other roles than their nodes have."""

from collections.abc import Collection, Iterator, Mapping

from pai_formats.problems import PaiError, Problem
from pai_management.cluster.nodes import Node
from pai_management.config import Configuration, Machine
from pai_management.services import Service


def role_changes(machine: Machine, node: Node | None) -> Iterator[str]:
    """Each reads on after "would"."""
    if node is None or not (was := node.labels.get("pai/machine-type")):
        return
    if machine.takes_jobs != ("pai-worker" in node.labels):
        yield "give it jobs" if machine.takes_jobs else "give it no more jobs"
    if machine.hardware.name != was:
        yield f"make it a {machine.hardware.name}, and no longer a {was}"


def refuse_moved_platform(config: Configuration, nodes: Mapping[str, Node]) -> None:
    """The services would start there with no accounts and no jobs."""
    wanted = config.platform_master.node_name
    holders = [name for name, node in nodes.items() if "pai-master" in node.labels]
    if holders and wanted not in holders:
        cause = f"It has `pai-master`, but the platform's database and files are on {holders[0]}."
        fix = (
            "Change that back. Or, to move the platform, take a backup, and run "
            "`paictl cluster k8s-bootup` and `paictl cluster restore FILE --only-data`."
        )
        raise PaiError(Problem(cause, fix, wanted))


def stranded_data(
    config: Configuration, nodes: Mapping[str, Node], running: Collection[Service]
) -> Iterator[Problem]:
    """A machine that stops being a worker stops serving what the workers' services keep on it."""
    holders = [s.name for s in running if s.declared.data and s.declared.placement == "workers"]
    for machine in config.machines:
        node = nodes.get(machine.node_name)
        if holders and node and "pai-worker" in node.labels and not machine.takes_jobs:
            cause = f"What {', '.join(holders)} keeps here will be out of reach, and is not moved."
            fix = "Go on only if it has copies elsewhere. `paictl machine remove` moves it first."
            yield Problem(cause, fix, machine.node_name)
