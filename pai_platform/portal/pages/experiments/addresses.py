"""What these pages' addresses hold."""

from typing import Annotated

from fastapi import Path, Query

MAX_COMPARED = 16

Id = Annotated[int, Path(ge=0, lt=2**63)]
PageNumber = Annotated[int, Query(alias="page", ge=1, le=10**6)]
TrialIds = Annotated[list[int], Query(alias="trial", default_factory=list)]
