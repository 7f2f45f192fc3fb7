"""The unfinished jobs, and whose each running pod is."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import select
from sqlalchemy.orm import Session

from pai_platform.jobs.rows import find_file, read_job
from pai_platform.jobs.tasks import pod_name, tasks_of
from pai_platform.store import UNREACHABLE, Database
from pai_platform.store.job_tables import AttemptRow, JobRow, RunRow

TASK_LABELS = ["pod", "username", "job_name", "role_name", "task_index", "virtual_cluster"]


class JobCollector(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database
        self._names: dict[str, list[tuple[str, int]]] = {}
        """Each task's role and index, by its job's key. Reading a job's file is slow."""

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            with self._database.transaction() as session:
                families = [_count_jobs(session), self._name_tasks(session)]
        except UNREACHABLE:
            families = []
        yield GaugeMetricFamily("pai_database_up", "Whether it answers.", value=bool(families))
        yield from families

    def _name_tasks(self, session: Session) -> GaugeMetricFamily:
        family = GaugeMetricFamily("pai_task_info", "Whose a pod is.", labels=TASK_LABELS)
        runs = (
            select(JobRow, AttemptRow.number, RunRow.rank, RunRow.retry)
            .join(AttemptRow, AttemptRow.job_id == JobRow.id)
            .join(RunRow, RunRow.attempt_id == AttemptRow.id)
            .where(JobRow.completed_at.is_(None), RunRow.ended_at.is_(None))
        )
        names: dict[str, list[tuple[str, int]]] = {}
        for job, attempt, rank, retry in session.execute(runs).all():
            if job.key not in names:
                names[job.key] = self._names.get(job.key) or _task_names(session, job)
            role, index = names[job.key][rank]
            pod = pod_name(job.key, attempt, rank, retry)
            labels = [pod, job.username, job.name, role, str(index), job.virtual_cluster]
            family.add_metric(labels, 1)
        self._names = names
        return family


def _task_names(session: Session, job: JobRow) -> list[tuple[str, int]]:
    return [(task.role.name, task.index) for task in tasks_of(read_job(find_file(session, job)))]


def _count_jobs(session: Session) -> GaugeMetricFamily:
    family = GaugeMetricFamily("pai_jobs", "Unfinished jobs.", labels=["state", "virtual_cluster"])
    unfinished = select(JobRow.state, JobRow.virtual_cluster).where(JobRow.completed_at.is_(None))
    for labels, count in Counter(map(tuple, session.execute(unfinished))).items():
        family.add_metric(labels, count)
    return family
