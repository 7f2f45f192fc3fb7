"""From a number of slots, as Determined's files ask for them, to a job's place and size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import select

from pai_formats.jobs import Resources
from pai_formats.jobs.model import DEFAULT_PRIORITY
from pai_platform.accounts import User
from pai_platform.errors import ForbiddenUserError, NoEnoughQuotaError, UnavailableError
from pai_platform.jobs import policy
from pai_platform.settings import DEFAULT, Pool, Settings
from pai_platform.store import Database
from pai_platform.store.job_tables import NodeRow

SlotType = Literal["cpu", "cuda", "rocm"]


@dataclass(frozen=True)
class Allotment:
    virtual_cluster: str
    pool: str
    slot_type: SlotType
    tasks: int
    slots_per_task: int
    resources: Resources
    """Of one task."""
    image: str
    priority: int
    """This and the image are for a file that names none."""


def allot(
    database: Database,
    settings: Settings,
    user: User,
    pool: str | None,
    slots: int,
    *,
    single_node: bool = False,
) -> Allotment:
    name = pool or (settings.default_pools.compute if slots else settings.default_pools.aux)
    name = policy.pool_called(name, settings)
    keys, team = policy.pools(settings)[name], _team_for(user, name, settings)
    slot_type, agents = _agents_of(database, name, with_slots=slots > 0)
    tasks, slots_per_task = _shape(slots, [slot_count(a, keys) for a in agents], single_node)
    if not tasks:
        counts = sorted((slot_count(agent, keys) for agent in agents), reverse=True)
        how = "on one agent" if single_node else "in equal tasks"
        raise NoEnoughQuotaError(
            f"Pool {name} cannot give {slots} slots {how}. It has {sum(counts)} in all, and its "
            f"largest agent has {counts[0]}. Ask for fewer, or name another pool."
        )
    large_enough = [agent for agent in agents if slot_count(agent, keys) >= slots_per_task]
    return Allotment(
        team,
        name,
        slot_type,
        tasks,
        slots_per_task,
        _task_size(slots_per_task, large_enough, keys),
        keys.default_images.get(slot_type) or settings.default_job_image,
        keys.default_priority or DEFAULT_PRIORITY,
    )


def slot_count(agent: NodeRow, pool: Pool) -> int:
    if agent.gpus or agent.slot_type != "cpu":
        return agent.gpus
    return agent.cpu_millis // 1000 // _cores_per_slot(agent, pool)


def _team_for(user: User, pool: str, settings: Settings) -> str:
    teams = policy.teams_of(pool, settings) or [DEFAULT]
    own = [team for team in teams if team in user.virtual_clusters]
    if not own:
        raise ForbiddenUserError(
            f"Pool {pool} is open only to the virtual clusters {', '.join(teams)}, and "
            f"{user.name} is in none of them. Ask an admin, or name another pool."
        )
    # Everybody is in `default`, so a team of one's own says more.
    return min(own, key=lambda team: (settings.virtual_clusters[team].is_disabled, team == DEFAULT))


def _agents_of(
    database: Database, pool: str, *, with_slots: bool
) -> tuple[SlotType, Sequence[NodeRow]]:
    """In a pool with cards, only those are slots."""
    with database.transaction() as session:
        everywhere = session.scalars(select(NodeRow)).all()
    if not everywhere:
        raise UnavailableError("The scheduler knows of no agent yet. See `pai agent list`.")
    agents = [agent for agent in everywhere if agent.pool == pool]
    if agents and not with_slots:
        return "cpu", agents
    for slot_type in ("cuda", "rocm", "cpu"):
        if of_type := [agent for agent in agents if agent.slot_type == slot_type]:
            return slot_type, of_type
    lacks = "slots" if agents else "agents"
    raise NoEnoughQuotaError(f"Pool {pool} has no {lacks}. `pai pool list` shows the others.")


def _shape(slots: int, counts: Sequence[int], single_node: bool) -> tuple[int, int]:
    """The fewest equal tasks that the agents can hold, and the slots of each. No tasks: none."""
    if slots <= max(counts):
        return 1, slots
    for each in () if single_node else range(max(counts), 0, -1):
        if slots % each == 0 and sum(count // each for count in counts) >= slots // each:
            return slots // each, each
    return 0, 0


def _task_size(slots: int, agents: Sequence[NodeRow], pool: Pool) -> Resources:
    """By the poorest agent, so that each of its slots can be in use at once."""
    sizes = [_part_of(agent, slots, pool) for agent in agents]
    return Resources(
        cpus=max(min(cpus for cpus, _ in sizes), 1),
        memory_mib=max(min(memory for _, memory in sizes), 1),
        gpus=0 if agents[0].slot_type == "cpu" else slots,
    )


def _part_of(agent: NodeRow, slots: int, pool: Pool) -> tuple[int, int]:
    cores = max(agent.cpu_millis // 1000, 1)
    if slots and agent.gpus:
        return cores * slots // agent.gpus, agent.memory_mib * slots // agent.gpus
    taken = slots * _cores_per_slot(agent, pool) or 1
    return taken, agent.memory_mib * taken // cores


def _cores_per_slot(agent: NodeRow, pool: Pool) -> int:
    """An agent with fewer cores than that is still one slot."""
    return max(min(pool.cores_per_slot, agent.cpu_millis // 1000), 1)
