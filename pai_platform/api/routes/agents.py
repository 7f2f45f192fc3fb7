"""Pools, agents and slots."""

from datetime import datetime

from pai_client import VERSION
from pai_platform.api.access import Reader, Viewer
from pai_platform.api.dependencies import DatabaseDep, SettingsDep
from pai_platform.api.wire import Wire, new_router
from pai_platform.jobs import agents, policy
from pai_platform.settings import Settings
from pai_platform.store import Database

router = new_router("cluster")


class Slot(Wire):
    id: int
    device: str
    uuid: str
    fault: str
    is_used: bool
    allocation_id: str | None
    """The task's pod. Like the job, it is shown only to those who may read that job."""
    job: str | None

    @classmethod
    def of(cls, slot: agents.SlotStatus, viewer: Viewer) -> "Slot":
        shown = slot.holder if slot.holder and viewer.sees(slot.holder.user) else None
        return cls(
            id=slot.index,
            device=slot.device,
            uuid=slot.uuid,
            fault=slot.fault,
            is_used=slot.holder is not None,
            allocation_id=shown.pod if shown else None,
            job=shown.job if shown else None,
        )


class Agent(Wire):
    id: str
    version: str = VERSION
    machine: str
    address: str
    pool: str
    registered_at: datetime
    slot_type: str
    unavailable: str
    """Why it takes no new tasks. Empty if it does."""
    is_draining: bool
    task_count: int
    slots: list[Slot]

    @classmethod
    def of(cls, agent: agents.AgentStatus, viewer: Viewer) -> "Agent":
        slots = [Slot.of(slot, viewer) for slot in agent.slots]
        return cls(**vars(agent) | {"slots": slots}, task_count=len(agent.holders))


class Pool(Wire):
    name: str
    description: str
    scheduler: str
    fit: str
    is_default_compute: bool
    is_default_aux: bool
    virtual_clusters: list[str]
    """Whose members may use it. Empty: everyone may."""
    agent_count: int
    troubled_agent_count: int
    """Those that take no new tasks, or have a faulty card."""
    slot_count: int
    used_slot_count: int
    free_slot_count: int
    slot_types: list[str]
    queued_job_count: int


@router.get("/agents")
def list_agents(viewer: Reader, database: DatabaseDep, settings: SettingsDep) -> list[Agent]:
    return [Agent.of(agent, viewer) for agent in agents.list_agents(database, settings)]


@router.get("/pools")
def list_pools(_: Reader, database: DatabaseDep, settings: SettingsDep) -> list[Pool]:
    return describe_pools(agents.list_agents(database, settings), database, settings)


def describe_pools(
    everywhere: list[agents.AgentStatus], database: Database, settings: Settings
) -> list[Pool]:
    pools, queued = [], agents.queued_jobs(database)
    for name, pool in policy.pools(settings).items():
        own = [agent for agent in everywhere if agent.pool == name]
        slots = [slot for agent in own for slot in agent.slots]
        pools.append(
            Pool(
                name=name,
                description=pool.description,
                scheduler=pool.scheduler,
                fit=pool.fit,
                is_default_compute=name == settings.default_pools.compute,
                is_default_aux=name == settings.default_pools.aux,
                virtual_clusters=policy.teams_of(name, settings),
                agent_count=len(own),
                troubled_agent_count=sum(agent.is_in_trouble for agent in own),
                slot_count=len(slots),
                used_slot_count=sum(slot.holder is not None for slot in slots),
                free_slot_count=sum(agent.free_slot_count for agent in own),
                slot_types=sorted({agent.slot_type for agent in own if agent.slots}),
                queued_job_count=queued.get(name, 0),
            )
        )
    return pools
