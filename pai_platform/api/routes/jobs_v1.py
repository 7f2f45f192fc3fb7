"""Jobs, in API v1. This router is hung both at `/jobs` and at `/user/{username}/jobs`."""

import json
from typing import Annotated

from fastapi import Query, Request, Response

from pai_platform import jobs
from pai_platform.api import job_list
from pai_platform.api.access import AnyToken, Reader
from pai_platform.api.dependencies import ArtifactsDep, DatabaseDep, LimiterDep
from pai_platform.api.job_access import ChangeableJobV1, ReadableJobV1
from pai_platform.api.job_reading import JobReaderDep
from pai_platform.api.job_states import V1
from pai_platform.api.job_views import JobDetail, JobSummary
from pai_platform.api.routes import jobs_v2
from pai_platform.api.submitting import DOCUMENTED_BODY, Accepted, SubmissionDep
from pai_platform.api.wire import Done, new_router
from pai_platform.errors import InvalidParametersError

router = new_router("jobs, v1")


@router.post("", status_code=202, openapi_extra=DOCUMENTED_BODY)
async def submit_job(submission: SubmissionDep, response: Response) -> Accepted:
    accepted = await submission.accept(refusal=InvalidParametersError)
    if accepted.warnings:
        # As JSON's escapes leave it, the user's own text cannot break out of the header.
        causes = " ".join(warning.cause for warning in accepted.warnings)
        response.headers["X-Warning"] = json.dumps(causes[:300])[1:-1].strip()
    return accepted


@router.put("/{job}", status_code=202, openapi_extra=DOCUMENTED_BODY)
async def submit_named_job(job: str, submission: SubmissionDep, response: Response) -> Accepted:
    """The name in the path must be the file's."""
    return await submit_job(submission, response)


@router.get("", response_model=list[JobSummary] | job_list.JobPage)
def list_jobs(
    wanted: Annotated[job_list.Selection, Query()],
    request: Request,
    viewer: Reader,
    database: DatabaseDep,
    limiter: LimiterDep,
) -> Response:
    limiter.count_job_list(viewer.client)
    wanted.username = request.path_params.get("username", wanted.username)
    return job_list.respond(database, viewer, wanted, V1)


@router.get("/{job}", response_model=JobDetail)
async def read_job(name: ReadableJobV1, reader: JobReaderDep) -> Response:
    return await reader.answer(name, lambda: reader.view(name, dialect=V1).job())


@router.delete("/{job}", status_code=202)
def delete_job(name: ChangeableJobV1, database: DatabaseDep, artifacts: ArtifactsDep) -> Done:
    return jobs_v2.delete_job(name, database, artifacts)


@router.put("/{job}/executionType", status_code=202)
def set_execution_type(
    name: ChangeableJobV1, body: jobs_v2.ExecutionType, caller: AnyToken, database: DatabaseDep
) -> Done:
    return jobs_v2.set_execution_type(name, body, caller, database)


@router.get("/{job}/config")
def read_config(name: ReadableJobV1, database: DatabaseDep) -> Response:
    """JSON for a v1 job, and YAML for a v2 one."""
    is_v1 = jobs.job_summary(database, name.user, name.name).origin == "openpai-v1"
    text = jobs.job_config(database, name.user, name.name)
    return Response(text, media_type="application/json" if is_v1 else "text/yaml")


@router.get("/{job}/ssh", include_in_schema=False)
def read_ssh_info(name: ReadableJobV1, database: DatabaseDep) -> None:
    jobs_v2.read_ssh_info(name, database)
