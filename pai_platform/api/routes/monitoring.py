"""What Prometheus knows: a job's use over time, the machines' load, and the alerts."""

from dataclasses import asdict
from typing import Annotated

from fastapi import Query
from pydantic import Field

from pai_platform import jobs, monitoring
from pai_platform.api.access import AnyToken, require_admin
from pai_platform.api.dependencies import DatabaseDep, PrometheusDep
from pai_platform.api.job_access import ReadableJob
from pai_platform.api.wire import Wire, milliseconds, new_router
from pai_platform.monitoring.history import Values, task_histories, time_grid
from pai_platform.store import utc_now

router = new_router("monitoring")

MOST_TASKS = 32

Number = Annotated[int | None, Query(ge=0, le=10**6)]
Machines = Annotated[
    list[Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,253}$")]],
    Query(default_factory=list, max_length=100, description="Only these. The default is all."),
]
Moment = Annotated[int | None, Query(ge=0, le=10**14, description="In milliseconds since 1970.")]


class CardSeries(Wire):
    machine: str
    index: int
    uuid: str
    memory_total_bytes: float | None
    utilization: Values
    memory_bytes: Values


class TaskSeries(Wire):
    role: str
    index: int
    cpu_limit: int
    memory_limit_bytes: int
    cpu_cores: Values
    memory_bytes: Values
    gpus: list[CardSeries]


class JobMetrics(Wire):
    times: list[int]
    step_seconds: int
    task_count: int
    """How many match and have started, listed or not."""
    tasks: list[TaskSeries]


class CardLoad(Wire):
    index: int
    uuid: str
    is_healthy: bool
    utilization: float | None
    memory_bytes: float | None
    memory_total_bytes: float | None
    temperature_celsius: float | None
    power_watts: float | None


class MachineLoad(Wire):
    name: str
    is_up: bool
    cpu: float | None
    memory: float | None
    disk: float | None
    gpus: list[CardLoad]


class Alert(Wire):
    name: str
    severity: str
    machine: str | None
    summary: str
    fix: str
    starts_at: int
    labels: dict[str, str]


@router.get("/jobs/{job}/metrics")
def read_job_metrics(
    job: ReadableJob,
    database: DatabaseDep,
    prometheus: PrometheusDep,
    attempt: Number = None,
    role: str | None = None,
    index: Number = None,
    since: Moment = None,
    until: Moment = None,
    points: Annotated[int, Query(ge=10, le=2000)] = 300,
) -> JobMetrics:
    detail = jobs.job_detail(database, job.user, job.name, attempt)
    matching = [
        task
        for task in detail.tasks
        if role in (None, task.role) and index in (None, task.index)
        if any(run.started_at for run in task.runs)
    ]
    tasks, scrape_seconds = matching[:MOST_TASKS], prometheus.settings.scrape_seconds
    runs = [run for task in tasks for run in task.runs]
    start = min((run.started_at.timestamp() for run in runs if run.started_at), default=0)
    end = max(((run.ended_at or utc_now()).timestamp() for run in runs), default=0)
    start, end = max(start, (since or 0) / 1000), end if until is None else min(end, until / 1000)
    if end <= start:
        return JobMetrics(times=[], step_seconds=scrape_seconds, task_count=len(matching), tasks=[])

    times = time_grid(start, end, points, scrape_seconds)
    histories = task_histories(prometheus, [[r.pod for r in task.runs] for task in tasks], times)
    sizes = {each.name: each.resources for each in detail.job.roles}
    return JobMetrics(
        times=[at * 1000 for at in times],
        step_seconds=times.step,
        task_count=len(matching),
        tasks=[
            TaskSeries(
                role=task.role,
                index=task.index,
                cpu_limit=sizes[task.role].cpus,
                memory_limit_bytes=sizes[task.role].memory_mib * 2**20,
                cpu_cores=history.cpu_cores,
                memory_bytes=history.memory_bytes,
                gpus=[CardSeries(**vars(card)) for card in history.gpus],
            )
            for task, history in zip(tasks, histories, strict=True)
        ],
    )


@router.get("/load")
def list_loads(_: AnyToken, prometheus: PrometheusDep, machine: Machines) -> list[MachineLoad]:
    return [MachineLoad(**asdict(load)) for load in monitoring.machine_loads(prometheus, machine)]


@router.get("/alerts")
def list_alerts(caller: AnyToken, prometheus: PrometheusDep) -> list[Alert]:
    require_admin(caller)
    return [
        Alert(**vars(alert) | {"starts_at": milliseconds(alert.starts_at)})
        for alert in monitoring.firing_alerts(prometheus)
    ]
