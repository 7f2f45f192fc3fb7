"""What several commands share: options, and opening the configuration folder."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import click

from pai_management import lab
from pai_management.cli.chosen_folder import VARIABLE, choose_folder
from pai_management.cli.output import print_warning
from pai_management.config import Configuration, load_configuration

folder_option = partial(
    click.option,
    "-p",
    "--config-path",
    "folder",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help=f"The configuration folder.  [default: ${VARIABLE}, or else the one last used]",
)


def required_folder(context: click.Context, _: object, given: Path | None) -> Path:
    if folder := choose_folder(given):
        return folder
    raise click.UsageError(f"Name the configuration folder with -p DIR, or in {VARIABLE}.", context)


config_path = folder_option(callback=required_folder)
optional_config_path = folder_option(callback=lambda _context, _, given: choose_folder(given))
bundle_file = click.option(
    "--bundle",
    "bundle_file",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take everything from this file, made by `bundle build -o`, and use no network.",
)
assume_yes = click.option("-y", "--yes", "assume_yes", is_flag=True, help="Ask no question.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
dry_run = click.option("--dry-run", is_flag=True, help="Show what would be done.")
idle_dry_run = click.option(
    "--dry-run", is_flag=True, expose_value=False, help="Makes no difference: this only reads."
)


def open_configuration(folder: Path) -> Configuration:
    """Loads the folder for a command that goes on to connect to its machines."""
    config = load_configuration(folder)
    for warning in config.warnings:
        print_warning(warning)
    refuse_if_stale_lab(config.services.cluster_id, (m.login.host for m in config.machines))
    return config


def refuse_if_stale_lab(cluster_id: str, hosts: Iterable[str]) -> None:
    if cluster_id == lab.CLUSTER_ID:
        lab.refuse_stale_lab(hosts)
