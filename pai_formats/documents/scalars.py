"""What an unquoted value means: YAML 1.2's core schema, so `no` is text and `1e-4` a number."""

import math
import re
from collections.abc import Callable

Scalar = str | int | float | bool | None
Resolver = Callable[[str], Scalar]

_WORDS: dict[str, bool | float | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
    **{
        sign + word: float(f"{sign}inf")
        for sign in ("", "+", "-")
        for word in (".inf", ".Inf", ".INF")
    },
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]+)"
    r"|(?P<prefixed>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
)
_GROUPED = re.compile(r"[-+]?[1-9][0-9]*(?:_[0-9]+)+(?:\.[0-9]*)?")
_LONGEST_NUMBER = 100


def resolve(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    number = _NUMBER.fullmatch(text) if len(text) <= _LONGEST_NUMBER else None
    if number is None:
        return text
    if number["decimal"]:
        return int(text)
    return int(text, 0) if number["prefixed"] else float(text)


def resolve_grouped(text: str) -> Scalar:
    """Also takes `10_000` for a number, as Determined does."""
    is_grouped = len(text) <= _LONGEST_NUMBER and _GROUPED.fullmatch(text)
    return resolve(text.replace("_", "") if is_grouped else text)
