"""CSV in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable

# In many locales a spreadsheet also starts a new cell after a semicolon, whatever the quotes say.
_FORMULA = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[ "]*[-=+@])|^(?=[\t\r])')


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(as_text, row) for row in rows)
    return text.getvalue()


def as_text(cell: object) -> object:
    """A spreadsheet would compute what starts like a formula, unless an apostrophe is before it."""
    return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell
