"""`paictl service`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from rich.filesize import decimal

from pai_management.cli import options
from pai_management.cli.output import confirm, print_json, print_table, terminal_progress
from pai_management.cli.ways_in import print_portal
from pai_management.config import Configuration
from pai_management.images import provide_job_image
from pai_management.services import (
    Catalog,
    Selection,
    in_use,
    load_catalog,
    open_cluster,
    plan_deletion,
    preview_services,
    read_logs,
    read_status,
    select,
    start_services,
    stop_services,
)

NAME_FLAGS = ("-n", "--service-name", "--service-list")
SKIP_FLAGS = ("-k", "--skip-service-list")


class ListingCommand(click.Command):
    """Reads `-n a b` as `-n a -n b`, as OpenPAI's last releases did."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled: list[str] = []
        for argument in args:
            follows_a_name = len(spelled) > 1 and spelled[-2] in NAME_FLAGS + SKIP_FLAGS
            if follows_a_name and not argument.startswith("-"):
                spelled.append(spelled[-2])
            spelled.append(argument)
        return super().parse_args(ctx, spelled)


def chosen_services(command: Callable[..., None]) -> Callable[..., None]:
    """Adds -p, -n and -k, and gives the command the configuration, catalog and selection."""

    @options.config_path
    @click.option(
        *NAME_FLAGS, "names", multiple=True, metavar="NAME...", help="Only these. Default: all."
    )
    @click.option(*SKIP_FLAGS, "skipped", multiple=True, metavar="NAME...", help="All but these.")
    @functools.wraps(command)
    def load(folder: Path, names: tuple[str, ...], skipped: tuple[str, ...], **rest: Any) -> None:
        config = options.open_configuration(folder)
        catalog = load_catalog(config.folder)
        command(config, catalog, select(catalog, names, skipped), **rest)

    return load


@click.group()
def service() -> None:
    """Start, stop and inspect the platform's services."""


service.command_class = ListingCommand


@service.command()
@chosen_services
@options.bundle_file
def start(
    config: Configuration, catalog: Catalog, selection: Selection, bundle_file: Path | None
) -> None:
    """Start services after their prerequisites, and wait until they are ready."""
    print_portal(config, _start(config, catalog, selection, bundle_file, only_running=False))


@service.command()
@chosen_services
def stop(config: Configuration, catalog: Catalog, selection: Selection) -> None:
    """Stop services and what needs them. Their data is kept."""
    with terminal_progress() as progress, open_cluster(config) as cluster:
        stop_services(cluster, catalog, selection, progress)


@service.command()
@chosen_services
@options.assume_yes
def delete(config: Configuration, catalog: Catalog, selection: Selection, assume_yes: bool) -> None:
    """Remove services and erase their data. Asks first if there is any."""
    with open_cluster(config) as cluster:
        deletion = plan_deletion(cluster, catalog, selection)
        for note in deletion.plan.notes:
            click.echo(note)
        if deletion.losses:
            click.echo("This erases, for good:")
            for loss in deletion.losses:
                click.echo(f"  {loss.service}: {loss.holds}, in {loss.place}")
            if len(sizes := [loss.size for loss in deletion.losses if loss.size]) > 1:
                click.echo(f"That is {decimal(sum(sizes))} in all.")
            click.echo("`paictl service stop` would keep it.")
            confirm("Erase it?", assume_yes)
        with terminal_progress() as progress:
            deletion.carry_out(progress)


@service.command()
@chosen_services
@options.bundle_file
def refresh(
    config: Configuration, catalog: Catalog, selection: Selection, bundle_file: Path | None
) -> None:
    """Apply a changed configuration to the services that are running."""
    _start(config, catalog, selection, bundle_file, only_running=True)


@service.command()
@chosen_services
@options.as_json
def status(config: Configuration, catalog: Catalog, selection: Selection, as_json: bool) -> None:
    """Show what each service is doing."""
    with open_cluster(config) as cluster:
        found = read_status(cluster, catalog, selection)
    if as_json:
        print_json(found)
        return
    rows = ((s.name, s.state, f"{s.ready}/{s.wanted}" if s.wanted else "", s.detail) for s in found)
    print_table(["SERVICE", "STATE", "PODS", "DETAIL"], rows)


@service.command("list")
@options.optional_config_path
def list_services(folder: Path | None) -> None:
    """List the services, in the order in which they start."""
    if folder and not folder.is_dir():
        raise click.BadParameter(f"There is no folder {folder}.", param_hint="--config-path")
    rows = (
        (
            name,
            ", ".join(entry.declared.groups),
            ", ".join(entry.declared.prerequisite),
            entry.declared.description + " Optional." * entry.declared.optional,
        )
        for name, entry in load_catalog(folder).items()
    )
    print_table(["SERVICE", "GROUPS", "NEEDS", "DESCRIPTION"], rows)


@service.command()
@chosen_services
@click.option("-f", "--follow", is_flag=True, help="Keep printing new lines.")
@click.option(
    "--tail",
    default=100,
    show_default=True,
    metavar="N",
    type=click.IntRange(0, 10**9),
    help="How many of each container's last lines to print.",
)
def logs(
    config: Configuration, catalog: Catalog, selection: Selection, follow: bool, tail: int
) -> None:
    """Print the services' logs."""
    with open_cluster(config) as cluster:
        for line in read_logs(cluster.api, selection.services(catalog), tail, follow):
            click.echo(line)


@service.command()
@chosen_services
def render(config: Configuration, catalog: Catalog, selection: Selection) -> None:
    """Print the services' manifests, with secrets hidden. Needs no cluster."""
    services = selection.services(in_use(catalog, config, selection))
    click.echo(preview_services(services, config), nl=False)


def _start(
    config: Configuration,
    catalog: Catalog,
    selection: Selection,
    bundle_file: Path | None,
    *,
    only_running: bool,
) -> list[str]:
    with terminal_progress() as progress, open_cluster(config) as cluster:
        return start_services(
            cluster,
            catalog,
            selection,
            progress,
            bundle_file=bundle_file,
            only_running=only_running,
            before_each=functools.partial(provide_job_image, cluster, progress, not bundle_file),
        )
