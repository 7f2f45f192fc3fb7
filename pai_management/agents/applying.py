"""Check, drain, write the configuration, and tell the services, in that order."""

from dataclasses import replace

from pai_formats.agents import Drain
from pai_formats.problems import PaiError, Problem
from pai_management.agents.draining import await_drained, mark_draining
from pai_management.cluster.lock import cluster_lock
from pai_management.config import Configuration
from pai_management.config.editing import plan_edit
from pai_management.config.model import Agent
from pai_management.config.splicing import Changes
from pai_management.gpus import check_shares
from pai_management.progress import Progress
from pai_management.services import Cluster, load_catalog, open_cluster, select, start_services

SERVICES = ("drivers", "rest-server")
"""The one hands out the cards, and the other places the tasks."""


def change_agents(
    config: Configuration, changes: Changes, how: Drain, progress: Progress
) -> Configuration:
    """Until the agents are drained, a failure or Ctrl-C leaves everything as it was."""
    wanted = plan_edit(config, changes).outcome
    leaving = agents_to_drain(config, wanted)
    with open_cluster(config) as cluster, cluster_lock(config, cluster.fleet, "paictl agent"):
        for machine in config.machines:
            if (shares := wanted.gpu_shares(machine)) != config.gpu_shares(machine):
                check_shares(cluster.fleet[machine.login], shares)
        try:
            if leaving:
                mark_draining(cluster.api, leaving, how)
                with progress.step(f"Drain {', '.join(agent.id for agent in leaving)}"):
                    await_drained(cluster.api, leaving, progress)
            # Planned again, since the admin may have edited the file in those hours.
            edit = plan_edit(config, changes)
            edit.write()
        except BaseException:
            mark_draining(cluster.api, ())
            raise
        _tell_services(replace(cluster, config=edit.outcome), progress)
        mark_draining(cluster.api, ())
    return edit.outcome


def agents_to_drain(before: Configuration, after: Configuration) -> list[Agent]:
    """Those that go, or get another pool or other cards."""

    def essence(agent: Agent) -> Agent:
        # With no cards on the machine, `auto` and `cpu` are the same.
        kept = agent.slot_type if agent.machine in with_cards else "cpu"
        return replace(agent, slot_type=kept, share=1, is_listed=True)

    with_cards = {machine.node_name for machine in before.machines if machine.hardware.gpus}
    staying = set(map(essence, after.services.agents))
    return [a for a in before.services.agents if a.is_enabled and essence(a) not in staying]


def _tell_services(cluster: Cluster, progress: Progress) -> None:
    catalog = load_catalog(cluster.config.folder)
    try:
        start_services(cluster, catalog, select(catalog, SERVICES, ()), progress, only_running=True)
    except PaiError as error:
        cause = "The configuration has the change, and the cluster may not have it yet."
        raise PaiError(*error.problems, Problem(cause, "Run this command again.")) from None
