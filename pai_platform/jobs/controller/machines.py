"""The workers that jobs may use: their pools, their room, and which are in quarantine."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Set
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from pai_platform.jobs.controller.cluster import Cluster
from pai_platform.jobs.controller.views import Node
from pai_platform.scheduler import Resources
from pai_platform.settings import DEFAULT, Settings
from pai_platform.store.job_tables import NodeRow

logger = logging.getLogger(__name__)

FIRST_QUARANTINE = timedelta(minutes=1)
LONGEST_QUARANTINE = timedelta(hours=1)


class Machines:
    def __init__(self, session: Session, settings: Settings) -> None:
        self._session = session
        self._rows = {row.name: row for row in session.scalars(select(NodeRow))}
        self._pools = {
            node: name for name, pool in settings.pools.items() for node in pool.machines
        }

    @property
    def rows(self) -> Iterable[NodeRow]:
        return self._rows.values()

    def refresh(self, cluster: Cluster, with_strays: Set[str], now: datetime) -> None:
        """`with_strays` names the nodes where pods of ended runs may still be running."""
        workers = {name: node for name, node in sorted(cluster.nodes.items()) if node.is_worker}
        for name in self._rows.keys() - workers.keys():
            self._session.delete(self._rows.pop(name))
        taken: dict[str, Resources] = defaultdict(Resources)
        for pod in cluster.other_pods.values():
            if pod.node and not pod.is_over:
                taken[pod.node] = taken[pod.node].plus(pod.requests)
        for name, node in workers.items():
            if name not in self._rows:
                self._rows[name] = NodeRow(name=name, faults=0, last_fault="")
                self._session.add(self._rows[name])
            row = self._rows[name]
            room = node.allocatable.minus(taken[name])
            wanted = {
                "pool": self._pools.get(name, DEFAULT),
                "machine_type": node.machine_type,
                "gpu_type": node.gpu_type,
                "unavailable": _unavailable(node, row, name in with_strays, now),
                **{kind: max(amount, 0) for kind, amount in room._asdict().items()},
            }
            for column, value in wanted.items():
                if getattr(row, column) != value:
                    setattr(row, column, value)

    def blame(self, name: str, fault: str, now: datetime) -> None:
        """Keeps new tasks off a machine, for twice as long each time that it fails again."""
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


def _unavailable(node: Node, row: NodeRow, has_strays: bool, now: datetime) -> str:
    if not node.is_ready:
        return "not ready"
    if _in_quarantine(row, now):
        return _quarantine_notice(row)
    return node.barred or ("still ending tasks that were given up" if has_strays else "")


def _in_quarantine(row: NodeRow, now: datetime) -> bool:
    return row.quarantined_until is not None and now < row.quarantined_until


def _quarantine_notice(row: NodeRow) -> str:
    return f"in quarantine after a fault ({row.last_fault.rstrip('.')})"
