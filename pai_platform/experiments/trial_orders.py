"""The ways to sort trials. A `-` before one turns it round; those with no value stay last."""

from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import ColumnElement, SQLColumnExpression, func

from pai_platform.store.experiment_tables import TrialRow

_KEYS: dict[str, SQLColumnExpression[Any]] = {
    "id": TrialRow.id,
    "best": TrialRow.score,
    "latest": TrialRow.latest_value,
    "step": TrialRow.step,
    "duration": func.coalesce(TrialRow.ended_at, func.now()) - TrialRow.created_at,
}

TrialOrder = Annotated[str, Field(pattern=rf"^-?({'|'.join(_KEYS)}|axis[0-9]{{1,3}})$")]


def sort_key(order: TrialOrder) -> ColumnElement[Any]:
    name = order.removeprefix("-")
    key = _KEYS[name] if name in _KEYS else TrialRow.point[int(name[len("axis") :])].as_float()
    return (key.desc() if order.startswith("-") else key.asc()).nulls_last()
