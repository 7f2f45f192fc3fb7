"""The agents that jobs may use: their pools, their room, and which take no tasks for now."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from dataclasses import asdict
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from pai_formats.agents import Drain
from pai_formats.gpus import AMD_RESOURCE
from pai_platform.jobs.controller.cluster import Cluster
from pai_platform.jobs.controller.division import divide
from pai_platform.jobs.controller.views import Node
from pai_platform.scheduler import Resources
from pai_platform.settings import DEFAULT, Agent, Settings
from pai_platform.store.job_tables import NodeRow

logger = logging.getLogger(__name__)

FIRST_QUARANTINE = timedelta(minutes=1)
LONGEST_QUARANTINE = timedelta(hours=1)

Holdings = Mapping[str, Mapping[str, Resources]]
"""What tasks hold, by machine and agent."""


class Machines:
    def __init__(self, session: Session, settings: Settings) -> None:
        self.to_vacate: set[str] = set()
        """Agents whose tasks an admin wants back in the queue."""
        self._session = session
        self._rows = {row.name: row for row in session.scalars(select(NodeRow))}
        self._pools = {
            node: name for name, pool in settings.pools.items() for node in pool.machines
        }
        self._listed: dict[str, dict[str, Agent]] = {}
        for name, agent in settings.agents.items():
            of_machine = self._listed.setdefault(agent.machine, {})
            if agent.is_enabled:
                of_machine[name] = agent

    @property
    def rows(self) -> Collection[NodeRow]:
        return self._rows.values()

    def refresh(
        self, cluster: Cluster, held: Holdings, with_strays: Set[str], pause: str, now: datetime
    ) -> None:
        """`with_strays` names the nodes where pods of ended runs may still be running.

        `pause` is what keeps tasks off all machines, if anything does.
        """
        workers = [node for _, node in sorted(cluster.nodes.items()) if node.is_worker]
        taken: dict[str, Resources] = defaultdict(Resources)
        for pod in cluster.other_pods.values():
            if pod.node and not pod.is_over:
                taken[pod.node] = taken[pod.node].plus(pod.requests)
        gone = set(self._rows)
        for node in workers:
            agents = self._agents_on(node.name)
            gone -= agents.keys()
            room = node.allocatable.minus(taken[node.name]).without_debt()
            parts = divide(room, {name: agent.share for name, agent in agents.items()})
            in_the_way = _in_the_way(held.get(node.name, {}), parts)
            for name, agent in agents.items():
                self._update(
                    name,
                    _description(agent, node, parts[name], room.gpus),
                    _hindrance(name, node, node.name in with_strays, in_the_way) or pause,
                    node,
                    now,
                )
        for name in gone:
            self._session.delete(self._rows.pop(name))
        self.to_vacate = {
            name for node in workers for name, how in node.drains.items() if how is Drain.REQUEUE
        }

    def blame(self, name: str, fault: str, now: datetime) -> None:
        """Keeps new tasks off an agent, for twice as long each time that it fails again."""
        row = self._rows.get(name)
        if row is None or _in_quarantine(row, now):
            return
        length = min(FIRST_QUARANTINE * 2 ** min(row.faults, 10), LONGEST_QUARANTINE)
        row.faults += 1
        row.last_fault, row.quarantined_until = fault, now + length
        row.unavailable = _quarantine_notice(row)
        logger.error("Machine %s is in quarantine for %s. %s", name, length, fault)

    def acquit(self, name: str, gpus: int, now: datetime) -> None:
        """A task has started there. Without GPUs, that proves nothing of a machine's cards."""
        row = self._rows.get(name)
        if row and row.faults and (gpus or not row.gpus) and not _in_quarantine(row, now):
            row.faults = 0

    def _agents_on(self, machine: str) -> Mapping[str, Agent]:
        if machine in self._listed:
            return self._listed[machine]
        return {machine: Agent(machine=machine, pool=self._pools.get(machine, DEFAULT))}

    def _update(
        self, name: str, wanted: dict[str, object], hindrance: str, node: Node, now: datetime
    ) -> None:
        if name not in self._rows:
            self._rows[name] = NodeRow(name=name, faults=0, last_fault="", registered_at=now)
            self._session.add(self._rows[name])
        row = self._rows[name]
        if not node.is_ready:
            hindrance = "not ready"
        elif _in_quarantine(row, now):
            hindrance = _quarantine_notice(row)
        state = {"unavailable": hindrance, "is_draining": name in node.drains}
        for column, value in (wanted | state).items():
            if getattr(row, column) != value:
                setattr(row, column, value)


def _description(agent: Agent, node: Node, part: Resources, all_gpus: int) -> dict[str, object]:
    takes_cards = agent.slot_type not in ("cpu", "none")
    resource = agent.gpu_resource or node.gpu_resource
    gpus = node.agents_gpus.get(resource, 0) if agent.gpu_resource else all_gpus * takes_cards
    cards = [card for card in node.cards if takes_cards and card.resource == resource]
    slot_type: str = agent.slot_type
    if slot_type == "auto":
        maker = "rocm" if resource == AMD_RESOURCE else "cuda"
        slot_type = maker if gpus or cards or agent.gpu_resource else "cpu"
    return {
        "machine": node.name,
        "address": node.address,
        "pool": agent.pool,
        "machine_type": node.machine_type,
        "gpu_type": node.gpu_type if takes_cards else "",
        "slot_type": slot_type,
        "cards": [asdict(card) for card in cards],
        **part._replace(gpus=gpus)._asdict(),
    }


def _in_the_way(held: Mapping[str, Resources], parts: Mapping[str, Resources]) -> set[str]:
    """Agents whose tasks hold more than their part, since the machine was divided anew."""
    return {
        agent
        for agent, amount in held.items()
        if agent not in parts or not parts[agent].holds(amount._replace(gpus=0))
    }


def _hindrance(agent: str, node: Node, has_strays: bool, in_the_way: Set[str]) -> str:
    if agent in node.drains:
        return "draining"
    if others := in_the_way - {agent}:
        return f"waiting for room that tasks of {min(others)} still hold"
    return node.barred or ("still ending tasks that were given up" if has_strays else "")


def _in_quarantine(row: NodeRow, now: datetime) -> bool:
    return row.quarantined_until is not None and now < row.quarantined_until


def _quarantine_notice(row: NodeRow) -> str:
    return f"in quarantine after a fault ({row.last_fault.rstrip('.')})"
