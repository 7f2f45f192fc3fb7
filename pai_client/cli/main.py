"""The `pai` command."""

import click

from pai_client.cli import options
from pai_client.cli.root import LazyGroup, run_command

COMMANDS = {
    "login": "Log in to a cluster, and stay logged in.",
    "logout": "End the saved login.",
    "run": "Run a command on the cluster, in a copy of this folder.",
    "job": "Submit, watch, stop and delete jobs.",
    "usage": "Show GPU-hours by user, team or pool.",
}


@click.group(cls=LazyGroup, package="pai_client.cli", summaries=COMMANDS)
@options.master
@click.version_option(package_name="paictl")
def pai() -> None:
    """Run and watch jobs on a paictl cluster."""


def main() -> None:
    run_command(pai)
