"""What a job's tasks use of their processors, memory and cards."""

from collections.abc import Iterator
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import FiniteFloat

from pai_platform.portal.backend import Json
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.pages.job import Heading, JobPath, Number
from pai_platform.portal.rendering import link
from pai_platform.portal.visit import AnyVisit, Reader

router = APIRouter(prefix="/jobs/{job}/charts")

Chart = Literal["cpu", "memory", "gpu", "gpu-memory"]

# For each chart, the keys of its values and of their limit.
OF_TASKS = {"cpu": ("cpuCores", "cpuLimit"), "memory": ("memoryBytes", "memoryLimitBytes")}
OF_CARDS = {"gpu": ("utilization", ""), "gpu-memory": ("memoryBytes", "memoryTotalBytes")}
FEWEST_POINTS, MOST_POINTS = 10, 2000


@router.get("")
async def show_charts(
    visit: Reader, path: JobPath, role: str | None = None, attempt: Number = None
) -> Response:
    heading = await Heading.read(visit, path, attempt)
    chosen = {"role": role, "attempt": attempt}
    try:
        # One notice says that Prometheus is away, and not each chart in turn.
        address = link(f"{path}/metrics", points=FEWEST_POINTS, **chosen)
        metrics = await visit.backend.call("GET", address)
    except PageError as failure:
        if failure.code != "MonitoringOffError":
            raise
        return heading.page("charts", unavailable=failure)
    charts = [("cpu", _("CPU"), _("cores")), ("memory", _("Memory"), "bytes")]
    if heading.job.gpu_count:
        charts += [("gpu", _("GPU use"), "percent"), ("gpu-memory", _("GPU memory"), "bytes")]
    roles = [
        (name or _("All"), link(f"{path}/charts", role=name, attempt=attempt), name == role)
        for name in dict.fromkeys([None, *(task.role for task in heading.job.tasks)])
    ]
    counts = {"task_count": metrics["taskCount"], "tasks_shown": len(metrics["tasks"])}
    return heading.page(
        "charts", unavailable=None, charts=charts, roles=roles, chosen=chosen, **counts
    )


@router.get("/{chart}")
async def read_chart(
    visit: AnyVisit,
    path: JobPath,
    chart: Chart,
    role: str | None = None,
    attempt: Number = None,
    points: int = 300,
    start: Annotated[FiniteFloat | None, Query(ge=0, le=2**33)] = None,
    end: Annotated[FiniteFloat | None, Query(ge=0, le=2**33)] = None,
) -> Json:
    address = link(
        f"{path}/metrics",
        role=role,
        attempt=attempt,
        points=min(max(points, FEWEST_POINTS), MOST_POINTS),
        since=None if start is None else int(start * 1000),
        until=None if end is None else int(end * 1000),
    )
    return {"series": list(_series(await visit.backend.call("GET", address), chart))}


def _series(metrics: Json, chart: Chart) -> Iterator[Json]:
    times = [time / 1000 for time in metrics["times"]]
    key, limit_key = (OF_TASKS | OF_CARDS)[chart]
    scale, limits = 100 if chart == "gpu" else 1, set()
    for name, measured in _measured(metrics["tasks"], of_cards=chart in OF_CARDS):
        values = [value and value * scale for value in measured[key]]
        # The legend shows the last value, and the latest moment may not be measured yet.
        while values and values[-1] is None:
            values.pop()
        if values:
            limits.add(measured.get(limit_key))
            yield {"name": name, "x": times[: len(values)], "y": values}
    # Several limits would only clutter the chart. Each role alone has one.
    if len(limits) == 1 and (limit := limits.pop()):
        yield {"name": _("Limit"), "x": times, "y": [limit] * len(times), "dashed": True}


def _measured(tasks: list[Json], *, of_cards: bool) -> Iterator[tuple[str, Json]]:
    for task in tasks:
        name = f"{task['role']} {task['index']}"
        if not of_cards:
            yield name, task
        for card in task["gpus"] if of_cards else ():
            yield f"{name} · {card['machine']} GPU {card['index']}", card
