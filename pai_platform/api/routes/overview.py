"""The cluster and its queue, a page at a time."""

from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field

from pai_platform import jobs
from pai_platform.api.access import Reader, Viewer
from pai_platform.api.dependencies import DatabaseDep, SettingsDep
from pai_platform.api.routes.agents import Agent, Pool, describe_pools
from pai_platform.api.wire import ShortText, Wire, milliseconds, new_router
from pai_platform.jobs import agents
from pai_platform.jobs.agents import AgentStatus

router = new_router("cluster")

Condition = Literal["free", "busy", "trouble"]
CONDITIONS: dict[Condition, Callable[[AgentStatus], bool]] = {
    "free": lambda agent: agent.free_slot_count > 0,
    "busy": lambda agent: bool(agent.holders),
    "trouble": lambda agent: agent.is_in_trouble,
}


class PageOfPool(Wire):
    pool: ShortText = ""
    offset: int = Field(0, ge=0, le=2**31)
    limit: int = Field(100, ge=0, le=1000)


class AgentSelection(PageOfPool):
    id: ShortText = ""
    keyword: ShortText = Field("", description="Part of a name, an address, a model or a job.")
    condition: Condition | None = None


class QueueSelection(PageOfPool):
    vc: ShortText = ""


class Overview(Wire):
    pools: list[Pool]
    total_count: int
    data: list[Agent]


class QueuedJob(Wire):
    username: str
    name: str
    virtual_cluster: str
    pool: str
    priority: int
    gpu_count: int
    task_count: int
    queue_position: int | None
    """From 1, within its pool. Null until the scheduler has seen it."""
    reason: str
    submission_time: int | None


class Queue(Wire):
    lengths: dict[str, int]
    """Of each pool's queue, with everyone's jobs."""
    total_count: int
    data: list[QueuedJob]


@router.get("/cluster/overview")
def read_overview(
    wanted: Annotated[AgentSelection, Query()],
    viewer: Reader,
    database: DatabaseDep,
    settings: SettingsDep,
) -> Overview:
    """All pools, and a page of the agents, by name."""
    everywhere = agents.list_agents(database, settings)
    found = [agent for agent in everywhere if _is_wanted(agent, wanted, viewer)]
    return Overview(
        pools=describe_pools(everywhere, database, settings),
        total_count=len(found),
        data=[Agent.of(agent, viewer) for agent in found[wanted.offset :][: wanted.limit]],
    )


@router.get("/queue")
def read_queue(
    wanted: Annotated[QueueSelection, Query()], viewer: Reader, database: DatabaseDep
) -> Queue:
    """In the order in which they would start. Users see their own jobs, and admins everyone's."""
    query = jobs.JobQuery(
        usernames=() if viewer.sees_all else (str(viewer.username),),
        pools=(wanted.pool,) if wanted.pool else (),
        virtual_clusters=(wanted.vc,) if wanted.vc else (),
        states=(jobs.State.QUEUED,),
        order="queue_place",
        descending=False,
        offset=wanted.offset,
        limit=wanted.limit,
    )
    return Queue(
        lengths=agents.queued_jobs(database),
        total_count=jobs.count_jobs(database, query),
        data=[_queued(job) for job in jobs.list_jobs(database, query)],
    )


def _is_wanted(agent: AgentStatus, wanted: AgentSelection, viewer: Viewer) -> bool:
    if wanted.pool not in ("", agent.pool) or wanted.id not in ("", agent.id):
        return False
    if wanted.condition and not CONDITIONS[wanted.condition](agent):
        return False
    held = (task.job for task in agent.holders if viewer.sees(task.user))
    words = (agent.id, agent.machine, agent.address, *{slot.device for slot in agent.slots}, *held)
    return wanted.keyword.lower() in "\n".join(words).lower()


def _queued(job: jobs.JobSummary) -> QueuedJob:
    return QueuedJob(
        username=job.username,
        name=job.name,
        virtual_cluster=job.virtual_cluster,
        pool=job.pool,
        priority=job.priority,
        gpu_count=job.gpu_count,
        task_count=job.task_count,
        queue_position=job.queue_place,
        reason=job.reason,
        submission_time=milliseconds(job.submitted_at),
    )
