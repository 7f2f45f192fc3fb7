"""A job file that is being written, with all that the page shows of it."""

import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from pai_formats.jobs import parse_job
from pai_formats.problems import PaiError, Problem
from pai_platform.portal.job_form.fields import SOURCE, JobForm


@dataclass(frozen=True)
class Draft:
    text: str
    form: JobForm | None
    faults: Sequence[Problem]
    warnings: Sequence[Problem]

    @classmethod
    def of(cls, text: str) -> "Draft":
        form = None
        try:
            form = JobForm(text)
            return cls(text, form, (), parse_job(text, SOURCE).warnings)
        except PaiError as error:
            return cls(text, form, error.problems, ())


def with_change(text: str, field: str, typed: str) -> str:
    """A text that cannot be read stays as it is."""
    with suppress(PaiError):
        form = JobForm(text)
        form.change(field, typed)
        return form.text
    return text


def fresh_name(name: str) -> str:
    """A clone's clone does not grow longer."""
    return f"{re.sub('-[0-9a-f]{4}$', '', name)[:250]}-{secrets.token_hex(2)}"
