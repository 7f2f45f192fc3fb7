"""`pai trial`."""

from pathlib import Path

import click

from pai_client.cli import options
from pai_client.cli.experiment_results import ID
from pai_client.cli.listings import listing_options, print_listing
from pai_client.cli.reports import note
from pai_formats.metrics import to_json
from pai_formats.problems import PaiError, Problem
from pai_formats.sizes import readable

trial_argument = click.argument("trial_id", metavar="TRIAL", type=ID)


@click.group()
@options.master
def trial() -> None:
    """Show a trial's metrics and checkpoints. `pai experiment describe` lists the trials."""


@trial.command()
@trial_argument
@click.option("--group", metavar="NAME", help="Only this group, such as validation.")
@click.option("--name", metavar="NAME", help="Only this metric.")
@click.option("--points", type=click.IntRange(min=4), help="Thin each metric to this many.")
@listing_options
def metrics(
    trial_id: int,
    group: str | None,
    name: str | None,
    points: int | None,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Print a trial's metrics, a point a line."""
    found = options.open_client().results.metrics(trial_id, group=group, name=name, points=points)
    rows = [
        {"group": series.group, "name": series.name, "step": step, "value": _cell(value, as_json)}
        for series in found
        for step, value in zip(series.steps, series.values, strict=True)
    ]
    columns = {key: key.upper() for key in ("group", "name", "step", "value")}
    print_listing(columns, rows, as_csv, as_json)


@trial.command()
@trial_argument
@listing_options
def checkpoints(trial_id: int, as_csv: bool, as_json: bool) -> None:
    """List a trial's checkpoints, best first."""
    rows = [
        {
            "uuid": saved.uuid,
            "step": saved.step,
            "metric": _cell(saved.metric, as_json),
            "size": saved.size if as_csv or as_json else readable(saved.size),
            "saved_at": saved.saved_at.astimezone().isoformat(" ", "seconds"),
            "metadata": saved.metadata,
        }
        for saved in options.open_client().results.checkpoints(trial=trial_id)
    ]
    columns = {key: key.upper() for key in ("uuid", "step", "metric", "size")}
    print_listing(columns | {"saved_at": "SAVED"}, rows, as_csv, as_json)


@trial.command()
@options.master
@trial_argument
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--step", type=int, help="That of this step. Default: the best.")
def download(trial_id: int, folder: Path, step: int | None) -> None:
    """Fetch a trial's checkpoint into a new or empty folder."""
    results = options.open_client().results
    kept = results.checkpoints(trial=trial_id)
    saved = next((checkpoint for checkpoint in kept if step in (None, checkpoint.step)), None)
    if saved is None and kept:
        steps = ", ".join(map(str, sorted(checkpoint.step for checkpoint in kept)))
        cause = f"Trial {trial_id} has no checkpoint of step {step}."
        raise PaiError(Problem(cause, f"It has those of {steps}."))
    if saved is None:
        fix = "Its script must save one, and `checkpoint_storage` must keep it."
        raise PaiError(Problem(f"Trial {trial_id} has no checkpoint.", fix))
    results.download(saved.uuid, folder)
    note(f"The checkpoint of step {saved.step} ({readable(saved.size)}) is in {folder}.")


def _cell(metric: float | None, as_json: bool) -> object:
    if metric is None:
        return None if as_json else ""
    return to_json(metric) if as_json else metric
