"""`paictl machine`."""

from collections.abc import Sequence
from pathlib import Path

import click

from pai_management.cli import options
from pai_management.cli.etcd_fix import etcd_fix
from pai_management.cli.output import terminal_progress
from pai_management.cli.previews import print_preview
from pai_management.cluster.preview import Intention, preview_bootup
from pai_management.cluster.survey import count_machines
from pai_management.config import Configuration, Machine
from pai_management.config.machine_editing import plan_listing, usual_login
from pai_management.config.node_list import read_node_list
from pai_management.machines import adding, naming
from pai_management.machines.newcomers import identify
from pai_management.progress import Progress

_node_list = click.option(
    "-l",
    "--node-list",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="A file with a `machine-list`, shaped as in cluster-configuration.yaml.",
)
_dry_run = click.option("--dry-run", is_flag=True, help="Show what would be done.")


@click.group()
def machine() -> None:
    """Add, drain and remove machines, and replace their disks."""


machine.add_command(etcd_fix)


@machine.command()
@options.config_path
@click.argument("hosts", metavar="[HOST]...", nargs=-1)
@_node_list
@click.option("--machine-type", metavar="NAME", help="From `machine-sku`.  [default: measured]")
@click.option("--master", "as_master", is_flag=True, help="Make the hosts masters, not workers.")
@options.bundle_file
@_dry_run
def add(
    folder: Path,
    hosts: tuple[str, ...],
    node_list: Path | None,
    machine_type: str | None,
    as_master: bool,
    bundle_file: Path | None,
    dry_run: bool,
) -> None:
    """List machines in the configuration, join them, and start the services on them.

    A HOST is a name, an address or a range like 10.0.0.10-20, and is logged in to as
    `default-machine-properties` says. For another login, use a node list.
    """
    _require_one_way(hosts, node_list)
    if node_list and as_master:
        raise click.UsageError("In a node list, a master has `k8s-role: master`.")
    config = options.open_configuration(folder)
    with terminal_progress() as progress:
        entries = read_node_list(node_list, config, progress) if node_list else []
        logins = [usual_login(config, host) for host in naming.expand(hosts)]
        dialled = [*logins, *(entry.login for entry in entries)]
        options.refuse_if_stale_lab(config.services.cluster_id, (each.host for each in dialled))
        machines = identify(
            config, [*logins, *entries], progress, type_name=machine_type, as_master=as_master
        )
        if dry_run:
            preview = _preview_addition(config, machines, progress, bundle_file)
        else:
            config = adding.add_machines(config, machines, progress, bundle_file)
    if dry_run:
        print_preview(preview)
    else:
        size = count_machines(len(config.machines))
        click.echo(f"\nThe cluster has {size}, with {naming.in_words(machines)}.")


def _require_one_way(names: Sequence[str], node_list: Path | None) -> None:
    if bool(names) == bool(node_list):
        raise click.UsageError("Name the machines, or give a node list with -l.")


def _preview_addition(
    config: Configuration, machines: Sequence[Machine], progress: Progress, bundle_file: Path | None
) -> dict[str, Sequence[Intention]]:
    newcomers = [machine for machine in machines if machine not in config.machines]
    edit = plan_listing(config, newcomers)
    listing = [Intention(f"list {m.node_name} as a {m.hardware.name}") for m in newcomers]
    return {
        "The configuration": listing,
        **preview_bootup(edit.outcome, progress, bundle_file),
        "The services": [Intention("refresh those that run, and send their images")],
    }
