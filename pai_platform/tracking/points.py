"""Storing metrics, within the limits of one trial."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import select, text
from sqlalchemy.orm import Session

from pai_formats.metrics import MAX_POINTS, MAX_SERIES, VALIDATION, Report
from pai_platform import experiments
from pai_platform.store.tracking_tables import SeriesRow

RESERVED_SERIES, RESERVED_POINTS = 100, 1_000_000
"""The last of a trial's room is for validations, without which the search could not go on."""

# Three arrays make one short statement, however many points they hold.
# PostgreSQL leaves `xmax` at 0 in a row that it has inserted, and not replaced.
_UPSERT = text("""
    WITH stored AS (
        INSERT INTO metric_points (series_id, step, value, reported_at)
        SELECT *, now() FROM unnest(
            CAST(:series AS bigint[]), CAST(:steps AS bigint[]), CAST(:values AS float8[])
        )
        ON CONFLICT (series_id, step) DO UPDATE SET value = excluded.value, reported_at = now()
        RETURNING series_id, xmax = 0 AS is_new
    )
    UPDATE metric_series SET points = points + added
    FROM (SELECT series_id, count(*) AS added FROM stored WHERE is_new GROUP BY 1) AS counts
    WHERE id = series_id
""")


def show_to_searcher(session: Session, trial_id: int, reports: Iterable[Report]) -> None:
    """This takes the experiment's lock, and so comes before the record's."""
    if validations := [(step, values) for group, step, values in reports if group == VALIDATION]:
        experiments.report_validations(session, trial_id, validations)


def store_reports(session: Session, trial_id: int, reports: Iterable[Report]) -> str:
    """Needs the lock of the trial's record. Returns a warning if a limit kept any point out."""
    wanted: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for group, step, values in reports:
        for name, value in values.items():
            wanted[group, name][step] = value
    if not wanted:
        return ""

    query = select(SeriesRow).where(SeriesRow.trial_id == trial_id)
    rows = session.scalars(query.execution_options(populate_existing=True))
    known = {(row.group, row.name): row for row in rows}
    total = sum(row.points for row in known.values())
    warning = ""
    for (group, name), points in list(wanted.items()):
        is_new = (group, name) not in known
        if refusal := _refusal(group, len(known) + 1 if is_new else 0, total + len(points)):
            warning = refusal
            del wanted[group, name]
            continue
        total += len(points)
        if is_new:
            known[group, name] = SeriesRow(trial_id=trial_id, group=group, name=name)
            session.add(known[group, name])
    session.flush()

    columns = {
        "series": [known[key].id for key, points in wanted.items() for _ in points],
        "steps": [step for points in wanted.values() for step in points],
        "values": [value for points in wanted.values() for value in points.values()],
    }
    session.execute(_UPSERT, columns)
    return warning


def _refusal(group: str, series: int, points: int) -> str:
    reserve = group != VALIDATION
    if series > (most := MAX_SERIES - RESERVED_SERIES * reserve):
        return f"The trial has {most:,} metrics, so new ones are dropped. Keep steps out of names."
    if points > (most := MAX_POINTS - RESERVED_POINTS * reserve):
        return f"The trial has {most:,} points, so more of {group} are dropped. Report less often."
    return ""
