"""`pai usage`."""

from typing import Literal

import click

from pai_client.cli import options
from pai_client.cli.output import print_json, print_table


@click.command()
@options.master
@click.option(
    "--by", type=click.Choice(["user", "team", "pool"]), default="user", show_default=True
)
@click.option("--since", metavar="DATE", help="From this date or time, such as 2027-01-31.")
@click.option("--until", metavar="DATE", help="Up to this date or time.")
@options.as_json
def usage(
    by: Literal["user", "team", "pool"], since: str | None, until: str | None, as_json: bool
) -> None:
    """Show GPU-hours. Users see their own, and admins everyone's."""
    rows = options.open_client().usage(by=by, since=since, until=until)
    if as_json:
        print_json(rows)
    else:
        cells = [(row.name, f"{row.gpu_hours:.2f}", f"{row.cpu_hours:.2f}") for row in rows]
        print_table([by.upper(), "GPU-HOURS", "CPU-HOURS"], cells)
