"""The latest runs of the end-to-end test. They are kept in Kubernetes, to outlast an outage."""

from datetime import datetime

from pydantic import BaseModel, TypeAdapter, ValidationError

RESULT_CONFIG_MAP = "end-to-end-test-result"
HISTORY_KEY = "history"
KEPT = 96
LONGEST_DETAIL = 500


class Run(BaseModel):
    at: datetime
    ok: bool
    seconds: float
    detail: str
    count: int = 1
    """How many failures in a row, all of one cause, ended with this one."""


_HISTORY = TypeAdapter(list[Run])


def read_history(stored: str | None) -> list[Run]:
    """The newest first."""
    try:
        return _HISTORY.validate_json(stored or "[]")
    except ValidationError:
        return []


def extend_history(stored: str | None, run: Run) -> str:
    """In an outage the test fails every few seconds, which must not push all else out."""
    runs, run = read_history(stored), run.model_copy(update={"detail": run.detail[:LONGEST_DETAIL]})
    if runs and not run.ok and runs[0].detail == run.detail:
        run.count += runs.pop(0).count
    return _HISTORY.dump_json([run, *runs][:KEPT]).decode()
