"""What jobs have used, from the ledger."""

from datetime import date
from typing import Any, Literal, Self

from fastapi import Response

from pai_formats.tables import csv_text
from pai_platform import jobs
from pai_platform.api.access import AnyToken
from pai_platform.api.dependencies import DatabaseDep
from pai_platform.api.wire import UtcTime, Wire, new_router

router = new_router("usage")

GROUPINGS: dict[str, jobs.Grouping] = {
    "user": "username",
    "team": "virtual_cluster",
    "pool": "pool",
}


class Usage(Wire):
    name: str
    gpu_hours: float
    cpu_hours: float
    memory_gib_hours: float

    @classmethod
    def of(cls, line: jobs.Usage, **more: Any) -> Self:
        [name] = line.group.values()
        return cls(
            name=name,
            gpu_hours=round(line.gpu_hours, 6),
            cpu_hours=round(line.cpu_hours, 6),
            memory_gib_hours=round(line.memory_gib_hours, 6),
            **more,
        )


class DailyUsage(Usage):
    day: date


@router.get("", response_model=list[Usage], responses={200: {"content": {"text/csv": {}}}})
def report_usage(
    caller: AnyToken,
    database: DatabaseDep,
    by: Literal["user", "team", "pool"] = "user",
    since: UtcTime | None = None,
    until: UtcTime | None = None,
    format: Literal["json", "csv"] = "json",
) -> list[Usage] | Response:
    """Users see their own use, and admins everyone's. A team is a virtual cluster."""
    only = None if caller.user.is_admin else caller.user.name
    report = jobs.usage_report(database, [GROUPINGS[by]], since, until, only)
    rows = [Usage.of(line) for line in report]
    return rows if format == "json" else Response(_as_csv(by, rows), media_type="text/csv")


@router.get("/daily")
def report_daily_usage(
    caller: AnyToken,
    database: DatabaseDep,
    by: Literal["user", "team", "pool"] = "user",
    since: UtcTime | None = None,
    until: UtcTime | None = None,
) -> list[DailyUsage]:
    """The same for each day, in UTC, on which anything was used."""
    only = None if caller.user.is_admin else caller.user.name
    report = jobs.daily_usage(database, GROUPINGS[by], since, until, only)
    return [DailyUsage.of(line, day=day) for day, line in report]


def _as_csv(by: str, rows: list[Usage]) -> str:
    header = (by, "gpuHours", "cpuHours", "memoryGibHours")
    return csv_text([header, *(row.model_dump().values() for row in rows)])
