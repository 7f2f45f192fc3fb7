"""k8s-bootup's dry run: the same plan, described and not carried out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pai_management.cluster.bootup import Plan, examine, make_plan
from pai_management.cluster.changes import Change, WriteFile
from pai_management.cluster.target import Host
from pai_management.config.model import Configuration
from pai_management.progress import Progress
from pai_management.remote import Fleet, connect_all, for_each


@dataclass(frozen=True)
class Intention:
    summary: str
    diff: str = ""


def preview_bootup(
    config: Configuration,
    progress: Progress,
    bundle_file: Path | None = None,
    *,
    skip_unreachable: bool = False,
) -> dict[str, Sequence[Intention]]:
    """What would be done to each machine, and last to the cluster as a whole."""
    with connect_all(machine.login for machine in config.machines) as fleet:
        target = examine(config, fleet, progress, bundle_file, skip_unreachable=skip_unreachable)
        return describe_plan(make_plan(target), fleet)


def describe_plan(plan: Plan, fleet: Fleet) -> dict[str, Sequence[Intention]]:
    def describe(host: Host, change: Change) -> Intention:
        if isinstance(change, WriteFile):
            return Intention(change.summary, change.diff(fleet[host.machine.login]))
        return Intention(change.summary)

    def intentions(host: Host) -> Sequence[Intention]:
        joins = [Intention(summary) for summary in plan.admissions_of(host)]
        return [describe(host, change) for change in plan.on_machines[host]] + joins

    hosts = plan.target.hosts
    titles = (f"{host.name} ({host.machine.address})" for host in hosts)
    preview = dict(zip(titles, for_each(hosts, intentions), strict=True))
    return preview | {"The cluster": [Intention(change.summary) for change in plan.on_cluster]}
