"""The real engine over the real controller, with pods and reports that a test moves by hand."""

from pai_platform import accounts, experiments
from pai_platform.accounts.users import Changes
from tests.experiments.files import file_text
from tests.jobs.scripted_cluster import ScriptedJob

USER = "ada"


class ScriptedExperiment:
    def __init__(self, platform, searcher=None, **keys):
        self.platform, self.database, settings = platform, platform.database, platform.settings
        if not accounts.users.get_all(self.database, settings):
            accounts.seeding.seed(self.database, settings)
            accounts.users.create(self.database, settings, USER, Changes())
        user = accounts.users.get(self.database, settings, USER)
        parsed = experiments.parse(file_text(searcher, **keys))
        self.id = experiments.create_experiment(
            self.database, platform.artifacts, settings, user, parsed
        ).id

    @property
    def summary(self):
        return experiments.experiment_summary(self.database, self.id)

    @property
    def trials(self):
        found = experiments.list_trials(self.database, experiments.TrialQuery(self.id))
        return [ScriptedTrial(self, trial.id) for trial in found]

    @property
    def states(self):
        return " ".join(trial.summary.state for trial in self.trials)

    def step(self):
        """Each step is that of a new engine, as after a restart of the server."""
        experiments.Engine(self.database, self.platform.settings).run_pass()

    def settle(self):
        self.platform.settle()
        self.step()
        self.platform.settle()
        return self

    def running(self):
        """The trials that have pods, once those have started."""
        placed = [trial for trial in self.settle().trials if trial.job.pods]
        for trial in placed:
            trial.job.starts()
        return placed


class ScriptedTrial:
    def __init__(self, experiment, trial_id):
        self.id, self._experiment, self._database = trial_id, experiment, experiment.database

    @property
    def summary(self):
        return experiments.trial_summary(self._database, self.id)

    @property
    def job(self):
        return ScriptedJob(self._experiment.platform, USER, self.summary.job_names[-1])

    @property
    def is_signalled(self):
        self._experiment.platform.settle()
        return all(pod.is_told_to_end for pod in self.job.pods)

    def calls(self, function, *arguments):
        with self._database.transaction() as session:
            return function(session, self.id, *arguments)

    def listens(self):
        self.calls(experiments.mark_listening)
        return self

    def reports(self, step, **metrics):
        """Whether it is to stop."""
        return self.calls(experiments.report_validations, [(step, metrics)])

    def exits(self, code=0):
        self.job.exits(code)
        self._experiment.settle()
