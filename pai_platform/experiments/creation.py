"""Accepting an experiment, or saying why it could never run."""

import secrets
from collections.abc import Sequence

from pai_formats.experiments import ParsedExperiment, parse_experiment
from pai_formats.problems import PaiError, Problem
from pai_platform.accounts import User
from pai_platform.accounts.rows import user_row
from pai_platform.errors import InvalidParametersError
from pai_platform.experiments.listing import ExperimentSummary, experiment_summary
from pai_platform.experiments.searchers import Search
from pai_platform.experiments.states import ExperimentState
from pai_platform.experiments.trial_jobs import JobMaker
from pai_platform.experiments.warm_start import source_checkpoint
from pai_platform.jobs.hdfs_folders import make_home_for_trials
from pai_platform.jobs.submission import require_code
from pai_platform.settings import Settings
from pai_platform.store import Database, utc_now
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.store.experiment_tables import ExperimentRow


def parse(text: str) -> ParsedExperiment:
    try:
        return parse_experiment(text, "experiment file")
    except PaiError as error:
        raise _refusal(error.problems) from None


def check_experiment(
    database: Database, settings: Settings, user: User, parsed: ParsedExperiment
) -> str:
    """Raises what `create_experiment` would. Returns the pool that its trials would run in."""
    if parsed.obstacles:
        raise _refusal(parsed.obstacles)
    with database.transaction() as session:
        source_checkpoint(session, parsed.experiment.searcher, user.name)
    return str(JobMaker.checked(database, settings, user, parsed.experiment).template.pool)


def create_experiment(
    database: Database,
    artifacts: ArtifactStore,
    settings: Settings,
    user: User,
    parsed: ParsedExperiment,
    *,
    code_sha256: str | None = None,
    paused: bool = False,
) -> ExperimentSummary:
    """Once this returns, the experiment is safely stored. The engine starts its trials."""
    pool = check_experiment(database, settings, user, parsed)
    require_code(artifacts, user.name, code_sha256)
    make_home_for_trials(settings, user.name)
    seed = secrets.randbits(31) if parsed.experiment.seed is None else parsed.experiment.seed
    # A default pool that changes later must not move the trials that are yet to come.
    experiment = parsed.experiment.model_copy(update={"seed": seed, "pool": pool})
    with database.transaction() as session:
        row = ExperimentRow(
            username=user.name,
            uid=user_row(session, user.name).uid,
            name=experiment.name,
            description=experiment.description,
            labels=list(experiment.labels),
            workspace=experiment.workspace,
            project=experiment.project,
            pool=pool,
            searcher=experiment.searcher.name,
            metric=experiment.searcher.metric,
            smaller_is_better=experiment.searcher.smaller_is_better,
            max_trials=Search(experiment).max_trials,
            code_sha256=code_sha256,
            spec=experiment.model_dump_json(),
            hidden_text=parsed.hidden_text,
            secrets=parsed.secrets.model_dump_json(),
            state=ExperimentState.PAUSED if paused else ExperimentState.ACTIVE,
            created_at=utc_now(),
        )
        session.add(row)
    return experiment_summary(database, row.id)


def _refusal(problems: Sequence[Problem]) -> InvalidParametersError:
    message = "\n".join(f"{problem} {problem.fix}" for problem in problems)
    return InvalidParametersError(message, tuple(problems))
