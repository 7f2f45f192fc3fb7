"""Experiments with no Kubernetes: the real engine, with the caller in the place of the tasks."""

import hashlib
import json
import uuid
from functools import partial

from sqlalchemy import select

from pai_formats.jobs import JobSecrets
from pai_platform import accounts, experiments, tracking
from pai_platform.jobs.archiving import open_artifacts
from pai_platform.jobs.rows import find_file, find_job, read_job
from pai_platform.jobs.task_tokens import task_token
from pai_platform.jobs.trial_kit import kit_files
from pai_platform.store.job_tables import NodeRow
from pai_platform.tracking.retention import apply_retention
from pai_platform.tracking.sweeping import sweep
from tests.support.stored_jobs import StoredJob, add_machine

SINGLE = {"name": "single", "metric": "loss"}


class StoredExperiment:
    def __init__(self, api, user, searcher=SINGLE, **keys):
        self.api, self.user, self.artifacts = api, user, open_artifacts(api.settings)
        with api.database.transaction() as session:
            has_machine = session.scalar(select(NodeRow))
        if not has_machine:
            add_machine(api.database)
        file = {"name": "search", "entrypoint": "true", "searcher": searcher, **keys}
        owner = accounts.users.get(api.database, api.settings, user)
        self.id = experiments.create_experiment(
            api.database, self.artifacts, api.settings, owner, experiments.parse(json.dumps(file))
        ).id
        self.step()
        self.trials = [StoredTrial(self, trial.id).start() for trial in self.summaries()]

    def step(self):
        collect = partial(tracking.collect_printed, self.artifacts)
        experiments.Engine(self.api.database, self.api.settings, collect).run_pass(sweep=True)

    def tidy_up(self):
        apply_retention(self.api.database)
        sweep(self.api.database, self.artifacts)

    def summaries(self):
        found = experiments.list_trials(self.api.database, experiments.TrialQuery(self.id))
        return sorted(found, key=lambda trial: trial.id)


class StoredTrial:
    def __init__(self, experiment, trial_id):
        self.id, self._api, self._user = trial_id, experiment.api, experiment.user

    @property
    def summary(self):
        return experiments.trial_summary(self._api.database, self.id)

    def start(self):
        """Its latest job's latest attempt. `http` then has that attempt's token."""
        name = self.summary.job_names[-1]
        self.job = StoredJob(self._api, self._user, name).start()
        with self._api.database.transaction() as session:
            row = find_job(session, self._user, name)
            file = find_file(session, row)
        self.token = task_token(self._api.settings, row.key, row.attempt_number)
        self.http = self._api.with_token(self.token)
        self._kit = (read_job(file).trial, JobSecrets.model_validate_json(file.secrets or "{}"))
        return self

    def variables(self, folder):
        """Those that a script needs to run as this trial."""
        kit = folder / f"trial-{self.id}"
        kit.mkdir(exist_ok=True)
        for name, content in kit_files(*self._kit, self._api.settings).items():
            (kit / name).write_bytes(content)
        return {
            "PAI_MASTER": self._api.url,
            "PAI_TASK_TOKEN": self.token,
            "PAI_TRIAL_FILE": str(kit / "trial.json"),
            "PAI_MASTER_CERTIFICATE": str(kit / "master.pem"),
        }

    def send(self, *reports):
        return self.http.post("/api/v2/task/reports", content=json.dumps({"reports": reports}))

    def validate(self, step, loss):
        """Returns why it is to stop, if it is."""
        return self.send(("validation", step, {"loss": loss})).raise_for_status().json()["stop"]

    def begin_checkpoint(self, content):
        """Sends the one part of a file `model`. Returns the path to commit to, and the files."""
        path, digest = (
            f"/api/v2/task/checkpoints/{uuid.uuid4()}",
            hashlib.sha256(content).hexdigest(),
        )
        self.http.put(f"{path}/parts/{digest}", content=content).raise_for_status()
        return path, [{"path": "model", "size": len(content), "parts": [digest]}]

    def save(self, step, content=b"weights"):
        path, files = self.begin_checkpoint(content)
        self.http.put(path, json={"step": step, "files": files}).raise_for_status()
        return path.rpartition("/")[2]
