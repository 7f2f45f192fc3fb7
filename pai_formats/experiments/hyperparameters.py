"""The `hyperparameters` of a file: constants, choices and ranges, in groups to any depth."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from pai_formats.experiments.model import Choice, Constant, Hyperparameter, Range
from pai_formats.jobs.findings import Findings

MAX_VARYING = 1000
_LARGEST_INTEGER = 2**53
_KEYS = {
    "const": ("val",),
    "categorical": ("vals",),
    "int": ("minval", "maxval"),
    "double": ("minval", "maxval"),
    "log": ("base", "minval", "maxval"),
}


class _RefusedError(Exception):
    def __init__(self, key: str, cause: str, fix: str) -> None:
        self.key, self.cause, self.fix = key, cause, fix


def hyperparameters_of(
    group: Mapping[str, Any], is_grid: bool, findings: Findings
) -> tuple[Hyperparameter, ...]:
    leaves = tuple(_leaves(group, (), is_grid, findings))
    if sum(not isinstance(leaf, Constant) for leaf in leaves) > MAX_VARYING:
        cause = f"Over {MAX_VARYING:,} hyperparameters vary."
        findings.refuse(["hyperparameters"], cause, "Search fewer.")
    return leaves


def _leaves(
    group: Mapping[str, Any], above: tuple[str, ...], is_grid: bool, findings: Findings
) -> Iterator[Hyperparameter]:
    for name, value in group.items():
        path = (*above, name)
        if not (isinstance(value, dict) and value):
            yield Constant(path=path, val=value)
        elif "type" not in value:
            _warn_of_a_forgotten_type(path, value, findings)
            yield from _leaves(value, path, is_grid, findings)
        else:
            try:
                yield _typed(path, value, is_grid, findings)
            except _RefusedError as error:
                where = ["hyperparameters", *path, error.key]
                findings.refuse(where, f"{_name(path)} {error.cause}", error.fix)


def _typed(
    path: tuple[str, ...], keys: dict[str, Any], is_grid: bool, findings: Findings
) -> Hyperparameter:
    kind = str(keys["type"]).strip().lower()
    if kind not in _KEYS:
        fix = f"The types are {', '.join(_KEYS)}. Put a mapping that is a value under `const`."
        cause = f"has the unknown type `{kind[:40]}`."
        raise _RefusedError("type", cause, findings.suggest(kind, _KEYS, fix))
    known = ("type", *_KEYS[kind], *["count"] * ("minval" in _KEYS[kind]))
    if unknown := next((key for key in keys if key not in known), None):
        fix = findings.suggest(unknown, known, f"Its keys are: {', '.join(known)}.")
        raise _RefusedError(unknown, f"has `{unknown[:40]}`, which type {kind} does not take.", fix)
    if missing := next((key for key in _KEYS[kind] if key not in keys), None):
        raise _RefusedError("type", f"is of type {kind}, and needs `{missing}`.", "Add it.")

    if kind == "const":
        return Constant(path=path, val=keys["val"])
    if kind != "categorical":
        return _range(path, kind, keys, is_grid, findings)
    if not (isinstance(keys["vals"], list) and keys["vals"]):
        raise _RefusedError("vals", "needs a list of one or more `vals`.", "Write `vals: [a, b]`.")
    return Choice(path=path, vals=tuple(keys["vals"]))


def _range(
    path: tuple[str, ...], kind: str, keys: dict[str, Any], is_grid: bool, findings: Findings
) -> Range:
    number = _whole if kind == "int" else _number
    low, high = number(keys, "minval"), number(keys, "maxval")
    if low > high:
        raise _RefusedError("minval", "has a `minval` above its `maxval`.", "Swap them.")
    if not math.isfinite(high - low):
        raise _RefusedError("maxval", "has too wide a range.", "Narrow it.")
    base = _base(keys, low, high) if kind == "log" else None
    if base and 0 < low <= 0.01 and high <= 1:
        cause = (
            f"{_name(path)} goes from {base**low:.4g} to {base**high:.4g}: bounds are exponents."
        )
        fix = "For 1e-5 to 0.1, write `base: 10`, `minval: -5` and `maxval: -1`."
        findings.warn(["hyperparameters", *path, "minval"], cause, fix)

    if keys.get("count") is None and is_grid:
        raise _RefusedError("type", "needs a `count` in a grid.", "Say how many values to try.")
    count = 1 if keys.get("count") is None else _whole(keys, "count")
    if count < 1:
        raise _RefusedError("count", "has a `count` below 1.", "Say how many values to try.")
    if kind == "int":
        count = min(count, int(high - low) + 1)
    bounds = {"minval": low, "maxval": high, "base": base, "count": count}
    return Range.model_validate({"path": path, "type": kind, **bounds})


def _base(keys: dict[str, Any], low: float, high: float) -> float:
    base = _number(keys, "base")
    if base <= 0:
        raise _RefusedError("base", "needs a `base` above 0.", "Write `base: 10`.")
    try:
        math.pow(base, low), math.pow(base, high)
    except OverflowError:
        fix = "Its bounds are exponents: `maxval: 3` with `base: 10` means 1000."
        raise _RefusedError("maxval", "reaches numbers that are too large.", fix) from None
    return base


def _number(keys: dict[str, Any], key: str) -> float:
    value = keys[key]
    if isinstance(value, bool) or not isinstance(value, int | float):
        fix = "Write it like 0.001 or 1e-3, without quotes."
        raise _RefusedError(key, f"needs a number as its `{key}`.", fix)
    return float(value)


def _whole(keys: dict[str, Any], key: str) -> int:
    number = _number(keys, key)
    if not (number.is_integer() and abs(number) < _LARGEST_INTEGER):
        fix = "Write a whole number of at most 15 digits."
        raise _RefusedError(key, f"needs a whole number as its `{key}`.", fix)
    return int(number)


def _warn_of_a_forgotten_type(
    path: tuple[str, ...], keys: dict[str, Any], findings: Findings
) -> None:
    if "vals" in keys or {"minval", "maxval"} <= keys.keys():
        cause = f"{_name(path)} has no `type`, so it is a group of constants, and is not searched."
        findings.warn(["hyperparameters", *path], cause, "Add its `type`.")


def _name(path: tuple[str, ...]) -> str:
    return f"The hyperparameter `{'.'.join(path)[:100]}`"
