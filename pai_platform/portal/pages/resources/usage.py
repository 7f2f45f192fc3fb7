"""What jobs have used, by user, team or pool."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Response

from pai_platform.portal.i18n import _
from pai_platform.portal.lists import BYTE_ORDER_MARK, PageNumber, given, past_the_end
from pai_platform.portal.periods import ChosenPeriod, Period
from pai_platform.portal.rendering import Page
from pai_platform.portal.streams import attachment
from pai_platform.portal.visit import AnyVisit, Member

router = APIRouter()

RECENT_DAYS = (7, 30, 90, 365)
DEFAULT_DAYS = 30
CHARTED_NAMES = 7
NOON = time(12, tzinfo=UTC)
"""The chart shows local time, in which this is the same day nearly everywhere."""


@dataclass(frozen=True)
class Report:
    chosen: ChosenPeriod
    by: Literal["user", "team", "pool"] = "user"
    measure: Literal["gpuHours", "cpuHours", "memoryGibHours"] = "gpuHours"

    @property
    def period(self) -> Period:
        until = self.chosen.until or _today()
        return Period(self.chosen.since or _start_of(DEFAULT_DAYS, until), until)

    def for_rest(self) -> dict[str, str]:
        return {"by": self.by, **self.period.for_rest()}


ChosenReport = Annotated[Report, Depends()]


@router.get("/usage")
async def show_usage(visit: Member, report: ChosenReport, page: PageNumber = 1) -> Response:
    rows = await visit.backend.call("GET", "/usage", params=report.for_rest())
    rows.sort(key=lambda row: (-row[report.measure], -row["cpuHours"]))
    query = given(by=report.by, measure=report.measure, **asdict(report.chosen))
    shown = Page(page, len(rows))
    return past_the_end(shown, "/usage", query) or visit.page(
        "resources/usage.html",
        report=report,
        rows=rows,
        page=shown,
        query=query,
        recent={days: Period(_start_of(days, _today()), _today()) for days in RECENT_DAYS},
    )


@router.get("/usage.csv")
async def export_usage(visit: Member, report: ChosenReport) -> Response:
    answer = await visit.backend.send("GET", "/usage", params=report.for_rest() | {"format": "csv"})
    name = f"usage-by-{report.by}-{report.period.since}-to-{report.period.until}.csv"
    return Response(BYTE_ORDER_MARK + answer.text, media_type="text/csv", headers=attachment(name))


@router.get("/usage/chart")
async def chart_usage(visit: AnyVisit, report: ChosenReport) -> dict[str, Any]:
    """The largest users of the period, and the rest as one."""
    rows = await visit.backend.call("GET", "/usage/daily", params=report.for_rest())
    totals: dict[str, float] = defaultdict(float)
    for row in rows:
        totals[row["name"]] += row[report.measure]
    largest = [name for name, total in Counter(totals).most_common(CHARTED_NAMES) if total]
    bars = {name: defaultdict[str, float](float) for name in [*largest, ""]}
    for row in rows:
        bars.get(row["name"], bars[""])[row["day"]] += row[report.measure]

    days = _charted_days(report.period, [date.fromisoformat(row["day"]) for row in rows])
    times = [datetime.combine(day, NOON).timestamp() for day in days]
    series = [
        {"name": name or _("All others"), "x": times, "y": [hours[str(day)] for day in days]}
        for name, hours in bars.items()
        if any(hours.values())
    ]
    return {"series": series, "settled": True}


def _charted_days(period: Period, used: list[date]) -> list[date]:
    """All of the period, unless it is so long that the days with any use would be lost in it."""
    first, last = period.since, period.until
    assert first and last
    if (last - first).days > max(RECENT_DAYS):
        first, last = min(used, default=last), max(used, default=last)
    return [first + timedelta(days=count) for count in range((last - first).days + 1)]


def _start_of(days: int, last: date) -> date:
    return last - timedelta(days=days - 1)


def _today() -> date:
    return datetime.now(UTC).date()
