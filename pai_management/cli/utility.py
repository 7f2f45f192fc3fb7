"""`paictl utility`."""

import click


@click.group()
def utility() -> None:
    """Run a command on the machines, or copy files to them."""
