"""One pass of the controller: take in the news, decide, commit, and only then act."""

import logging
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import ARRAY, Text, any_, literal, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from pai_platform.accounts.virtual_clusters import with_added
from pai_platform.errors import UnavailableError
from pai_platform.jobs.code import discard_unused_code
from pai_platform.jobs.controller import idle_gpus
from pai_platform.jobs.controller.active_job import ActiveJob
from pai_platform.jobs.controller.admission import Admission
from pai_platform.jobs.controller.cluster import Cluster
from pai_platform.jobs.controller.errands import Errands
from pai_platform.jobs.controller.kubernetes import Kubernetes
from pai_platform.jobs.controller.machines import Machines
from pai_platform.jobs.controller.recovery import Recovery
from pai_platform.jobs.controller.storage_watch import StorageWatch
from pai_platform.jobs.controller.supervisor import Supervisor, Surroundings
from pai_platform.jobs.manifests import ATTEMPT_LABEL, JOB_LABEL
from pai_platform.jobs.usage import decayed_gpu_hours
from pai_platform.settings import Settings
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.store.job_tables import AttemptRow, JobFileRow, JobRow

logger = logging.getLogger(__name__)

CHORES_EVERY = timedelta(minutes=10)
_CHORES = "chores"


class Controller:
    def __init__(
        self,
        session: Session,
        settings: Settings,
        kubernetes: Kubernetes,
        artifacts: ArtifactStore,
        cluster: Cluster,
        look_again: Callable[[str], None],
    ) -> None:
        self._session, self._kubernetes, self._cluster = session, kubernetes, cluster
        self._errands = Errands(look_again)
        self._machines = Machines(session, settings)
        self._admission = Admission(settings)
        self._storage = StorageWatch(session, settings, cluster)
        self._recovery = Recovery(settings, cluster, self._storage)
        self._cards = idle_gpus.CardMeter(settings, self._errands)
        self._world = Surroundings(
            settings,
            kubernetes,
            artifacts,
            cluster,
            self._machines,
            self._errands,
            self._storage,
            self._cards,
            look_again,
        )
        self._jobs: dict[str, ActiveJob] = {}
        self._supervisors: dict[str, Supervisor] = {}
        self._nodes_with_strays: dict[str, set[str]] = {}
        self._chores_due: datetime | None = None

    def run_pass(self, now: datetime, changed: Set[str], *, read_jobs: bool, sweep: bool) -> None:
        """Looks at the jobs in `changed`, and with `read_jobs` at their rows too.

        A sweep looks at everything, for the sake of timers and of news that was lost.
        """
        keys = set(changed)
        if read_jobs or sweep:
            keys |= self._read_jobs(None if sweep else changed)
            # After the jobs, so that the virtual cluster of each is known.
            self._admission.adopt(with_added(self._session, self._world.settings))
        if sweep:
            keys |= self._supervisors.keys() | self._cluster.tasks.keys()
            self._storage.refresh()
            self._cards.refresh(now)
            self._do_chores(now)
        strays_before = self._stray_nodes()
        self._step(keys - {_CHORES, idle_gpus.ERRANDS_KEY}, now)
        if refresh := sweep or self._stray_nodes() != strays_before:
            held, pause = self._admission.holdings(), self._recovery.hindrance(now)
            self._machines.refresh(self._cluster, held, self._stray_nodes(), pause, now)
            self._step(self._admission.vacate(self._machines.to_vacate, now), now)
        self._step(self._admission.admit(self._machines.rows, now, only_on_news=not refresh), now)
        self._session.commit()
        self._errands.launch()
        self._admission.explain(all_places=sweep)
        self._session.commit()

    def close(self) -> None:
        self._errands.close()
        self._storage.close()
        for supervisor in self._supervisors.values():
            supervisor.close()

    def _read_jobs(self, only: Set[str] | None) -> set[str]:
        """New jobs and requests to stop: all that the REST server can change of jobs."""
        unfinished = select(JobRow.key, JobRow.stop_requested).where(JobRow.completed_at.is_(None))
        if only is not None:
            unfinished = unfinished.where(JobRow.key == any_(literal(list(only), ARRAY(Text))))
        new, stopping = [], []
        for key, stop_requested in self._session.execute(unfinished):
            if key not in self._jobs:
                new.append(key)
            elif stop_requested and not self._jobs[key].row.stop_requested:
                self._jobs[key].row.stop_requested = True
                stopping.append(key)
        with_latest_attempt = (
            select(JobRow, JobFileRow, AttemptRow)
            .join(JobFileRow, JobFileRow.job_id == JobRow.id)
            .join(AttemptRow, AttemptRow.job_id == JobRow.id)
            .where(AttemptRow.number == JobRow.attempt_number)
        )
        for start in range(0, len(new), 1000):
            query = with_latest_attempt.where(JobRow.key.in_(new[start : start + 1000]))
            for row, file, attempt in self._session.execute(query):
                job = ActiveJob(self._session, self._world.settings, row, file, attempt)
                self._jobs[job.key] = job
        return {*new, *stopping}

    def _step(self, keys: Iterable[str], now: datetime) -> None:
        for key in keys:
            try:
                if job := self._jobs.get(key):
                    self._step_job(job, now)
                self._remove_strays(key)
            except SQLAlchemyError:
                raise
            except Exception:
                logger.exception("Job %s cannot be looked after. The others go on.", key)

    def _step_job(self, job: ActiveJob, now: datetime) -> None:
        if job.key not in self._supervisors and (job.attempt.runs or job.row.stop_requested):
            self._supervisors[job.key] = Supervisor(job, self._world)
        if supervisor := self._supervisors.get(job.key):
            supervisor.step(now)
            job.judge(now)
        labels, had_runs = job.plan.labels, bool(job.attempt.runs)
        if job.settle(now):
            del self._supervisors[job.key]
            self._errands.forget(job.key)
            if had_runs:
                self._delete_secrets(labels)
        self._admission.update(job)
        if job.row.completed_at:
            del self._jobs[job.key]

    def _remove_strays(self, key: str) -> None:
        """Deletes every pod that belongs to no live run: finished, given up, or unknown."""
        job, pods = self._jobs.get(key), self._cluster.pods_of(key)
        live = {job.pod_name(run) for run in job.live_runs} if job else set()
        strays = [pod for name, pod in pods.items() if name not in live]
        for pod in strays:
            if not pod.deleted_at:
                self._delete_pod(key, pod.name)
        self._nodes_with_strays.pop(key, None)
        if nodes := {pod.node for pod in strays if pod.node and not pod.is_over}:
            self._nodes_with_strays[key] = nodes
        if not (job or pods):
            self._errands.forget(key)

    def _stray_nodes(self) -> set[str]:
        return set().union(*self._nodes_with_strays.values())

    def _delete_pod(self, key: str, name: str) -> None:
        delete = partial(self._kubernetes.delete_pod, name)
        self._errands.ensure(key, ("delete", name), lambda: delete)

    def _delete_secrets(self, labels: dict[str, str]) -> None:
        delete = partial(self._kubernetes.delete_secrets, labels)
        self._errands.ensure(labels[JOB_LABEL], ("tidy", labels[ATTEMPT_LABEL]), lambda: delete)

    def _do_chores(self, now: datetime) -> None:
        if self._chores_due and now < self._chores_due:
            return
        # Secrets are left behind if the controller dies just as an attempt ends.
        find = partial(self._kubernetes.secret_labels, f"{JOB_LABEL},{ATTEMPT_LABEL}")
        errand = self._errands.ensure(_CHORES, "secrets", lambda: find)
        if not isinstance(errand.result, list):
            return
        for labels in errand.result:
            job = self._jobs.get(labels[JOB_LABEL])
            if not job or labels[ATTEMPT_LABEL] != str(job.attempt.number):
                self._delete_secrets({name: labels[name] for name in (JOB_LABEL, ATTEMPT_LABEL)})
        self._errands.forget(_CHORES)
        self._admission.past_gpu_hours = decayed_gpu_hours(self._session, now)
        with suppress(UnavailableError):  # A bucket that is away can wait until the next time.
            discard_unused_code(self._session, self._world.artifacts, now)
        self._chores_due = now + CHORES_EVERY
