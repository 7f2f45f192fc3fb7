"""Which job a path means, and whether the caller may read or change it.

A refusal is the same whether or not another user's job exists.
"""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Path, Request

from pai_platform import jobs
from pai_platform.api import auditing
from pai_platform.api.access import AnyToken, Reader, require_self_or_admin
from pai_platform.api.dependencies import DatabaseDep
from pai_platform.errors import InvalidParametersError, NoJobError
from pai_platform.store import Database

JobInPath = Annotated[str, Path(description="`user~name`, or the name of one of your own jobs.")]


@dataclass(frozen=True)
class JobName:
    user: str
    name: str

    def __str__(self) -> str:
        return f"{self.user}~{self.name}"

    @classmethod
    def parse(cls, text: str, default_user: str | None) -> "JobName":
        # v1 allows `~` in a job's name, but never in a user's.
        user, tilde, name = text.partition("~")
        if tilde:
            return cls(user, name)
        if default_user is None:
            raise NoJobError(f"Job {text} is not found. Name it as user~job.")
        return cls(default_user, text)


async def _readable(job: JobInPath, viewer: Reader) -> JobName:
    name = JobName.parse(job, viewer.username)
    viewer.require_sight_of(name.user)
    return name


async def _changeable(job: JobInPath, caller: AnyToken) -> JobName:
    name = JobName.parse(job, caller.user.name)
    auditing.note(target=str(name))
    require_self_or_admin(caller, name.user)
    return name


def _readable_v1(request: Request, job: str, viewer: Reader, database: DatabaseDep) -> JobName:
    name = _find_v1(request, job, database, viewer.username, among_all=viewer.sees_all)
    viewer.require_sight_of(name.user)
    return name


def _changeable_v1(request: Request, job: str, caller: AnyToken, database: DatabaseDep) -> JobName:
    name = _find_v1(request, job, database, caller.user.name, among_all=caller.user.is_admin)
    auditing.note(target=str(name))
    require_self_or_admin(caller, name.user)
    return name


ReadableJob = Annotated[JobName, Depends(_readable)]
ChangeableJob = Annotated[JobName, Depends(_changeable)]
ReadableJobV1 = Annotated[JobName, Depends(_readable_v1)]
ChangeableJobV1 = Annotated[JobName, Depends(_changeable_v1)]


def _find_v1(
    request: Request, job: str, database: Database, caller: str | None, *, among_all: bool
) -> JobName:
    """The oldest routes name no user, for a job's name was once unique in the whole cluster."""
    if owner := request.path_params.get("username"):
        return JobName(owner, job)
    if caller and jobs.count_jobs(database, jobs.JobQuery(usernames=(caller,), names=(job,))):
        return JobName(caller, job)
    if "~" in job or not among_all:
        return JobName.parse(job, caller)
    found = jobs.list_jobs(database, jobs.JobQuery(names=(job,), limit=2))
    if len(found) > 1:
        raise InvalidParametersError(f"Several users have a job {job}. Name it as user~job.")
    return JobName(found[0].username, job) if found else JobName.parse(job, caller)
