"""What jobs have used, from the ledger."""

import csv
import io
from datetime import UTC, datetime
from typing import Literal

from fastapi import Response

from pai_platform import jobs
from pai_platform.api.access import AnyToken
from pai_platform.api.dependencies import DatabaseDep
from pai_platform.api.wire import Wire, new_router
from pai_platform.errors import InvalidParametersError

router = new_router("usage")

GROUPINGS: dict[str, jobs.Grouping] = {
    "user": "username",
    "team": "virtual_cluster",
    "pool": "pool",
}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Usage(Wire):
    name: str
    gpu_hours: float
    cpu_hours: float
    memory_gib_hours: float


@router.get("", response_model=list[Usage], responses={200: {"content": {"text/csv": {}}}})
def report_usage(
    caller: AnyToken,
    database: DatabaseDep,
    by: Literal["user", "team", "pool"] = "user",
    since: datetime | None = None,
    until: datetime | None = None,
    format: Literal["json", "csv"] = "json",
) -> list[Usage] | Response:
    """Users see their own use, and admins everyone's. A team is a virtual cluster."""
    only = None if caller.user.is_admin else caller.user.name
    report = jobs.usage_report(database, [GROUPINGS[by]], _in_utc(since), _in_utc(until), only)
    rows = [
        Usage(
            name=line.group[GROUPINGS[by]],
            gpu_hours=round(line.gpu_hours, 6),
            cpu_hours=round(line.cpu_hours, 6),
            memory_gib_hours=round(line.memory_gib_hours, 6),
        )
        for line in report
    ]
    return rows if format == "json" else Response(_as_csv(by, rows), media_type="text/csv")


def _in_utc(time: datetime | None) -> datetime | None:
    if time is None:
        return None
    try:
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError:
        raise InvalidParametersError(f"{time} is out of range.") from None


def _as_csv(by: str, rows: list[Usage]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([by, "gpuHours", "cpuHours", "memoryGibHours"])
    for row in rows:
        # A spreadsheet would run a name that looks like a formula.
        name = f"'{row.name}" if row.name.startswith(FORMULA_STARTS) else row.name
        writer.writerow([name, row.gpu_hours, row.cpu_hours, row.memory_gib_hours])
    return text.getvalue()
