"""What the shapes on the wire share."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from pai_formats.problems import Problem
from pai_platform.accounts import NAME_PATTERN
from pai_platform.api.bodies import JsonOrFormRoute

Name = Annotated[str, Field(pattern=NAME_PATTERN)]
NewPassword = Annotated[str, Field(min_length=6, max_length=1024)]
Sha256 = Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
ShortText = Annotated[str, Field(max_length=1024)]


def _in_utc(time: datetime) -> datetime:
    try:
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError(f"{time} is out of range") from None


UtcTime = Annotated[datetime, AfterValidator(_in_utc)]
"""ISO 8601, in UTC unless it says otherwise."""


class Wire(BaseModel):
    """Python's spelling here, JavaScript's there."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Done(Wire):
    message: str


class Remark(Wire):
    where: str
    cause: str
    fix: str

    @classmethod
    def of(cls, problem: Problem) -> "Remark":
        return cls(where=problem.where, cause=problem.cause, fix=problem.fix)


class Refusal(Wire):
    code: str
    message: str
    problems: list[Remark] | None = None


def new_router(tag: str) -> APIRouter:
    return APIRouter(
        tags=[tag],
        route_class=JsonOrFormRoute,
        responses={"4XX": {"model": Refusal}, 503: {"model": Refusal}},
    )


def milliseconds(time: datetime | None) -> int | None:
    return None if time is None else int(time.timestamp() * 1000)


def comma_list(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))
