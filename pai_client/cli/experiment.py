"""`pai experiment ...`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import click

from pai_client.cli import experiment_reports, experiment_results, options, reports
from pai_client.cli.experiment_results import ID, one_experiment
from pai_client.cli.job import for_each, read_file
from pai_client.cli.listings import listing_options
from pai_client.cli.output import confirm, print_json, print_warning, stderr
from pai_client.cli.submitting import without_lines
from pai_client.experiment_records import ExperimentState
from pai_formats.problems import PaiError, Problem

_file = click.argument("file", type=click.Path(allow_dash=True, path_type=Path))
_several = click.argument("ids", metavar="ID...", type=ID, nargs=-1, required=True)


@click.group()
@options.master
def experiment() -> None:
    """Search hyperparameters, with Determined's experiment files."""


@experiment.command()
@_file
@options.as_json
def validate(file: Path, as_json: bool) -> None:
    """Check an experiment file, with no server.

    With --json, prints the experiment as understood, with its secrets hidden.
    """
    from pai_formats.experiments import parse_experiment

    parsed = parse_experiment(*read_file(file))
    refusals = (replace(o, cause=f"{o.cause} It would be refused.") for o in parsed.obstacles)
    _warn([*parsed.warnings, *refusals])
    understood, searcher = parsed.experiment, parsed.experiment.searcher
    if as_json:
        click.echo(understood.model_dump_json(indent=2))
        return
    trials = reports.counted(searcher.max_trials, "trial")
    slots = reports.counted(understood.slots_per_trial, "slot")
    click.echo(f"{file} is valid: {searcher.name} search, {trials} of {slots}.")


@experiment.command()
@_file
@click.argument(
    "folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@options.master
@click.option(
    "-i",
    "--include",
    metavar="PATH",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="Upload this file or folder too. May be repeated.",
)
@click.option(
    "--config",
    "settings",
    metavar="KEY=VALUE",
    multiple=True,
    help="Change a key of the file, as in resources.slots_per_trial=2. May be repeated.",
)
@click.option("--paused", is_flag=True, help="Start no trial until it is activated.")
@click.option("-f", "--follow", is_flag=True, help="Show the first trial's output, then wait.")
@click.option("-t", "--test", is_flag=True, help="Only check the file against the cluster.")
@options.as_json
def create(
    file: Path,
    folder: Path | None,
    include: Sequence[Path],
    settings: Sequence[str],
    paused: bool,
    follow: bool,
    test: bool,
    as_json: bool,
) -> None:
    """Run an experiment file. FOLDER is uploaded, but for what its .detignore lists."""
    if follow + test + as_json > 1:
        raise click.UsageError("Choose one of --follow, --test and --json.")
    text, source = read_file(file)
    if settings:
        text, source = _amended(text, source, settings), f"{source} with --config"
    client = options.open_client()
    if test:
        _warn(client.experiments.check(text, source=source), has_lines=not settings)
        click.echo(f"The cluster would accept {source}.")
        return
    with stderr.status("Uploading the code"):
        created = client.experiments.create(
            text, folder, include=include, paused=paused, source=source
        )
    _warn(created.warnings, has_lines=not settings)
    if as_json:
        print_json(created)
        return
    click.echo(f"Created experiment {created.id}.", err=follow)
    if follow:
        experiment_results.show_logs(client, created.id, None, follow=True)
        experiment_results.wait_for(client, created.id, timeout=None)


@experiment.command("list")
@click.option("-a", "--all", "everyone", is_flag=True, help="Everyone's, for admins.")
@click.option(
    "-s",
    "--state",
    "states",
    multiple=True,
    type=click.Choice(get_args(ExperimentState), case_sensitive=False),
    help="Only those in this state. May be repeated.",
)
@click.option("--limit", metavar="N", type=click.IntRange(1), default=50, show_default=True)
@listing_options
def list_experiments(
    everyone: bool, states: Sequence[str], limit: int, as_csv: bool, as_json: bool
) -> None:
    """List your experiments, newest first."""
    client = options.open_client()
    owner = "" if everyone else client.user()
    found = client.experiments.search(user=owner, states=states, limit=limit + 1)
    experiment_reports.print_experiments(found[:limit], as_csv, as_json)
    if len(found) > limit:
        reports.note(f"These are the newest {limit}. --limit shows more.")


@experiment.command()
@one_experiment
@options.master
@click.option("--limit", metavar="N", type=click.IntRange(0), help="Default: 50, or all as JSON.")
@options.as_json
def describe(experiment_id: int, limit: int | None, as_json: bool) -> None:
    """Show an experiment and its trials, best first."""
    experiments = options.open_client().experiments
    status = experiments.get(experiment_id)
    most = 50 if limit is None and not as_json else limit
    trials = experiments.trials(experiment_id, order="best", limit=most)
    if as_json:
        jsonable = experiment_reports.jsonable
        print_json(jsonable(status) | {"trials": list(map(jsonable, trials))})
    else:
        experiment_reports.print_description(status, trials)


@experiment.command()
@_several
@options.master
def pause(ids: Sequence[int]) -> None:
    """Have the trials save and give up their slots."""
    for_each(ids, options.open_client().experiments.pause, "Pausing experiment")


@experiment.command()
@_several
@options.master
def activate(ids: Sequence[int]) -> None:
    """Let paused experiments go on, each trial from its last checkpoint."""
    for_each(ids, options.open_client().experiments.activate, "Activated experiment")


@experiment.command()
@_several
@options.master
def cancel(ids: Sequence[int]) -> None:
    """End experiments for good. Their results are kept."""
    for_each(ids, options.open_client().experiments.cancel, "Canceling experiment")


@experiment.command()
@_several
@options.master
@options.assume_yes
def delete(ids: Sequence[int], assume_yes: bool) -> None:
    """Erase experiments that have ended, with their logs, metrics and checkpoints."""
    client = options.open_client()
    confirm(f"Erase {reports.counted(len(ids), 'experiment')}, with checkpoints?", assume_yes)
    for_each(ids, client.experiments.delete, "Deleted experiment")


experiment.add_command(experiment_results.logs)
experiment.add_command(experiment_results.wait)
experiment.add_command(experiment_results.download)


def _amended(text: str, source: str, settings: Sequence[str]) -> str:
    """Checked here, since the lines of the amended text would tell the user nothing."""
    from pai_formats.experiments import amend_experiment, parse_experiment

    amended = amend_experiment(text, source, settings)
    try:
        obstacles = parse_experiment(amended, source).obstacles
    except PaiError as error:
        obstacles = error.problems
    if obstacles:
        raise PaiError(*without_lines(obstacles))
    return amended


def _warn(warnings: Iterable[Problem], *, has_lines: bool = True) -> None:
    for warning in warnings if has_lines else without_lines(warnings):
        print_warning(warning)
