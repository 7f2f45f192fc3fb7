"""`paictl utility`."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from pai_formats.problems import PaiError, Problem
from pai_management.cli import options
from pai_management.cli.output import print_json, terminal_progress
from pai_management.cli.previews import print_preview
from pai_management.config import Machine
from pai_management.machines.utilities import filter_machines, plan_copies, run_command
from pai_management.remote import Result, connect_all, for_each

Command = TypeVar("Command", bound=Callable[..., None])

_COPIES_AT_ONCE = 16


@click.group()
def utility() -> None:
    """Run a command on the machines, or copy files to them."""


def _filters(command: Command) -> Command:
    """OpenPAI's -f takes several words, and click's options take one."""
    text = "Only machines with these keys, such as pai-worker=true or hostname=gpu-1."
    first = click.option(
        "-f", "--filter", "filters", metavar="KEY=VALUE...", multiple=True, help=text
    )
    return first(click.argument("more_filters", metavar="", nargs=-1)(command))


@utility.command()
@options.config_path
@click.option("-c", "--command", required=True, help="For the account's shell, in its home.")
@_filters
@click.option("--sudo", "as_root", is_flag=True, help="Run it as root.")
@click.option(
    "--timeout", type=click.IntRange(1, 86400), default=3600, show_default=True, metavar="SECONDS"
)
@options.as_json
@options.dry_run
def ssh(
    folder: Path,
    command: str,
    filters: tuple[str, ...],
    more_filters: tuple[str, ...],
    as_root: bool,
    timeout: int,
    as_json: bool,
    dry_run: bool,
) -> None:
    """Run a command on all machines at once. Fails if it fails on any."""
    machines = _chosen(folder, filters, more_filters)
    if dry_run:
        print_preview({each.node_name: [f"run: {command}"] for each in machines})
        return
    results: dict[str, Result] = {}
    printing = threading.Lock()

    def run(machine: Machine) -> None:
        name = machine.node_name
        result = results[name] = run_command(
            fleet[machine.login], command, timeout, as_root=as_root
        )
        if not as_json:
            with printing:
                _print_lines(name, result)
        if result.exit_code:
            cause = f"The command ended with exit code {result.exit_code}."
            raise PaiError(Problem(cause, f"To run it there alone, add: -f nodename={name}", name))

    try:
        with connect_all(machine.login for machine in machines) as fleet:
            for_each(machines, run)
    finally:
        if as_json:
            print_json({each.node_name: results.get(each.node_name) for each in machines})


@utility.command("sftp-copy")
@options.config_path
@click.option("-n", "--file-name", default="", help="A file or folder inside the source.")
@click.option(
    "-s",
    "--source",
    required=True,
    metavar="PATH",
    type=click.Path(path_type=Path),
    help="The folder that holds it or, without -n, the file or folder itself.",
)
@click.option("-d", "--destination", required=True, metavar="DIR", help="The folder to put it in.")
@_filters
@options.dry_run
def sftp_copy(
    folder: Path,
    file_name: str,
    source: Path,
    destination: str,
    filters: tuple[str, ...],
    more_filters: tuple[str, ...],
    dry_run: bool,
) -> None:
    """Copy a file or a folder to all machines. Each file appears whole, or not at all."""
    if not destination.strip():
        raise click.UsageError("The destination is empty.")
    machines = _chosen(folder, filters, more_filters)
    copies = plan_copies(source / file_name, destination)
    if dry_run:
        intentions = [f"write {copy.destination}" for copy in copies]
        print_preview({machine.node_name: intentions for machine in machines})
        return
    with connect_all(each.login for each in machines) as fleet, terminal_progress() as progress:

        def send(machine: Machine) -> None:
            with progress.step(f"{machine.node_name}: copy {source / file_name} to {destination}"):
                for copy in copies:
                    copy.send(fleet[machine.login])

        for_each(machines, send, limit=_COPIES_AT_ONCE)


def _chosen(folder: Path, filters: tuple[str, ...], more: tuple[str, ...]) -> list[Machine]:
    if more and not filters:
        raise click.UsageError(
            f"`{more[0]}` follows no -f. A command of several words needs quotes."
        )
    return filter_machines(options.open_configuration(folder), (*filters, *more))


def _print_lines(name: str, result: Result) -> None:
    for text, is_error in ((result.stdout, False), (result.stderr, True)):
        for line in text.splitlines():
            click.echo(f"{name}: {line}", err=is_error)
