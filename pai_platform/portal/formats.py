"""Numbers, sizes and times as people read them. A dash stands for what is not known."""

import json
from datetime import UTC, datetime

from pai_platform.portal.i18n import _

UNKNOWN = "\N{EN DASH}"


def number(value: float | None, digits: int = 1) -> str:
    if value is None:
        return UNKNOWN
    text = f"{value:,.{digits}f}"
    return text.rstrip("0").removesuffix(".") if digits else text


def figure(value: object, digits: int = 4) -> str:
    """A metric or a hyperparameter, which may be of any size and any type. 0 `digits` is all."""
    if isinstance(value, float):
        return f"{value:.{digits}g}" if digits else repr(value)
    if value is None:
        return UNKNOWN
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def percent(ratio: float | None) -> str:
    return UNKNOWN if ratio is None else f"{ratio:.0%}"


def size(count: float | None) -> str:
    if count is None:
        return UNKNOWN
    units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]
    while count >= 1024 and len(units) > 1:
        count, units = count / 1024, units[1:]
    return f"{number(count)} {units[0]}"


def seconds(span: float | None) -> str:
    if span is None:
        return UNKNOWN
    whole = max(0, int(span))
    minutes, hours, days = whole // 60, whole // 3600, whole // 86400
    if days:
        return _("%(days)s d %(hours)s h", days=days, hours=hours % 24)
    if hours:
        return _("%(hours)s h %(minutes)s min", hours=hours, minutes=minutes % 60)
    if minutes:
        return _("%(minutes)s min", minutes=minutes)
    return _("%(seconds)s s", seconds=whole)


def duration(start: datetime, end: datetime | None = None) -> str:
    return seconds(((end or datetime.now(UTC)) - start).total_seconds())


def moment(time: datetime | float) -> datetime:
    """The REST server gives milliseconds."""
    if isinstance(time, datetime):
        return time.astimezone(UTC)
    return datetime.fromtimestamp(time / 1000, UTC)
