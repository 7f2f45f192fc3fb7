"""The templates, and the helpers that they call. Every value is escaped."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from pai_formats.problems import Problem
from pai_platform.portal.assets import asset

PAGE_SIZE = 25


@dataclass(frozen=True)
class Page:
    """One page, counted from 1, of a list of `total` rows."""

    number: int
    total: int

    @property
    def start(self) -> int:
        return (self.number - 1) * PAGE_SIZE

    @property
    def end(self) -> int:
        return min(self.start + PAGE_SIZE, self.total)

    @property
    def last(self) -> int:
        return max(1, math.ceil(self.total / PAGE_SIZE))


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)


def link(path: str, **query: object) -> str:
    """With no host, so that it holds behind the gateway or a forwarded port too."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def job_path(job: str) -> str:
    """Of `user~name`, both here and under the REST server's /api/v2."""
    return f"/jobs/{quote(job, safe='')}"


def _duration(start: datetime, end: datetime | None = None) -> str:
    seconds = max(0, int(((end or datetime.now(UTC)) - start).total_seconds()))
    minutes, hours, days = seconds // 60, seconds // 3600, seconds // 86400
    if days:
        return f"{days} d {hours % 24} h"
    if hours:
        return f"{hours} h {minutes % 60} min"
    return f"{minutes} min" if minutes else f"{seconds} s"


def _prose(text: str) -> Markup:
    """Messages put commands and keys in backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def _line(problem: Problem) -> int | None:
    found = re.search(r":(\d+)$", problem.where)
    return int(found[1]) if found else None


_templates = Environment(
    loader=PackageLoader("pai_platform.portal"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(asset=asset, link=link, job_path=job_path, duration=_duration)
_templates.filters.update(prose=_prose, line=_line)
