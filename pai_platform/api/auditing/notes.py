"""What a route tells the auditor about the request in hand."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from pydantic import BaseModel


@dataclass
class Notes:
    action: str = ""
    target: str = ""
    detail: str = ""
    each: Mapping[str, str] = field(default_factory=dict)
    login: str | None = None
    error: str = ""
    body: tuple[type[BaseModel], object] | None = None
    is_left_out: bool = False


_notes: ContextVar[Notes] = ContextVar("audit notes")


def note(*, action: str = "", target: str = "", detail: str = "") -> None:
    notes = _current()
    notes.action, notes.target = action or notes.action, target or notes.target
    notes.detail = detail or notes.detail


def note_each(details: Mapping[str, str]) -> None:
    """For a change to many things: each target gets an entry, with its detail."""
    _current().each = details


def note_login(username: str, by: str = "") -> None:
    """It is recorded even if it is a GET."""
    note(action="log_in", detail=by)
    _current().login = username


def note_error(code: str) -> None:
    _current().error = code


def note_body(model: object, decoded: object) -> None:
    if isinstance(model, type) and issubclass(model, BaseModel):
        _current().body = (model, decoded)


def leave_out() -> None:
    """For a request that has changed nothing, such as a dry run."""
    _current().is_left_out = True


@contextmanager
def taking_notes() -> Iterator[Notes]:
    token = _notes.set(notes := Notes())
    try:
        yield notes
    finally:
        _notes.reset(token)


def _current() -> Notes:
    return _notes.get(None) or Notes()
