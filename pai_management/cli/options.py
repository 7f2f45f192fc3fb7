"""What several commands share: options, and opening the configuration folder."""

from collections.abc import Iterable
from pathlib import Path

import click

from pai_management import lab
from pai_management.cli.output import print_warning
from pai_management.config import Configuration, load_configuration

config_path = click.option(
    "-p",
    "--config-path",
    "folder",
    required=True,
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="The configuration folder.",
)
bundle_file = click.option(
    "--bundle",
    "bundle_file",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take everything from this file, made by `bundle build -o`, and use no network.",
)
assume_yes = click.option("-y", "--yes", "assume_yes", is_flag=True, help="Ask no question.")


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
