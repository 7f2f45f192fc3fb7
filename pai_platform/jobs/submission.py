"""Accepting a job, or saying why it could never run."""

import secrets
from collections.abc import Iterable, Iterator

from sqlalchemy import bindparam, exc, insert, select
from sqlalchemy.orm import Session

from pai_formats.jobs import Job, ParsedJob
from pai_platform import scheduler
from pai_platform.errors import (
    ConflictJobError,
    InvalidParametersError,
    NoCodeError,
    NoEnoughQuotaError,
    NoVirtualClusterError,
)
from pai_platform.jobs import policy
from pai_platform.jobs.code import has_code
from pai_platform.jobs.listing import JobSummary, summarise
from pai_platform.jobs.ports import MAX_PORTS, fixed_ports, port_count
from pai_platform.jobs.rows import NOTIFY, add_event
from pai_platform.jobs.states import State
from pai_platform.jobs.variables import is_reserved
from pai_platform.settings import DEFAULT, Settings
from pai_platform.store import Database, utc_now
from pai_platform.store.account_tables import UserRow
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.store.job_tables import AttemptRow, EventRow, JobFileRow, JobRow, NodeRow

LARGEST_COUNT = 2**31 - 1
SPARE_MACHINES = 8
"""A first look takes in a pool's largest machines: one for each task, and so many more."""

_LARGEST_MACHINES = (
    select(NodeRow)
    .where(NodeRow.pool == bindparam("pool"))
    .order_by(NodeRow.gpus.desc(), NodeRow.cpu_millis.desc(), NodeRow.memory_mib.desc())
    .limit(bindparam("count"))
)
_UID = select(UserRow.uid).where(UserRow.name == bindparam("user"))

_JOB, _NOW = bindparam("of_job", type_=JobRow.id.type), bindparam("now", type_=EventRow.at.type)
# One statement in place of four, since round trips are most of what a submission costs.
_ADD_THE_REST = NOTIFY.add_cte(
    insert(JobFileRow)
    .values(
        job_id=_JOB,
        job=bindparam("job_json"),
        hidden_text=bindparam("text"),
        secrets=bindparam("secrets_json"),
    )
    .cte(),
    insert(AttemptRow)
    .values(job_id=_JOB, number=0, created_at=_NOW, not_before=_NOW, message="")
    .cte(),
    insert(EventRow)
    .values(
        job_id=_JOB,
        attempt=0,
        at=_NOW,
        is_warning=False,
        reason="Submitted",
        message=bindparam("said"),
    )
    .cte(),
)


def submit_job(
    database: Database, artifacts: ArtifactStore, settings: Settings, user: str, parsed: ParsedJob
) -> JobSummary:
    """Once this returns, the job is safely stored. The file's warnings become its first events."""
    require_code(artifacts, user, parsed.job.code_sha256)
    with database.transaction() as session:
        return summarise(add_job(session, checked_row(session, settings, user, parsed.job), parsed))


def require_code(artifacts: ArtifactStore, user: str, sha256: str | None) -> None:
    if sha256 and not has_code(artifacts, user, sha256):
        raise NoCodeError(f"{user} has uploaded no code {sha256}. Upload it first.")


def checked_row(session: Session, settings: Settings, user: str, job: Job) -> JobRow:
    """The row of a job that may run. Nothing is written yet."""
    pool = _pool_name(job, settings)
    if faults := list(_not_allowed(job, pool, settings)):
        raise InvalidParametersError(" ".join(faults))
    row = JobRow(
        key=secrets.token_hex(8),
        username=user,
        name=job.name,
        origin=job.origin,
        virtual_cluster=job.virtual_cluster,
        pool=pool,
        priority=job.priority,
        role_count=len(job.roles),
        task_count=job.task_count,
        gpu_count=job.gpu_count,
        code_sha256=job.code_sha256,
        state=State.QUEUED,
        reason="It has just been submitted.",
        submitted_at=utc_now(),
    )
    _refuse_if_it_never_fits(session, settings, row, job)
    return row


