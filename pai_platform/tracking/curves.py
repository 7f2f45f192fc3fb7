"""Metrics as a chart needs them: of several trials, within some steps, and only so many points."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import func, select, text
from sqlalchemy.orm import Session

from pai_platform.store.tracking_tables import PointRow, SeriesRow

# One short index scan for each stretch is faster than grouping all the points.
# Beyond 1e300 a sum could overflow, so such a value counts as infinite. NaN is above them all.
_STRETCHES = text("""
    SELECT stretch.*
    FROM generate_series(CAST(:first AS bigint), :last, :width) AS start, LATERAL (
        SELECT min(step) AS first, max(step) AS last, count(finite), sum(finite),
            min(finite), max(finite), max(value) FILTER (WHERE finite IS NULL)
        FROM metric_points, LATERAL (SELECT CASE WHEN abs(value) < 1e300 THEN value END) _(finite)
        WHERE series_id = :series AND step >= start AND step < start + :width
    ) AS stretch
    WHERE first IS NOT NULL
    ORDER BY first
""")


class Point(NamedTuple):
    """One that stands for a stretch of steps has their mean, with the lowest and the highest."""

    step: int
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Curve:
    trial_id: int
    group: str
    total: int
    points: list[Point]


def metric_names(session: Session, trial_ids: Sequence[int]) -> list[tuple[str, str]]:
    """Each group and name that one of the trials has reported."""
    query = select(SeriesRow.group, SeriesRow.name).where(SeriesRow.trial_id.in_(trial_ids))
    rows = session.execute(query.distinct().order_by(SeriesRow.name, SeriesRow.group))
    return [(group, name) for group, name in rows]


def read_curves(
    session: Session,
    trial_ids: Sequence[int],
    *,
    name: str,
    group: str | None,
    steps: tuple[int, int],
    points: int,
    room: int,
) -> list[Curve]:
    """Each has about `points` at most, and together they have about `room`."""
    query = select(SeriesRow).where(SeriesRow.trial_id.in_(trial_ids), SeriesRow.name == name)
    if group is not None:
        query = query.where(SeriesRow.group == group)
    rows = session.scalars(query.order_by(SeriesRow.trial_id, SeriesRow.group)).all()
    limit = max(1, min(points, room // max(len(rows), 1)))
    # The planner overrates these queries, and compiling one takes longer than running it.
    session.execute(text("SET LOCAL jit = off"))
    return [
        Curve(row.trial_id, row.group, row.points, list(_points(session, row.id, steps, limit)))
        for row in rows
    ]


def _points(session: Session, series: int, steps: tuple[int, int], limit: int) -> Iterator[Point]:
    first, last = _ends(session, series, *steps)
    wanted = (PointRow.series_id == series, PointRow.step.between(first, last))
    query = select(PointRow.step, PointRow.value).where(*wanted).order_by(PointRow.step)
    exact = session.execute(query.limit(limit + 1)).all()
    if len(exact) <= limit:
        yield from (Point(step, value, value, value) for step, value in exact)
        return
    span = {"first": first, "last": last, "width": (last - first) // limit + 1}
    stretches = session.execute(_STRETCHES, {"series": series, **span})
    for start, end, count, total, low, high, not_finite in stretches:
        if count:
            yield Point((start + end) // 2, total / count, low, high)
        if not_finite is not None:
            yield Point(end, *[not_finite * math.inf] * 3)


def _ends(session: Session, series: int, start: int, end: int) -> tuple[int, int]:
    """With one more point on either side, so that a line reaches the edges of its chart."""
    lowest, highest = (
        select(extreme(PointRow.step)).where(PointRow.series_id == series)
        for extreme in (func.min, func.max)
    )
    before, after = highest.where(PointRow.step <= start), lowest.where(PointRow.step >= end)
    first, last = session.execute(
        select(
            func.coalesce(before.scalar_subquery(), lowest.scalar_subquery(), 0),
            func.coalesce(after.scalar_subquery(), highest.scalar_subquery(), 0),
        )
    ).one()
    return first, last
