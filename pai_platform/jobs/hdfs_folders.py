"""What a job gets of HDFS as it is submitted: the address, and a v1 file's code and output."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from pai_formats.jobs import Job, ParsedJob
from pai_formats.problems import Problem
from pai_platform import hdfs
from pai_platform.errors import ApiError
from pai_platform.jobs.code import store_code
from pai_platform.jobs.variables import expand_path
from pai_platform.settings import Settings
from pai_platform.store.artifacts import ArtifactStore

_START_IT = "An admin starts it with `paictl service start -n hdfs`."
_UPLOAD_IT = "Upload the folder that holds it, with `pai job submit --code DIR`."


def with_hdfs(
    settings: Settings, artifacts: ArtifactStore, user: str, parsed: ParsedJob
) -> ParsedJob:
    """Only code that cannot be fetched stops a job. It may need nothing else of HDFS."""
    if _is_barred(settings, user):
        lacks = _what_it_lacks(parsed.job, "is closed to this name", "Ask for another account.")
        return replace(parsed, warnings=(*parsed.warnings, *lacks))
    job = _with_addresses(settings, parsed.job)
    output_dir = f"$PAI_DEFAULT_FS_URI/Output/{hdfs.hadoop_name(user)}/$PAI_JOB_NAME"
    needs_output = job.origin == "openpai-v1" and not job.output_dir
    warnings = []
    if needs_output:
        job = job.model_copy(update={"output_dir": output_dir})
    try:
        files = hdfs.HdfsFiles(settings.hdfs, user)
        files.make_folder(expand_path(output_dir, user, job) if needs_output else "hdfs://~")
    except ApiError as error:
        if isinstance(error, hdfs.HdfsOffError) and not settings.hdfs.is_configured:
            lacks = _what_it_lacks(parsed.job, "is not running", _START_IT)
            return replace(parsed, warnings=(*parsed.warnings, *lacks))
        if needs_output:
            cause = f"The default `outputDir` could not be made. {error.message}"
            warnings.append(Problem(cause, "Let the job's commands make it, if they use it."))
    if _wants_code(job):
        address = expand_path(job.code_dir, user, job)
        if hdfs.is_on_this_hdfs(address, settings.hdfs):
            job = job.model_copy(update={"code_sha256": _fetch(settings, artifacts, user, address)})
        else:
            cause = f"`codeDir` is not fetched: this cluster's HDFS is {settings.hdfs.uri}."
            warnings.append(Problem(cause, f"Start it with $PAI_DEFAULT_FS_URI. Or: {_UPLOAD_IT}"))
    return replace(parsed, job=job, warnings=(*parsed.warnings, *warnings))


def trial_with_hdfs(settings: Settings, user: str, job: Job) -> Job:
    """By the settings alone: the engine that starts trials must never wait for HDFS."""
    return _with_addresses(settings, job) if _serves_trials(settings, user) else job


def make_home_for_trials(settings: Settings, user: str) -> None:
    if _serves_trials(settings, user):
        with suppress(ApiError):
            hdfs.HdfsFiles(settings.hdfs, user).make_folder("hdfs://~")


def _serves_trials(settings: Settings, user: str) -> bool:
    return settings.hdfs.is_configured and not _is_barred(settings, user)


def _is_barred(settings: Settings, user: str) -> bool:
    return hdfs.hadoop_name(user) == settings.hdfs.superuser


def _with_addresses(settings: Settings, job: Job) -> Job:
    return job.model_copy(
        update={"hdfs_uri": settings.hdfs.uri, "webhdfs_url": settings.hdfs.webhdfs_url}
    )


def _fetch(settings: Settings, artifacts: ArtifactStore, user: str, address: str) -> str:
    """Once, so that every task and every retry runs the same code."""
    with tempfile.TemporaryFile(dir=settings.artifact_folder) as archive:
        try:
            hdfs.pack_folder(hdfs.Account(settings.hdfs, user), address, archive)
        except ApiError as error:
            error.message = f"`codeDir` cannot be fetched. {error.message}"
            raise
        return store_code(artifacts, user, archive)


def _wants_code(job: Job) -> bool:
    return bool(job.code_dir and not job.code_sha256)


def _what_it_lacks(job: Job, state: str, fix: str) -> Iterator[Problem]:
    if _wants_code(job):
        cause = f"`codeDir` is not fetched, as HDFS {state}: tasks will lack that code."
        yield Problem(cause, f"{fix} Or: {_UPLOAD_IT}")
    for key, folder in (("dataDir", job.data_dir), ("outputDir", job.output_dir)):
        if "PAI_DEFAULT_FS_URI" in folder:
            cause = f"`{key}` is on the cluster's HDFS, which {state}."
            yield Problem(cause, f"{fix} Or name a place that the job's commands can reach.")
