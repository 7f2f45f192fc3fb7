"""`paictl up`: generate-configuration, k8s-bootup and service start."""

import os
from contextlib import nullcontext
from pathlib import Path

import click

from pai_management.applying import Application, Choices, plan_generation
from pai_management.cli import options
from pai_management.cli.apply import (
    applying_options,
    preview_application,
    run_application,
    show_and_ask,
)
from pai_management.cli.chosen_folder import VARIABLE, use_folder
from pai_management.cli.output import print_warning, terminal_progress
from pai_management.cli.ways_in import print_portal
from pai_management.config import read_quick_start

_USUAL_FOLDER = "cluster-configuration"


@click.command()
@click.option(
    "-i",
    "--input",
    "source",
    metavar="FILE",
    type=click.Path(path_type=Path),
    default="quick-start.yaml",
    show_default=True,
    help="The file that lists the machines.",
)
@click.option(
    "-o",
    "--output",
    "-p",
    "--config-path",
    "given",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help=f"The configuration folder.  [default: ${VARIABLE}, or else {_USUAL_FOLDER} beside FILE]",
)
@click.option(
    "--hadoop/--no-hadoop", default=None, help="Default: on if the machines have the memory."
)
@applying_options
def up(
    source: Path,
    given: Path | None,
    hadoop: bool | None,
    choices: Choices,
    dry_run: bool,
    assume_yes: bool,
) -> None:
    """From a quick-start file to a running platform, in one command.

    Run it again to finish an interrupted run. A file that you have edited is never replaced.
    """
    quick_start = read_quick_start(source)
    for warning in quick_start.warnings:
        print_warning(warning)
    hosts = (login.host for login in quick_start.logins)
    options.refuse_if_stale_lab(quick_start.keys.cluster_id, hosts)
    folder = given or Path(os.environ.get(VARIABLE) or source.parent / _USUAL_FOLDER).expanduser()
    with terminal_progress() as progress:
        generation = plan_generation(quick_start, source, folder, progress, hadoop)
    if generation and not dry_run:
        generation.write()
    for name in generation.texts if generation else ():
        click.echo(f"{'Would write' if dry_run else 'Wrote'} {folder / name}")
    if dry_run:
        with generation.rehearsed() if generation else nullcontext(folder) as rehearsed:
            preview_application(options.open_configuration(rehearsed), choices)
        return

    def agree(plan: Application) -> None:
        if plan.takes_something_away:
            show_and_ask(plan, assume_yes)

    config = options.open_configuration(use_folder(folder))
    _, running = run_application(config, choices, "up", agree)
    print_portal(config, running)
    click.echo(f"The configuration is in {folder}. After an edit: paictl cluster apply")
