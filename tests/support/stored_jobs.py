"""Job files, and the rows that the controller writes as jobs run, for tests with no Kubernetes."""

from datetime import timedelta

from sqlalchemy import select

from pai_platform.jobs import Outcome, State
from pai_platform.jobs.rows import find_attempt, find_job
from pai_platform.jobs.tasks import log_key
from pai_platform.store import utc_now
from pai_platform.store.artifacts import FolderStore
from pai_platform.store.job_tables import AttemptRow, NodeRow, RunRow, UsageRow


def v2_job(name="train", gpus=0, instances=1, **more):
    role = {
        "instances": instances,
        "dockerImage": "image",
        "resourcePerInstance": {"cpu": 1, "memoryMB": 512, "gpu": gpus},
        "commands": ["echo hello"],
    }
    return {
        "protocolVersion": 2,
        "name": name,
        "type": "job",
        "prerequisites": [{"name": "image", "type": "dockerimage", "uri": "paictl/python:bundled"}],
        "taskRoles": {"worker": role},
        **more,
    }


def v1_job(name="train", **more):
    role = {"name": "worker", "taskNumber": 1, "memoryMB": 512, "command": "echo hello"}
    return {"jobName": name, "image": "paictl/python:bundled", "taskRoles": [role], **more}


def add_machine(database, name="node-1", gpus=8):
    with database.transaction() as session:
        session.add(
            NodeRow(
                name=name,
                pool="default",
                machine_type="dgx",
                gpu_type="a100",
                gpus=gpus,
                cpu_millis=32_000,
                memory_mib=65_536,
                pods=100,
                unavailable="",
            )
        )


class StoredJob:
    """Moves a submitted job's first task along."""

    def __init__(self, api, user, name="train"):
        self._database, self._user, self._name = api.database, user, name
        self._artifacts = FolderStore(api.settings.artifact_folder)

    def wait(self, reason, place):
        with self._database.transaction() as session:
            job = find_job(session, self._user, self._name)
            job.reason, job.queue_place = reason, place

    def start(self, ago=timedelta(), rank=0):
        now = utc_now() - ago
        with self._database.transaction() as session:
            job = find_job(session, self._user, self._name)
            attempt = find_attempt(session, job, None)
            job.state, job.reason, job.queue_place = State.RUNNING, "", None
            job.started_at = attempt.started_at = now
            usage = UsageRow(
                username=job.username,
                job_name=job.name,
                virtual_cluster=job.virtual_cluster,
                pool=job.pool,
                node="node-1",
                gpus=job.gpu_count,
                cpus=1,
                memory_mib=512,
                since=now,
            )
            place = {"node": "node-1", "address": "192.0.2.7", "ports": {"http": [15000, 15001]}}
            attempt.runs.append(
                RunRow(rank=rank, retry=0, usage=usage, placed_at=now, started_at=now, **place)
            )
        return self

    def write(self, output):
        with self._database.transaction() as session:
            job = find_job(session, self._user, self._name)
        self._artifacts.append(log_key(job.key, job.attempt_number, 0, 0), output)
        return self

    def end(self, outcome=Outcome.SUCCEEDED, exit_code=None, *, retry=False):
        now = utc_now()
        with self._database.transaction() as session:
            job = find_job(session, self._user, self._name)
            attempt = find_attempt(session, job, None)
            attempt.message = f"It {outcome}."
            for row in (attempt, *attempt.runs):
                row.ended_at, row.outcome, row.exit_code = now, outcome, exit_code
            for run in session.scalars(select(RunRow).where(RunRow.attempt_id == attempt.id)):
                run.usage.until = now
            if retry:
                job.state, job.user_retries = State.QUEUED, job.user_retries + 1
                job.attempt_number += 1
                number = job.attempt_number
                session.add(
                    AttemptRow(job_id=job.id, number=number, created_at=now, not_before=now)
                )
            else:
                job.state, job.outcome, job.exit_code = outcome.final_state, outcome, exit_code
                job.completed_at, job.reason = now, attempt.message
        return self


def long_log(size):
    """A training run's output of about `size` bytes, in lines of 64."""
    return b"".join(
        b"step %09d loss 0.%06d lr 0.000300 grad_norm 1.2345 rank0\n" % (step, step % 10**6)
        for step in range(size // 64)
    )
