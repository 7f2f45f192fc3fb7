"""`paictl machine`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import click

from pai_formats.problems import PaiError
from pai_management.cli import options
from pai_management.cli.config_sync import push_if_shared
from pai_management.cli.etcd_fix import etcd_fix
from pai_management.cli.output import (
    confirm,
    print_json,
    print_table,
    print_warning,
    terminal_progress,
)
from pai_management.cli.previews import Preview, print_intentions, print_preview
from pai_management.cluster.lock import cluster_lock
from pai_management.cluster.preview import preview_bootup
from pai_management.cluster.survey import count_machines
from pai_management.config import Configuration, Machine
from pai_management.config.machine_editing import plan_listing, usual_login
from pai_management.config.node_list import read_node_list
from pai_management.machines import (
    adding,
    disks,
    draining,
    listing,
    naming,
    removing,
    reopening,
    unlisting,
)
from pai_management.machines.newcomers import identify
from pai_management.progress import Progress
from pai_management.services import Cluster, open_cluster

_node_list = click.option(
    "-l",
    "--node-list",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="A file with a `machine-list`, shaped as in cluster-configuration.yaml.",
)
_names = click.argument("names", metavar="MACHINE...", nargs=-1, required=True)
_wait = click.option(
    "--wait",
    "wait_seconds",
    metavar="SECONDS",
    type=click.IntRange(0, 30 * 86400),
    default=draining.DEFAULT_WAIT_SECONDS,
    show_default=True,
    help="For running jobs to end. Then they go back to the queue, and use no retry.",
)
_accept_loss = click.option(
    "--accept-data-loss", is_flag=True, help="Give up the files that have no copy left."
)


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
@options.dry_run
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
        push_if_shared(config)
        size = count_machines(len(config.machines))
        click.echo(f"\nThe cluster has {size}, with {naming.in_words(machines)}.")


@machine.command()
@options.config_path
@click.argument("names", metavar="[MACHINE]...", nargs=-1)
@_node_list
@_wait
@_accept_loss
@options.bundle_file
@options.dry_run
@options.assume_yes
def remove(
    folder: Path,
    names: tuple[str, ...],
    node_list: Path | None,
    wait_seconds: int,
    accept_data_loss: bool,
    bundle_file: Path | None,
    dry_run: bool,
    assume_yes: bool,
) -> None:
    """Move the jobs and the data off machines, clean them, and take them off the list.

    The machines may be dead. As with OpenPAI, a node list is carried out with no question.
    """
    _require_one_way(names, node_list)
    config = options.open_configuration(folder)
    with terminal_progress() as progress:
        entries = read_node_list(node_list, config, progress) if node_list else []
    with ExitStack() as held:
        with terminal_progress() as progress:
            leave = held.enter_context(unlisting.open_leave(config, naming.expand(names), entries))
            if not leave.machines:
                click.echo("That has been removed already.")
                return
            plan = removing.plan_removal(leave.cluster, leave.machines, progress, accept_data_loss)
            removal = held.enter_context(plan)
        summaries = [*removal.intentions(), *(f"edit {file}" for file in leave.edit.texts)]
        intentions = {f"Removing {naming.in_words(leave.machines)}": summaries}
        if dry_run:
            print_preview(intentions)
            return
        print_intentions(intentions)
        confirm("Go on?", assume_yes or bool(node_list))
        click.echo()
        with terminal_progress() as progress:
            leave.carry_out(removal, progress, wait_seconds, bundle_file)
    push_if_shared(leave.cluster.config)
    size = count_machines(len(leave.cluster.config.machines))
    click.echo(f"\nThe cluster has {size}, without {naming.in_words(leave.machines)}.")


@machine.command("list")
@options.config_path
@options.as_json
@options.idle_dry_run
def list_machines(folder: Path, as_json: bool) -> None:
    """Show the machines, their state in Kubernetes, and their jobs."""
    config = options.open_configuration(folder)
    try:
        with open_cluster(config) as cluster:
            machines = listing.list_machines(cluster)
    except PaiError as error:
        print_warning(error.problems[0])
        machines = [listing.as_configured(each) for each in config.machines]
    if as_json:
        print_json(machines)
        return
    rows = (
        (
            m.name,
            m.address,
            ",".join(m.roles),
            m.machine_type,
            ",".join((m.state, *m.marks)),
            len(m.jobs),
        )
        for m in machines
    )
    print_table(("MACHINE", "ADDRESS", "ROLES", "TYPE", "STATE", "JOBS"), rows)


@machine.command()
@options.config_path
@_names
@_wait
@options.dry_run
def drain(folder: Path, names: tuple[str, ...], wait_seconds: int, dry_run: bool) -> None:
    """Give machines no new jobs, and move those that they have. Their data stays served."""
    with _opened(folder, names, "machine drain", dry_run) as (cluster, machines):
        nodes = naming.node_names(machines)
        if dry_run:
            jobs = draining.jobs_by_node(cluster.api)
            moves = {node: [f"move {job}" for job in sorted(jobs.get(node, ()))] for node in nodes}
            print_preview({node: ["take no new jobs", *moves[node]] for node in nodes})
            return
        with terminal_progress() as progress:
            draining.drain(cluster, nodes, progress, wait_seconds)
    click.echo(f"To give them jobs again: paictl machine uncordon {' '.join(names)}")


@machine.command()
@options.config_path
@_names
@options.dry_run
def uncordon(folder: Path, names: tuple[str, ...], dry_run: bool) -> None:
    """Give machines jobs again, after a drain or a removal that you have interrupted."""
    with _opened(folder, names, "machine uncordon", dry_run) as (cluster, machines):
        if dry_run:
            drained = draining.drained_nodes(cluster.api)
            staying = reopening.half_removed(cluster, machines)
            print_preview(
                {
                    m.node_name: ["take jobs again"] * (m.node_name in drained)
                    + ["take data again, and stay"] * (m in staying)
                    for m in machines
                }
            )
            return
        with terminal_progress() as progress:
            reopening.reopen(cluster, machines, progress)
    click.echo(f"Jobs may go to {naming.in_words(machines)} again.")


@machine.command("replace-disk")
@options.config_path
@click.argument("name", metavar="MACHINE")
@_accept_loss
@options.dry_run
def replace_disk(folder: Path, name: str, accept_data_loss: bool, dry_run: bool) -> None:
    """Take up an empty disk that is mounted in a dead one's place, and restore the copies."""
    with _opened(folder, [name], "machine replace-disk", dry_run) as (cluster, machines):
        if len(machines) > 1:
            raise click.UsageError("Name one machine.")
        [owner] = machines
        blank = disks.find_blank_folders(cluster, owner)
        if not blank:
            click.echo(f"No data folder on {owner.node_name} is empty or missing.")
        if dry_run:
            starts = [f"start {each.service.name} on {each.path}" for each in blank]
            print_preview(
                {owner.node_name: starts, "The cluster": ["restore the copies that it lacks"]}
            )
            return
        with terminal_progress() as progress:
            disks.replace_disk(cluster, owner, blank, progress, accept_data_loss)
    click.echo("\nEvery file has its copies.")


@contextmanager
def _opened(
    folder: Path, names: Sequence[str], command: str, dry_run: bool
) -> Iterator[tuple[Cluster, list[Machine]]]:
    config = options.open_configuration(folder)
    machines = naming.find_machines(config, names)
    with (
        open_cluster(config) as cluster,
        nullcontext() if dry_run else cluster_lock(config, cluster.fleet, command),
    ):
        yield cluster, machines


def _require_one_way(names: Sequence[str], node_list: Path | None) -> None:
    if bool(names) == bool(node_list):
        raise click.UsageError("Name the machines, or give a node list with -l.")


def _preview_addition(
    config: Configuration, machines: Sequence[Machine], progress: Progress, bundle_file: Path | None
) -> Preview:
    newcomers = [machine for machine in machines if machine not in config.machines]
    edit = plan_listing(config, newcomers)
    listing = [f"list {m.node_name} as a {m.hardware.name}" for m in newcomers]
    return {
        "The configuration": listing,
        **preview_bootup(edit.outcome, progress, bundle_file, skip_unreachable=True),
        "The services": ["refresh those that run, and send their images"],
    }
