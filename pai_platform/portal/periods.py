"""A period as a form gives it: whole days in UTC, with the last one included."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated

from fastapi import Depends
from pydantic import BeforeValidator, Field

Day = Annotated[
    Annotated[date, Field(ge=date(2000, 1, 1), le=date(2999, 12, 31))] | None,
    BeforeValidator(lambda text: text or None),
]


@dataclass(frozen=True)
class Period:
    since: Day = None
    until: Day = None

    def for_rest(self) -> dict[str, str]:
        ends = {"since": self.since, "until": self.until and self.until + timedelta(days=1)}
        return {name: day.isoformat() for name, day in ends.items() if day}


ChosenPeriod = Annotated[Period, Depends()]
