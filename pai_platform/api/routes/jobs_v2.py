"""Jobs, in API v2."""

from typing import Annotated, Literal

from fastapi import Query, Response

from pai_platform import jobs
from pai_platform.api import job_list
from pai_platform.api.access import AnyToken, Reader
from pai_platform.api.dependencies import ArtifactsDep, DatabaseDep, LimiterDep
from pai_platform.api.job_access import ChangeableJob, ReadableJob
from pai_platform.api.job_reading import JobReaderDep
from pai_platform.api.job_states import V2
from pai_platform.api.job_views import JobDetail, JobSummary
from pai_platform.api.submitting import DOCUMENTED_BODY, Accepted, SubmissionDep
from pai_platform.api.wire import Done, Wire, new_router
from pai_platform.errors import (
    ConflictJobError,
    InvalidProtocolError,
    NoJobSshInfoError,
    NoTagError,
)

router = new_router("jobs")

ANY_YAML = {"text/yaml": {"schema": {"type": "object"}}}


class ExecutionType(Wire):
    value: Literal["START", "STOP"]


class Tag(Wire):
    value: str


class YamlResponse(Response):
    media_type = "text/yaml"


@router.post("", status_code=202, openapi_extra=DOCUMENTED_BODY)
async def submit_job(submission: SubmissionDep) -> Accepted:
    return await submission.accept(refusal=InvalidProtocolError)


@router.get("", response_model=list[JobSummary] | job_list.JobPage)
def list_jobs(
    wanted: Annotated[job_list.Selection, Query()],
    viewer: Reader,
    database: DatabaseDep,
    limiter: LimiterDep,
) -> Response:
    """Users see their own jobs, and admins everyone's. The newest come first."""
    limiter.count_job_list(viewer.client)
    return job_list.respond(database, viewer, wanted, V2)


@router.get("/{job}", response_model=JobDetail)
async def read_job(name: ReadableJob, reader: JobReaderDep) -> Response:
    return await reader.answer(name, lambda: reader.view(name).job())


@router.delete("/{job}", status_code=202)
def delete_job(name: ChangeableJob, database: DatabaseDep, artifacts: ArtifactsDep) -> Done:
    """Erases a job that has ended, with its logs."""
    jobs.delete_job(database, artifacts, name.user, name.name)
    return Done(message=f"Job {name} is deleted.")


@router.get("/{job}/config", response_class=YamlResponse, responses={200: {"content": ANY_YAML}})
def read_config(name: ReadableJob, database: DatabaseDep) -> str:
    """The job's file, with its secrets hidden."""
    return jobs.job_config(database, name.user, name.name)


@router.put("/{job}/executionType", status_code=202)
def set_execution_type(
    name: ChangeableJob, body: ExecutionType, caller: AnyToken, database: DatabaseDep
) -> Done:
    if body.value == "STOP":
        jobs.stop_job(database, name.user, name.name, by=caller.user.name)
        return Done(message=f"Job {name} is told to stop.")
    job = jobs.job_summary(database, name.user, name.name)
    if job.stop_requested or job.completed_at:
        raise ConflictJobError(f"Job {name} cannot start again. Submit it under another name.")
    return Done(message=f"Job {name} is already under way.")


@router.put("/{job}/tag")
def add_tag(name: ChangeableJob, body: Tag, database: DatabaseDep) -> Done:
    jobs.add_tag(database, name.user, name.name, body.value)
    return Done(message=f"Job {name} has the tag {body.value}.")


@router.delete("/{job}/tag")
def remove_tag(name: ChangeableJob, body: Tag, database: DatabaseDep) -> Done:
    if not jobs.remove_tag(database, name.user, name.name, body.value):
        raise NoTagError(f"Job {name} has no tag {body.value}.")
    return Done(message=f"Job {name} no longer has the tag {body.value}.")


@router.get("/{job}/ssh", include_in_schema=False)
def read_ssh_info(name: ReadableJob, database: DatabaseDep) -> None:
    jobs.job_summary(database, name.user, name.name)
    raise NoJobSshInfoError(f"Job {name} has no SSH port. Its owner reaches it with `pai ssh`.")
