"""Options that several commands share."""

from pathlib import Path

import click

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
