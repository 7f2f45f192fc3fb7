"""From a request's body to a stored job, for both versions of the API."""

import json
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from pai_formats.documents import decode_text
from pai_formats.jobs import ParsedJob, parse_job
from pai_formats.problems import PaiError
from pai_platform import jobs, storage
from pai_platform.api import auditing, bodies, heavy_work
from pai_platform.api.access import AnyToken
from pai_platform.api.dependencies import ArtifactsDep, DatabaseDep, LimiterDep, SettingsDep
from pai_platform.api.spark_master import read_spark
from pai_platform.api.wire import Done, Remark
from pai_platform.errors import ApiError, ForbiddenUserError, InvalidParametersError
from pai_platform.jobs.hdfs_folders import with_hdfs

SOURCE = "job file"
LARGE_FILE_BYTES = 32_000

DOCUMENTED_BODY = {
    "requestBody": {
        "required": True,
        "description": "A job file: OpenPAI's v2 YAML or v1 JSON.",
        "content": {"text/yaml": {"schema": {"type": "string"}}},
    }
}


class Accepted(Done):
    status: int = 202
    name: str
    username: str
    warnings: list[Remark]


@dataclass(frozen=True)
class Submission:
    request: Request
    caller: AnyToken
    database: DatabaseDep
    artifacts: ArtifactsDep
    settings: SettingsDep
    limiter: LimiterDep

    async def accept(self, refusal: type[ApiError]) -> Accepted:
        user = self.caller.user.name
        if self.request.path_params.get("username", user) != user:
            raise ForbiddenUserError(f"You are {user}, and can submit jobs only as yourself.")
        self.limiter.count_submission(user)
        body = await self.request.body()
        return await heavy_work.run(
            lambda: self._store(_parse(body, refusal)), is_heavy=len(body) > LARGE_FILE_BYTES
        )

    def _store(self, parsed: ParsedJob) -> Accepted:
        user, job = self.caller.user, parsed.job
        auditing.note(target=f"{user.name}~{job.name}")
        if (in_path := self.request.path_params.get("job", job.name)) != job.name:
            raise InvalidParametersError(f"The path says {in_path}, but the file says {job.name}.")
        cluster = job.virtual_cluster
        if cluster in self.settings.virtual_clusters and cluster not in user.virtual_clusters:
            raise ForbiddenUserError(
                f"{user.name} may not use virtual cluster {cluster}. Ask an admin, or choose "
                f"from: {', '.join(user.virtual_clusters)}."
            )
        if job.spark:
            read_spark(self.settings)  # It refuses if Spark is off.
        for mount in job.mounts:
            storage.find_storage(user, self.settings, mount.storage)
        parsed = with_hdfs(self.settings, self.artifacts, user.name, parsed)
        jobs.submit_job(self.database, self.artifacts, self.settings, user.name, parsed)
        return Accepted(
            message=f"Job {user.name}~{job.name} is submitted.",
            name=job.name,
            username=user.name,
            warnings=[Remark.of(warning) for warning in parsed.warnings],
        )


async def _submission(
    request: Request,
    caller: AnyToken,
    database: DatabaseDep,
    artifacts: ArtifactsDep,
    settings: SettingsDep,
    limiter: LimiterDep,
) -> Submission:
    """FastAPI would take a trip to the thread pool to call the class itself."""
    return Submission(request, caller, database, artifacts, settings, limiter)


SubmissionDep = Annotated[Submission, Depends(_submission)]


def _parse(body: bytes, refusal: type[ApiError]) -> ParsedJob:
    try:
        # OpenPAI's first portal sent a v1 job as a form.
        is_form = bodies.is_form(body)
        text = json.dumps(bodies.decode(body)) if is_form else decode_text(body, SOURCE)
        return parse_job(text, SOURCE)
    except PaiError as error:
        message = "\n".join(f"{problem} {problem.fix}" for problem in error.problems)
        raise refusal(message, error.problems) from None
