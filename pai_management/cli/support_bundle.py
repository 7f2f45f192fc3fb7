"""`paictl support-bundle`."""

from datetime import UTC, datetime
from pathlib import Path

import click
from rich.filesize import decimal

from pai_formats.problems import PaiError, Problem
from pai_management.cli import options
from pai_management.cli.output import terminal_progress
from pai_management.cluster.survey import count_machines
from pai_management.doctor.support import CONTENTS, collect
from pai_management.remote import connect_all

_GAPS_SHOWN = 10


@click.command("support-bundle")
@options.config_path
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    default=".",
    type=click.Path(path_type=Path),
    help="The archive to write, or a folder for it.  [default: support-bundle-TIME.tar.gz]",
)
@click.option(
    "--max-size",
    "megabytes",
    metavar="MB",
    default=50,
    show_default=True,
    type=click.IntRange(1, 2000),
    help="The most that it unpacks to. Logs lose their beginnings to fit.",
)
@click.option("--dry-run", is_flag=True, help="Show what would be collected.")
def support_bundle(folder: Path, output: Path, megabytes: int, dry_run: bool) -> None:
    """Collect logs, findings and configuration into one archive, with the secrets removed."""
    config = options.open_configuration(folder)
    if output.is_dir():
        output /= f"support-bundle-{datetime.now(UTC):%Y%m%d-%H%M%S}.tar.gz"
    if output.exists():
        raise PaiError(Problem("It exists already.", "Name another file with -o.", str(output)))
    if not output.parent.is_dir():
        fix = "Make it, or name another file with -o."
        raise PaiError(Problem("There is no such folder.", fix, str(output.parent)))
    if dry_run:
        size = count_machines(len(config.machines))
        click.echo(f"Would write {output}, with up to {megabytes} MB from {size}:")
        click.echo("".join(f"  {each}\n" for each in CONTENTS))
        click.echo("This was a dry run: nothing was collected.")
        return

    with terminal_progress() as progress, connect_all(m.login for m in config.machines) as fleet:
        collected = collect(config, fleet, output, megabytes * 1_000_000, progress)
    for gap in collected.missing[:_GAPS_SHOWN]:
        click.echo(f"Left out: {gap}")
    if len(collected.missing) > _GAPS_SHOWN:
        click.echo("Its index.json names what else is left out.")
    click.echo(f"\nWrote {output}: {len(collected.files)} files, {decimal(output.stat().st_size)}.")
    click.echo("Secrets are removed. Names and addresses are not, so look before you share it.")
