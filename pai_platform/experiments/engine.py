"""The thread of the REST server that keeps experiments going.

Each step of a search is one transaction under its experiment's lock, so the server may
be killed at any moment, and two may run side by side during an upgrade.
"""

import logging
import time
from dataclasses import dataclass, field
from itertools import count
from threading import Thread

from sqlalchemy import or_, select

from pai_platform.experiments.rows import lock_experiment
from pai_platform.experiments.states import TrialState
from pai_platform.experiments.steering import BeforeJudging, Step
from pai_platform.settings import Settings
from pai_platform.store import UNREACHABLE, Database
from pai_platform.store.experiment_tables import ExperimentRow, TrialRow
from pai_platform.store.job_tables import JobRow

logger = logging.getLogger(__name__)

PAUSE_SECONDS = 0.5
PASSES_PER_SWEEP = 20


@dataclass(frozen=True)
class Engine:
    database: Database
    settings: Settings
    before_judging: BeforeJudging = lambda session, trial_id: None
    _stuck: set[int] = field(default_factory=set, init=False)

    def start(self) -> None:
        Thread(target=self._keep_going, name="experiments", daemon=True).start()

    def run_pass(self, *, sweep: bool = False) -> None:
        """A sweep also looks at those with no news: what held them up may have gone."""
        if sweep:
            self._stuck.clear()
        for experiment_id in self._unfinished(with_news=not sweep):
            if experiment_id in self._stuck:
                continue
            try:
                self._step(experiment_id)
            except UNREACHABLE:
                raise
            except Exception:
                self._stuck.add(experiment_id)
                logger.exception("Experiment %d is stuck. The others go on.", experiment_id)

    def _step(self, experiment_id: int) -> None:
        with self.database.transaction() as session:
            row = lock_experiment(session, experiment_id)
            if not row.ended_at:
                Step(self.database, session, self.settings, row).take(self.before_judging)

    def _unfinished(self, *, with_news: bool) -> list[int]:
        is_stopping = TrialRow.stop.is_not(None) & ~JobRow.stop_requested
        needing_a_look = (
            select(TrialRow.experiment_id)
            .outerjoin(JobRow, JobRow.id == TrialRow.job_id)
            .where(TrialRow.ended_at.is_(None), TrialRow.state == TrialState.RUNNING)
            .where(or_(JobRow.id.is_(None), JobRow.completed_at.is_not(None), is_stopping))
        )
        query = select(ExperimentRow.id).where(ExperimentRow.ended_at.is_(None))
        if with_news:
            query = query.where(ExperimentRow.has_news | ExperimentRow.id.in_(needing_a_look))
        with self.database.transaction() as session:
            return list(session.scalars(query.order_by(ExperimentRow.id)))

    def _keep_going(self) -> None:
        for passes in count():
            try:
                self.run_pass(sweep=passes % PASSES_PER_SWEEP == 0)
            except UNREACHABLE:
                self.database.wait_until_reachable()
            except Exception:
                logger.exception("The experiments cannot be listed.")
            time.sleep(PAUSE_SECONDS)
