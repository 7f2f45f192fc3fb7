"""`paictl admin`."""

from pathlib import Path

import click

from pai_management.cli import options
from pai_management.cli.output import confirm, terminal_progress
from pai_management.config import admin_password_location
from pai_management.services import open_cluster
from pai_management.services.admin_account import reset_admin_password


@click.group()
def admin() -> None:
    """Get back into the admin's account."""


@admin.command("reset-password")
@options.config_path
@options.assume_yes
def reset_password(folder: Path, assume_yes: bool) -> None:
    """Set the admin's password to the one in the configuration folder.

    The old one is not needed. For a new one, edit it in the folder first.
    """
    config = options.open_configuration(folder)
    confirm("This ends the admin's logins and application tokens. Go on?", assume_yes)
    with terminal_progress() as progress, open_cluster(config) as cluster:
        name = reset_admin_password(cluster, progress)
    click.echo(f"The password of {name} is now {admin_password_location(config)}.")
