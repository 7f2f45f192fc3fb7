"""Reading a trial's metrics, in full or thinned for a chart."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select, text
from sqlalchemy.orm import Session

from pai_platform.store.tracking_tables import PointRow, SeriesRow

# Of each stretch of steps, the lowest and the highest point, so that no spike is smoothed away.
# Arrays compare by their first number, and PostgreSQL takes NaN for the highest.
_THINNED = text("""
    WITH wanted AS NOT MATERIALIZED (
        SELECT * FROM metric_points WHERE series_id = :series AND step > :after
    ), ends AS (
        SELECT min(step) AS first, max(step) AS last FROM wanted
    ), extremes AS (
        SELECT min(ARRAY[value, step]) AS low, max(ARRAY[value, step]) AS high FROM wanted, ends
        GROUP BY div((step - first) * CAST(:stretches AS numeric), last - first + 1)
    )
    SELECT step, value, reported_at FROM wanted WHERE step IN (
        SELECT CAST(unnest(ARRAY[low[2], high[2]]) AS bigint) FROM extremes
        UNION SELECT unnest(ARRAY[first, last]) FROM ends
    )
    ORDER BY step
""")


@dataclass(frozen=True)
class Series:
    group: str
    name: str
    total: int
    """How many points it has, of which `points` may be a part."""
    points: list[tuple[int, float, datetime]]


def read_series(
    session: Session,
    trial_id: int,
    *,
    group: str | None,
    name: str | None,
    after_step: int,
    room: int,
    thinned_to: int | None,
) -> list[Series]:
    """The series share `room` points. Each gives its first ones, or if thinned its whole shape."""
    query = select(SeriesRow).where(SeriesRow.trial_id == trial_id)
    if group is not None:
        query = query.where(SeriesRow.group == group)
    if name is not None:
        query = query.where(SeriesRow.name == name)
    rows = session.scalars(query.order_by(SeriesRow.group, SeriesRow.name)).all()
    share = room // max(len(rows), 1)
    limit = share if thinned_to is None else min(share, thinned_to)
    found = []
    for row in rows:
        if thinned_to is not None and row.points > limit:
            stretches = (limit - 2) // 2
            points = session.execute(
                _THINNED, {"series": row.id, "after": after_step, "stretches": stretches}
            )
        else:
            points = session.execute(
                select(PointRow.step, PointRow.value, PointRow.reported_at)
                .where(PointRow.series_id == row.id, PointRow.step > after_step)
                .order_by(PointRow.step)
                .limit(limit)
            )
        found.append(Series(row.group, row.name, row.points, [tuple(point) for point in points]))
    return found
