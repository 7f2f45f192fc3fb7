"""Metrics as scripts report them. Job images import this: Python 3.7's library is all it has."""

from __future__ import annotations

import json
import math
from typing import Any, Iterable, Iterator, Mapping, NamedTuple

from pai_formats.problems import PaiError, Problem

TRAINING, VALIDATION = "training", "validation"
LINE_MARK = b"PAI_METRICS "

MAX_NAME_LENGTH = 200
MAX_STEP = 2**53
MAX_SERIES = 1_000
MAX_POINTS = 10_000_000
"""Both are for one trial. A series is one name in one group."""
MAX_BATCH_POINTS = 5_000
MAX_LINE_BYTES = 2**16


class Report(NamedTuple):
    group: str
    step: int
    values: dict[str, float]


def checked_report(group: object, step: object, values: object) -> Report:
    """Takes the numbers of NumPy, PyTorch and TensorFlow too."""
    if not isinstance(values, Mapping):
        cause = f"The metrics of {group!r:.50} are not names with numbers."
        raise PaiError(Problem(cause, 'Give them as in {"loss": 0.3}.'))
    numbers = {checked_name(name): _number(name, value) for name, value in values.items()}
    return Report(checked_name(group), checked_step(step), numbers)


def checked_name(name: object) -> str:
    if isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable():
        return name
    fix = f"Use 1 to {MAX_NAME_LENGTH} printable characters."
    raise PaiError(Problem(f"{name!r:.50} cannot name a metric or a group.", fix))


def checked_step(step: Any) -> int:
    try:
        if int(step) == step and 0 <= step <= MAX_STEP:
            return int(step)
    except (TypeError, ValueError, OverflowError):
        pass
    fix = "Count batches or epochs, in whole numbers from 0."
    raise PaiError(Problem(f"{step!r:.50} is not a step.", fix))


def printed_reports(line: bytes) -> list[Report]:
    """What a line of a script's output reports. A logger's prefix may come before the mark."""
    if LINE_MARK not in line:
        return []
    fix = 'Print PAI_METRICS {"step": 1, "validation": {"accuracy": 0.9}}, on one line.'
    if len(line) > MAX_LINE_BYTES:
        raise PaiError(Problem(f"The line is longer than {MAX_LINE_BYTES:,} bytes.", fix))
    try:
        text = line.partition(LINE_MARK)[2].decode().lstrip()
        groups = json.JSONDecoder().raw_decode(text)[0]
        step = groups.pop("step")
    except (ValueError, RecursionError, AttributeError, KeyError, TypeError):
        raise PaiError(Problem("The line is not a JSON object with a step.", fix)) from None
    return [checked_report(group, step, values) for group, values in groups.items()]


def in_batches(reports: Iterable[Report]) -> Iterator[list[Report]]:
    """Of a size that the server takes. No report is split."""
    batch: list[Report] = []
    points = 0
    for report in reports:
        if batch and points + len(report.values) > MAX_BATCH_POINTS:
            yield batch
            batch, points = [], 0
        batch.append(report)
        points += len(report.values) or 1
    if batch:
        yield batch


def to_json(value: float) -> float | str:
    """JSON has no such numbers, so they go as the words that `float` and JavaScript read."""
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def _number(name: object, value: Any) -> float:
    try:
        # PyTorch's `float` warns of a tensor that has a gradient.
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        cause = f"The metric {name!r} is {value!r:.50}, which is not one number."
        raise PaiError(Problem(cause, "Report its mean, or each part by a name.")) from None
