"""The templates, and the helpers that they call. Every value is escaped."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from pai_formats.problems import Problem
from pai_platform.portal import formats
from pai_platform.portal.assets import asset
from pai_platform.portal.i18n import LANGUAGES, translations

PAGE_SIZE = 25


@dataclass(frozen=True)
class Page:
    """One page, counted from 1, of a list of `total` rows."""

    number: int
    total: int
    size: int = PAGE_SIZE

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def end(self) -> int:
        return min(self.start + self.size, self.total)

    @property
    def last(self) -> int:
        return max(1, math.ceil(self.total / self.size))


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)


def link(path: str, /, **query: object) -> str:
    """With no host, so that it holds behind the gateway or a forwarded port too."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    page, mark, anchor = path.partition("#")
    return f"{page}?{urlencode(given, doseq=True)}{mark}{anchor}" if given else path


def job_path(job: str) -> str:
    """Of `user~name`, both here and under the REST server's /api/v2."""
    return f"/jobs/{quote(job, safe='')}"


def path_to(collection: str, name: str) -> str:
    """Both here and under the REST server's /api/v2."""
    return f"{collection}/{quote(name, safe='')}"


def _as_choices(names: Iterable[str]) -> list[tuple[str, str]]:
    return [(name, name) for name in names]


def _prose(text: str) -> Markup:
    """Messages put commands and keys in backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def _line(problem: Problem) -> int | None:
    found = re.search(r":(\d+)$", problem.where)
    return int(found[1]) if found else None


_templates = Environment(
    loader=PackageLoader("pai_platform.portal"),
    autoescape=True,
    auto_reload=False,
    extensions=["jinja2.ext.i18n"],
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.install_gettext_callables(  # type: ignore[attr-defined]
    gettext=lambda text: translations().gettext(text),
    ngettext=lambda one, many, number: translations().ngettext(one, many, number),
    pgettext=lambda context, text: translations().pgettext(context, text),
    newstyle=True,
)
_templates.globals.update(
    asset=asset, link=link, job_path=job_path, duration=formats.duration, languages=LANGUAGES
)
_templates.globals.update(path_to=path_to, as_choices=_as_choices)
_templates.filters.update(
    prose=_prose,
    line=_line,
    number=formats.number,
    figure=formats.figure,
    percent=formats.percent,
    bytes=formats.size,
    seconds=formats.seconds,
    moment=formats.moment,
)