def add_job(session: Session, row: JobRow, parsed: ParsedJob) -> JobRow:
    job, user, now = parsed.job, row.username, row.submitted_at
    row.uid = session.scalar(_UID, {"user": user})
    session.add(row)
    try:
        session.flush()
    except exc.IntegrityError:
        raise ConflictJobError(
            f"Job {user}~{job.name} already exists. Choose another name, or delete that job."
        ) from None
    rest = {
        "of_job": row.id,
        "job_json": job.model_dump_json(),
        "text": parsed.hidden_text,
        "secrets_json": parsed.secrets.model_dump_json(),
        "now": now,
        "said": f"{user} submitted the job to pool {row.pool}.",
        "key": row.key,
    }
    session.execute(_ADD_THE_REST, rest)
    for warning in parsed.warnings:
        add_event(session, row, "FileWarning", f"{warning} {warning.fix}", warning=True)
    for name in filter(is_reserved, job.environment):
        message = f"`{name}` is ignored: the platform sets such variables. Rename it."
        add_event(session, row, "FileWarning", message, warning=True)
    return row


def _pool_name(job: Job, settings: Settings) -> str:
    cluster = settings.virtual_clusters.get(job.virtual_cluster)
    if cluster is None:
        raise NoVirtualClusterError(
            f"Virtual cluster {job.virtual_cluster} is not found. "
            f"There are: {', '.join(settings.virtual_clusters)}."
        )
    if cluster.is_disabled:
        raise InvalidParametersError(
            f"Virtual cluster {job.virtual_cluster} is disabled. Choose another, or ask an admin."
        )
    name = policy.pool_called(job.pool or _default_pool(job, cluster.pool, settings), settings)
    teams = policy.teams_of(name, settings)
    if teams and job.virtual_cluster not in teams:
        raise InvalidParametersError(
            f"Pool {name} is not open to virtual cluster {job.virtual_cluster}. "
            f"Submit the job to one of: {', '.join(teams)}."
        )
    return name


def _default_pool(job: Job, of_its_team: str, settings: Settings) -> str:
    """A team with a pool of its own stays there, as does one that the default is closed to."""
    name = settings.default_pools.compute if job.gpu_count else settings.default_pools.aux
    return name if of_its_team == DEFAULT and not policy.teams_of(name, settings) else of_its_team


def _not_allowed(job: Job, pool_name: str, settings: Settings) -> Iterator[str]:
    pool = policy.pools(settings)[pool_name]
    if job.host_network and not pool.allow_host_network:
        yield f"Pool {pool_name} does not allow hostNetwork. Remove it, or ask an admin."
    longest = settings.time_limit_seconds
    if longest and (job.time_limit_seconds or 0) > longest:
        yield f"No job may run longer than {longest} seconds here. Lower the time limit."
    for role in job.roles:
        if role.rdma and not pool.rdma_resource:
            yield (
                f"Role {role.name} asks for InfiniBand, which pool {pool_name} does not offer. "
                "Remove that option, or ask an admin."
            )
        if port_count(role) > MAX_PORTS:
            yield f"Role {role.name} asks for more than {MAX_PORTS} ports for each task."
        elif job.host_network and fixed_ports(role):
            yield (
                f"Role {role.name} asks for fixed port numbers, which other tasks on the "
                "machine's own network may hold. Let the platform choose them."
            )


def _refuse_if_it_never_fits(session: Session, settings: Settings, row: JobRow, job: Job) -> None:
    if max(job.gpu_count, *(max(policy.task_size(role)) for role in job.roles)) > LARGEST_COUNT:
        raise NoEnoughQuotaError(f"Job {job.name} asks for more than any cluster has.")
    # What fits on a part of the pool fits on all of it, so few jobs need every machine read.
    part = {"pool": row.pool, "count": job.task_count + SPARE_MACHINES}
    if not _why_it_never_fits(settings, row, job, session.scalars(_LARGEST_MACHINES, part)):
        return
    nodes = session.scalars(select(NodeRow)).all()
    if not nodes:
        return  # The controller has yet to list the machines. It will give the reason later.
    if why := _why_it_never_fits(settings, row, job, nodes):
        raise NoEnoughQuotaError(f"Job {job.name} can never start. {why}")


def _why_it_never_fits(
    settings: Settings, row: JobRow, job: Job, nodes: Iterable[NodeRow]
) -> str | None:
    snapshot = policy.idle_snapshot(settings, nodes)
    whole = [(role, role.tasks) for role in job.roles]
    gangs = [whole] if job.gang else [[(role, 1)] for role in job.roles]
    for roles in gangs:
        if why := scheduler.never_fits(policy.gang(row.key, row, job, settings, roles), snapshot):
            return why
    return None
