"""The `pai` command in this process, and a job's task on this host in place of a pod."""

import io
import os
import subprocess
import sys
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path

from pai_client.cli.main import main
from pai_platform import jobs
from pai_platform.jobs.code import read_code
from pai_platform.store.artifacts import FolderStore
from tests.support.stored_jobs import StoredJob

USER = "researcher"


@dataclass
class Ran:
    code: int
    out: str
    err: str


class Pai:
    def __init__(self, capfd, monkeypatch):
        self._capfd, self._monkeypatch = capfd, monkeypatch

    def __call__(self, *arguments, stdin=""):
        self._monkeypatch.setattr(sys, "argv", ["pai", *map(str, arguments)])
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        try:
            main()
        except SystemExit as exit:
            return Ran(exit.code, *self._capfd.readouterr())
        raise AssertionError("click always exits")


def run_next_job(api, user, folder):
    """Does a machine's part for the user's next job: unpacks, runs the script, stores the log."""
    query = jobs.JobQuery(usernames=(user,), states=(jobs.State.QUEUED,))
    deadline = time.monotonic() + 60
    while not (queued := jobs.list_jobs(api.database, query)):
        assert time.monotonic() < deadline, "no job was submitted"
        time.sleep(0.05)
    job = jobs.job_detail(api.database, user, queued[0].name).job
    folder.mkdir(exist_ok=True)
    if job.code_sha256:
        archive = read_code(FolderStore(api.settings.artifact_folder), user, job.code_sha256)
        with tarfile.open(fileobj=io.BytesIO(b"".join(archive))) as code:
            code.extraction_filter = getattr(tarfile, "tar_filter", None)
            code.extractall(folder)
    stored = StoredJob(api, user, job.name).start()
    ran = subprocess.run(
        ["bash", "-c", job.roles[0].script],
        cwd=folder,
        env={"PATH": f"{Path(sys.executable).parent}:{os.defpath}", **job.environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    outcome = jobs.Outcome.FAILED if ran.returncode else jobs.Outcome.SUCCEEDED
    stored.write(ran.stdout).end(outcome, ran.returncode)
    return job
