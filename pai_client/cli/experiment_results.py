"""`pai experiment logs`, `wait` and `download`: what an experiment's trials give."""

import sys
from pathlib import Path

import click

from pai_client.cli import options, watching
from pai_client.cli.experiment_reports import standing
from pai_client.cli.reports import note
from pai_client.client import Client
from pai_client.experiment_records import TrialStatus
from pai_formats.problems import PaiError, Problem
from pai_formats.sizes import readable

ID = click.IntRange(1, 2**63 - 1)
one_experiment = click.argument("experiment_id", metavar="ID", type=ID)


@click.command()
@one_experiment
@options.master
@click.option("--trial", "trial_id", metavar="TRIAL", type=ID, help="Default: the first.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the trial ends or pauses.")
def logs(experiment_id: int, trial_id: int | None, follow: bool) -> None:
    """Print a trial's output, through its restarts and pauses."""
    show_logs(options.open_client(), experiment_id, trial_id, follow)


@click.command()
@one_experiment
@options.master
@click.option("--timeout", metavar="SECONDS", type=click.FloatRange(0), help="Give up after this.")
def wait(experiment_id: int, timeout: float | None) -> None:
    """Show the progress until an experiment ends. Exits with 0 only if it completes."""
    wait_for(options.open_client(), experiment_id, timeout)


@click.command()
@one_experiment
@options.master
@click.option(
    "-o",
    "--output-dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new or empty folder. Default: experiment-ID.",
)
@click.option(
    "--top-n", metavar="N", type=click.IntRange(1), help="The best N, each in a folder of its own."
)
@click.option("--code", is_flag=True, help="Fetch the file and the code instead.")
def download(experiment_id: int, folder: Path | None, top_n: int | None, code: bool) -> None:
    """Fetch an experiment's best checkpoint."""
    client, folder = options.open_client(), folder or Path(f"experiment-{experiment_id}")
    if code and top_n:
        raise click.UsageError("--top-n counts checkpoints, and --code fetches none. Choose one.")
    if folder.exists() and any(folder.iterdir()):
        raise PaiError(Problem("This folder is not empty.", "Name a new one.", str(folder)))
    if code:
        _download_code(client, experiment_id, folder)
        return
    ranked = client.results.checkpoints(experiment=experiment_id, limit=top_n or 1)
    if not ranked:
        fix = "Its script must save one with `pai_client.tracking`, and retention must keep it."
        raise PaiError(Problem(f"Experiment {experiment_id} has no checkpoint.", fix))
    for place, saved in enumerate(ranked, start=1):
        target = folder / f"{place}-trial-{saved.trial_id}-step-{saved.step}" if top_n else folder
        target.parent.mkdir(parents=True, exist_ok=True)
        client.results.download(saved.uuid, target)
        metric = "no validation" if saved.metric is None else f"metric {saved.metric:.5g}"
        what = f"trial {saved.trial_id}, step {saved.step}, {metric}, {readable(saved.size)}"
        click.echo(f"{target}: {what}.")


def show_logs(client: Client, experiment_id: int, trial_id: int | None, follow: bool) -> None:
    trial = _chosen_trial(client, experiment_id, trial_id, follow)
    for job in trial.jobs:
        if follow and job == trial.jobs[-1]:
            watching.follow_logs(client, job, role=None, index=None, attempt=0)
            continue
        for attempt in range(client.status(job).attempt + 1):
            if attempt or job != trial.jobs[0]:
                note(f"Trial {trial.id} runs again.")
            watching.print_logs(client, job, role=None, index=None, attempt=attempt)


def wait_for(client: Client, experiment_id: int, timeout: float | None) -> None:
    told = None
    try:
        for status in client.experiments.watch(experiment_id, timeout=timeout):
            # Trials come and go all the time, and only some of that is worth a line.
            if (news := (f"{status.progress:.0%}", status.best_trial_id, status.reason)) != told:
                note(f"{standing(status)} {'' if status.has_ended else status.reason}".strip())
                told = news
    except KeyboardInterrupt:
        note(f"\nThe experiment goes on. `pai experiment cancel {experiment_id}` ends it.")
        sys.exit(watching.INTERRUPTED)
    note(f"Experiment {experiment_id} is {status.state}. {status.reason}".strip())
    sys.exit(0 if status.state == "completed" else 1)


def _chosen_trial(
    client: Client, experiment_id: int, trial_id: int | None, waits: bool
) -> TrialStatus:
    if trial_id is not None:
        trial = client.experiments.trial(trial_id)
        if trial.experiment_id == experiment_id:
            return trial
        cause = f"Trial {trial_id} belongs to experiment {trial.experiment_id}."
        raise PaiError(Problem(cause, f"See `pai experiment describe {experiment_id}`."))
    for status in client.experiments.watch(experiment_id):
        if status.trial_counts:
            return client.experiments.trials(experiment_id, limit=1)[0]
        if not waits:
            break
        if status.reason:
            note(f"Waiting. {status.reason}")
    cause = f"Experiment {experiment_id} is {status.state}, and has no trial. {status.reason}"
    raise PaiError(Problem(cause.strip(), "--follow waits for the first." * (not status.has_ended)))


def _download_code(client: Client, experiment_id: int, folder: Path) -> None:
    archive, text = client.experiments.code(experiment_id), client.experiments.config(experiment_id)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "code.tar.gz").write_bytes(archive)
    (folder / "experiment.yaml").write_text(text, encoding="utf-8")
    click.echo(f"{folder}: code.tar.gz, and experiment.yaml with its secrets hidden.")
