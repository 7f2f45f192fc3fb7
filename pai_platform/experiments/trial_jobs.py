"""A trial as an ordinary job."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import PurePosixPath
from typing import Self

from sqlalchemy import select
from sqlalchemy.orm import Session

from pai_formats.experiments import BindMount, Experiment
from pai_formats.jobs import Job, JobSecrets, ParsedJob, Role
from pai_formats.jobs.model import Mount
from pai_platform.accounts import User
from pai_platform.errors import ForbiddenUserError
from pai_platform.experiments.scripts import shell_word, trial_script
from pai_platform.experiments.states import TrialState
from pai_platform.jobs.allotment import Allotment, allot
from pai_platform.jobs.hdfs_folders import trial_with_hdfs
from pai_platform.jobs.submission import add_job, checked_row
from pai_platform.jobs.trial_kit import equip
from pai_platform.settings import Settings
from pai_platform.storage.named import storages_of
from pai_platform.store import Database
from pai_platform.store.experiment_tables import ExperimentRow, TrialRow
from pai_platform.store.job_tables import JobRow

_RELATIVE_MOUNTS = "/pai/mounts"


@dataclass(frozen=True)
class JobMaker:
    experiment: Experiment
    settings: Settings
    template: Job
    """What the jobs of all its trials share."""

    @classmethod
    def checked(
        cls, database: Database, settings: Settings, user: User, experiment: Experiment
    ) -> Self:
        """Raises an `ApiError` if the user's rights or the cluster allow no trial now."""
        slots, single_node = experiment.slots_per_trial, experiment.is_single_node
        allotment = allot(database, settings, user, experiment.pool, slots, single_node=single_node)
        mounts = tuple(_mounts(experiment, user, settings))
        template = Job(
            origin="determined",
            name="of each trial",
            roles=(_role(experiment, allotment, mounts),),
            virtual_cluster=allotment.virtual_cluster,
            pool=allotment.pool,
            priority=experiment.priority or allotment.priority,
            weight=experiment.weight,
            environment={"PET_NPROC_PER_NODE": str(max(allotment.slots_per_task, 1))},
            mounts=mounts,
        )
        with database.transaction() as session:
            checked_row(session, settings, user.name, template)
        return cls(experiment, settings, trial_with_hdfs(settings, user.name, template))

    def submit(self, session: Session, row: ExperimentRow, trial: TrialRow) -> None:
        """In the transaction that records it, so that no trial gets two jobs, or none."""
        parsed = ParsedJob(self._job(session, row, trial), _secrets(row), row.hidden_text)
        job = checked_row(session, self.settings, row.username, parsed.job)
        job.tags = [f"experiment-{row.id}"]
        add_job(session, job, parsed)
        trial.job_id, trial.job_names = job.id, [*trial.job_names, job.name]
        trial.state, trial.reason = TrialState.RUNNING, ""
        trial.stop, trial.stop_by, trial.is_listening = None, None, False

    def _job(self, session: Session, row: ExperimentRow, trial: TrialRow) -> Job:
        experiment, searcher = self.experiment, self.experiment.searcher
        (role,) = self.template.roles
        identity = f"export PAI_EXPERIMENT_ID={row.id} PAI_TRIAL_ID={trial.id}\n"
        own = {
            "name": _free_name(session, row, trial),
            "roles": (role.model_copy(update={"script": identity + role.script}),),
            "experiment": str(row.id),
            "retries": max(experiment.max_restarts - trial.restarts, 0),
            "code_sha256": row.code_sha256,
        }
        description = {
            "experiment_id": row.id,
            "trial_id": trial.id,
            "hyperparameters": trial.hyperparameters,
            "seed": trial.seed,
            "data": experiment.data,
            "metric": searcher.metric,
            "smaller_is_better": searcher.smaller_is_better,
            "length": searcher.length,
            "time_metric": searcher.time_metric,
        }
        return equip(self.template.model_copy(update=own), description)


def _role(experiment: Experiment, allotment: Allotment, mounts: tuple[Mount, ...]) -> Role:
    links = {
        wanted.container_path: mount.folder
        for wanted, mount in zip(experiment.bind_mounts, mounts, strict=True)
        if wanted.container_path != mount.folder
    }
    variables = experiment.variables.get(allotment.slot_type, ())
    shared = min(experiment.shared_memory_mib or 0, allotment.resources.memory_mib) or None
    image = experiment.images.get(allotment.slot_type)
    return Role(
        name="trial",
        image=image or allotment.image,
        always_pull=bool(image) and experiment.force_pull_image,
        script=trial_script(experiment.command, variables, links),
        resources=allotment.resources.model_copy(update={"shared_memory_mib": shared}),
        tasks=allotment.tasks,
    )


def _mounts(experiment: Experiment, user: User, settings: Settings) -> Iterator[Mount]:
    for position, wanted in enumerate(experiment.bind_mounts):
        storage, part = _storage_holding(wanted, user, settings)
        is_absolute = wanted.container_path.startswith("/")
        folder = wanted.container_path if is_absolute else f"{_RELATIVE_MOUNTS}/{position}"
        yield Mount(storage=storage, folder=folder, part=part, read_only=wanted.read_only)


def _storage_holding(wanted: BindMount, user: User, settings: Settings) -> tuple[str, str]:
    """Any other folder of a machine could give a trial root there."""
    path = PurePosixPath(wanted.host_path)
    allowed = {n: s.path for n, s in storages_of(user, settings).items() if not s.nfs_server}
    holders = [name for name, folder in allowed.items() if path.is_relative_to(folder)]
    if not holders:
        raise ForbiddenUserError(
            f"`bind_mounts` names {path}, which no admin has opened to {user.name}. The machines' "
            f"folders that are open: {', '.join(allowed.values()) or 'none'}. Ask an admin to list "
            "it under `storages` with `host-path`, or use $PAI_HOME and /datasets."
        )
    nearest = max(holders, key=lambda name: len(allowed[name]))
    return nearest, "/".join(path.relative_to(allowed[nearest]).parts)


def _secrets(row: ExperimentRow) -> JobSecrets:
    """A variable's mark stands in the script as a whole word."""
    secrets = JobSecrets.model_validate_json(row.secrets or "{}")
    words = {key: shell_word(v) for key, v in secrets.values.items() if key.startswith("env.")}
    return secrets.model_copy(update={"values": secrets.values | words})


def _free_name(session: Session, row: ExperimentRow, trial: TrialRow) -> str:
    first = f"exp-{row.id}-trial-{trial.id}"
    names = (f"{first}-{n}" if n > 1 else first for n in count(len(trial.job_names) + 1))
    own_jobs = select(JobRow.id).where(JobRow.username == row.username)
    return next(name for name in names if not session.scalar(own_jobs.where(JobRow.name == name)))
