"""Kinds of value that both of OpenPAI's formats use."""

import re
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from pai_formats.documents import Text
from pai_formats.jobs.model import MAX_PORTS, MAX_TASKS

MAX_NAME_LENGTH = 255
IMAGE_RULE = "Write an image as [REGISTRY/]NAME[:TAG], with NAME in lower case and no http://."

_PATH_PART = r"[a-z0-9]++(?:(?:[.]|__?+|-++)[a-z0-9]++)*+"
_IMAGE = (
    r"(?:(?:[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++(?::[0-9]++)?|[A-Za-z0-9-]++:[0-9]++)/)?"
    rf"{_PATH_PART}(?:/{_PATH_PART})*+"
    r"(?::[A-Za-z0-9_][A-Za-z0-9_.-]{0,127})?(?:@sha256:[0-9a-f]{64})?"
)


class Section(BaseModel):
    """A mapping in a job file. A key with no value counts as left out."""

    model_config = ConfigDict(extra="forbid", defer_build=True)
    null_has_meaning: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        optional = {
            field.alias or name
            for name, field in cls.model_fields.items()
            if not field.is_required() and name not in cls.null_has_meaning
        }
        return {key: v for key, v in data.items() if v is not None or key not in optional}


def matching(pattern: str, rule: str, longest: int = MAX_NAME_LENGTH) -> AfterValidator:
    """Text that fits the pattern once the spaces around it are gone."""

    def check(text: str) -> str:
        text = text.strip()
        if len(text) > longest:
            raise ValueError(f"this has {len(text):,} characters.", f"Use at most {longest}.")
        if not re.fullmatch(pattern, text):
            # Before an @ there may be a password.
            shown = "this" if "@" in text else repr(text)
            raise ValueError(f"{shown} is not allowed." if text else "this is empty.", rule)
        return text

    return AfterValidator(check)


def not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("this should be a whole number.", "Write a number, not true or false.")
    return value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


ANY_CASE = BeforeValidator(_lower)

Whole = Annotated[int, Field(lt=2**31), BeforeValidator(not_boolean)]
Trimmed = Annotated[Text, AfterValidator(str.strip)]
Label = Annotated[Text, matching(r"[^\x00-\x1f]*", "Write it on one line.")]
ShellName = Annotated[
    Text,
    matching(
        r"[A-Za-z_][A-Za-z0-9_]*", "Use letters, digits and _, and do not start with a digit."
    ),
]
Image = Annotated[Text, matching(_IMAGE, IMAGE_RULE, longest=500)]

TaskCount = Annotated[Whole, Field(ge=1, le=MAX_TASKS)]
Cpus = Annotated[Whole, Field(ge=1, le=100_000)]
Gpus = Annotated[Whole, Field(ge=0, le=1000)]
Mebibytes = Annotated[Whole, Field(ge=0)]
PortCount = Annotated[Whole, Field(ge=1, le=MAX_PORTS)]
