"""`paictl machine`."""

import click


@click.group()
def machine() -> None:
    """Add, drain and remove machines, and replace their disks."""
