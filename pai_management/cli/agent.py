"""`paictl agent`."""

from pathlib import Path
from typing import get_args

import click

from pai_formats.agents import Drain
from pai_management.agents import change_agents, to_bring_down, to_bring_up
from pai_management.cli import options
from pai_management.cli.output import print_table, terminal_progress
from pai_management.config import Configuration
from pai_management.config.model import SlotType
from pai_management.config.splicing import Changes
from pai_management.config.summary import AGENT_HEADINGS, agent_rows

requeue = click.option(
    "--requeue",
    is_flag=True,
    help="Do not wait for running jobs to end: warn them, and put them back in the queue.",
)


@click.group()
def agent() -> None:
    """Add, change and take away agents on a running cluster.

    Both commands write to services-configuration.yaml, and restart the REST server.
    """


@agent.command()
@options.config_path
@click.argument("name", metavar="[ID]", required=False)
@click.option("--machine", metavar="HOST", help="The worker of a new agent, and its default ID.")
@click.option("--pool", metavar="NAME", help="Default: the pool of its machine.")
@click.option("--visible-gpus", metavar="LIST", help="Its cards, such as 0,1. Default: all.")
@click.option("--slot-type", type=click.Choice(get_args(SlotType), case_sensitive=False))
@click.option("--all", "every", is_flag=True, help="Every agent that is down.")
@requeue
def up(
    folder: Path,
    name: str | None,
    machine: str | None,
    every: bool,
    requeue: bool,
    **given: str | None,
) -> None:
    """Add an agent, change one, or bring one back. What it replaces is drained first."""
    keys = {key.replace("_", "-"): value for key, value in given.items() if value is not None}
    if every == bool(name or machine) or (every and keys):
        raise click.UsageError("Give an agent's ID or its --machine, or --all by itself.")
    config = options.open_configuration(folder)
    defaults = {"visible-gpus": None} if keys.get("visible-gpus") == "all" else {}
    _change(config, to_bring_up(config, name, machine, {**keys, **defaults}), requeue)


@agent.command()
@options.config_path
@click.argument("names", metavar="[ID]...", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Every agent.")
@requeue
def down(folder: Path, names: tuple[str, ...], every: bool, requeue: bool) -> None:
    """Give agents no new tasks, wait for those that they have, and take them away."""
    if every == bool(names):
        raise click.UsageError("Give agents' IDs, or --all.")
    config = options.open_configuration(folder)
    _change(config, to_bring_down(config, names), requeue)


def _change(config: Configuration, changes: Changes, requeue: bool) -> None:
    how = Drain.REQUEUE if requeue else Drain.FINISH
    with terminal_progress() as progress:
        outcome = change_agents(config, changes, how, progress)
    click.echo()
    print_table(AGENT_HEADINGS, agent_rows(outcome))
