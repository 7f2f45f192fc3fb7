"""`paictl cluster apply`."""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from pai_management.applying import Application, Choices, plan_application
from pai_management.cli import options
from pai_management.cli.output import confirm, terminal_progress
from pai_management.cli.previews import print_intentions, print_preview
from pai_management.cli.ways_in import print_portal, set_up_kubeconfig
from pai_management.cluster.bootup import lock_or_explain
from pai_management.config import Configuration
from pai_management.remote import connect_all


def applying_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that `up` has too, and gives the command most of them as `choices`."""

    @options.bundle_file
    @click.option("--skip-unreachable", is_flag=True, help="Leave out nodes that do not answer.")
    @click.option(
        "--wait",
        metavar="SECONDS",
        type=click.IntRange(0),
        default=Choices.wait_seconds,
        show_default=True,
        help="How long jobs may go on, on a machine that is to be removed.",
    )
    @click.option(
        "--accept-data-loss", is_flag=True, help="Remove a machine whose data cannot be moved off."
    )
    @click.option("--dry-run", is_flag=True, help="Show the plan, and stop.")
    @options.assume_yes
    @functools.wraps(command)
    def gather(
        bundle_file: Path | None,
        skip_unreachable: bool,
        wait: int,
        accept_data_loss: bool,
        **rest: Any,
    ) -> None:
        command(choices=Choices(bundle_file, skip_unreachable, accept_data_loss, wait), **rest)

    return gather


@click.command()
@options.config_path
@applying_options
def apply(folder: Path, choices: Choices, dry_run: bool, assume_yes: bool) -> None:
    """Bring the machines and the services to what the configuration says.

    Shows its plan, and asks. Machines that are no longer listed are removed.
    """
    config = options.open_configuration(folder)
    if dry_run:
        preview_application(config, choices)
        return

    def agree(plan: Application) -> None:
        show_and_ask(plan, assume_yes)

    plan, running = run_application(config, choices, "cluster apply", agree)
    if not plan.is_empty:
        click.echo("\nThe cluster is now as its configuration says.")
    if "webportal" in plan.services.starting:
        print_portal(config, running)


def preview_application(config: Configuration, choices: Choices) -> None:
    with connect_all(machine.login for machine in config.machines) as fleet, ExitStack() as opened:
        with terminal_progress() as progress:
            plan = opened.enter_context(plan_application(config, fleet, progress, choices))
        if plan.is_empty:
            _say_settled(plan)
        else:
            print_preview(plan.intentions())


def run_application(
    config: Configuration, choices: Choices, command: str, agree: Callable[[Application], None]
) -> tuple[Application, Sequence[str]]:
    """The lock is held while the admin reads the plan, so that it stays true."""
    with connect_all(machine.login for machine in config.machines) as fleet, ExitStack() as held:
        with terminal_progress() as progress:
            held.enter_context(lock_or_explain(config, fleet, command, progress))
            plan = held.enter_context(plan_application(config, fleet, progress, choices))
        if plan.is_empty:
            _say_settled(plan)
        else:
            agree(plan)
        with terminal_progress() as progress:
            running = plan.carry_out(progress)
    set_up_kubeconfig(config)
    return plan, running


def show_and_ask(plan: Application, assume_yes: bool) -> None:
    print_intentions(plan.intentions())
    click.echo()
    confirm("Go on?", assume_yes)


def _say_settled(plan: Application) -> None:
    for note in plan.services.notes:
        click.echo(note)
    click.echo("Nothing to do: the cluster is as its configuration says.")
