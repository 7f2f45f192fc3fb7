"""The agents, their slots, and the tasks that hold those."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from pai_platform.jobs import policy
from pai_platform.jobs.allotment import slot_count
from pai_platform.jobs.states import State
from pai_platform.jobs.tasks import pod_name
from pai_platform.settings import Pool, Settings
from pai_platform.store import Database
from pai_platform.store.job_tables import AttemptRow, JobRow, NodeRow, RunRow, UsageRow


@dataclass(frozen=True)
class Holder:
    """A task that has its place on an agent."""

    pod: str
    user: str
    job: str
    """`user~name`."""
    gpus: int
    cpus: int


@dataclass(frozen=True)
class SlotStatus:
    index: int
    device: str
    holder: Holder | None
    uuid: str = ""
    fault: str = ""


@dataclass(frozen=True)
class AgentStatus:
    id: str
    machine: str
    address: str
    pool: str
    registered_at: datetime
    slot_type: str
    unavailable: str
    """Why it takes no new tasks. Empty if it does."""
    is_draining: bool
    holders: Sequence[Holder]
    slots: Sequence[SlotStatus]

    @property
    def free_slot_count(self) -> int:
        """Those that a new task could have."""
        return 0 if self.unavailable else sum(not (s.holder or s.fault) for s in self.slots)

    @property
    def is_in_trouble(self) -> bool:
        return bool(self.unavailable) or any(slot.fault for slot in self.slots)


def list_agents(database: Database, settings: Settings) -> list[AgentStatus]:
    with database.transaction() as session:
        rows = session.scalars(select(NodeRow)).all()
        holders = _holders(session)
    pools = policy.pools(settings)
    return [
        AgentStatus(
            row.name,
            row.machine,
            row.address,
            row.pool,
            row.registered_at,
            row.slot_type,
            row.unavailable,
            row.is_draining,
            holders[row.name],
            list(_slots(row, holders[row.name], pools.get(row.pool, Pool()))),
        )
        for row in sorted(rows, key=lambda row: row.name)
    ]


def queued_jobs(database: Database) -> dict[str, int]:
    """By pool."""
    query = select(JobRow.pool, func.count()).group_by(JobRow.pool)
    queued = query.where(JobRow.completed_at.is_(None), JobRow.state == State.QUEUED)
    with database.transaction() as session:
        return dict(session.execute(queued).all())


def _holders(session: Session) -> dict[str, list[Holder]]:
    held = (UsageRow.node, UsageRow.username, UsageRow.job_name, UsageRow.gpus, UsageRow.cpus)
    query = (
        select(*held, JobRow.key, AttemptRow.number, RunRow.rank, RunRow.retry)
        .select_from(JobRow)
        .join(AttemptRow, AttemptRow.job_id == JobRow.id)
        .join(RunRow, RunRow.attempt_id == AttemptRow.id)
        .join(UsageRow, UsageRow.id == RunRow.usage_id)
        .where(JobRow.completed_at.is_(None), RunRow.ended_at.is_(None))
        .order_by(RunRow.id)
    )
    holders = defaultdict(list)
    for node, user, job, gpus, cpus, key, attempt, rank, retry in session.execute(query):
        pod = pod_name(key, attempt, rank, retry)
        holders[node].append(Holder(pod, user, f"{user}~{job}", gpus, cpus))
    return holders


def _slots(agent: NodeRow, holders: Sequence[Holder], pool: Pool) -> Iterator[SlotStatus]:
    # kubelet picks the card, so only the device plugin knows who has which.
    by_pod = {holder.pod: holder for holder in holders}
    for card in agent.cards:
        holder = by_pod.get((card["pod"] or "").rpartition("/")[2])
        yield SlotStatus(card["index"], card["model"], holder, card["uuid"], card["fault"])
    if agent.cards:
        return
    if agent.slot_type == "cpu":
        cores = min(pool.cores_per_slot, agent.cpu_millis // 1000)
        device = f"{cores} core{'s' * (cores != 1)}"
        in_order = (h for h in holders for _ in range(0, h.cpus, pool.cores_per_slot))
    else:
        device = agent.gpu_type
        in_order = (holder for holder in holders for _ in range(holder.gpus))
    for index in range(slot_count(agent, pool)):
        yield SlotStatus(index, device, next(in_order, None))
