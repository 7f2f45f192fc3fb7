"""`paictl machine etcd-fix`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click

from pai_formats.problems import PaiError, Problem
from pai_management.cli import options
from pai_management.cli.output import confirm, terminal_progress
from pai_management.cli.previews import print_preview
from pai_management.cluster.local_kubectl import update_cluster
from pai_management.cluster.preview import Intention, describe_plan
from pai_management.config import Configuration, Login, Machine
from pai_management.config.machine_editing import usual_login
from pai_management.config.node_list import read_node_list
from pai_management.machines import naming
from pai_management.machines.newcomers import identify
from pai_management.machines.succession import Repair, Succession, decide_succession, plan_repair
from pai_management.progress import Progress


@click.command("etcd-fix")
@options.config_path
@click.argument("host", required=False)
@click.option(
    "-l",
    "--node-list",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="A file with a `machine-list` of one machine, in place of HOST.",
)
@click.option("--replace", "replaced", metavar="MASTER", help="Which, if several are dead.")
@options.bundle_file
@options.dry_run
@options.assume_yes
def etcd_fix(
    folder: Path,
    host: str | None,
    node_list: Path | None,
    replaced: str | None,
    bundle_file: Path | None,
    dry_run: bool,
    assume_yes: bool,
) -> None:
    """Replace a dead master's member of etcd.

    With no HOST, or the master's own name, the member is made anew on that machine. Any other
    HOST, a worker or a new machine, takes the dead master's place in the cluster and on the list.
    """
    if host and node_list:
        raise click.UsageError("Name the machine, or give a node list with -l, but not both.")
    config = options.open_configuration(folder)
    with terminal_progress() as progress:
        named = _named_machine(config, host, node_list, progress)
        # Once the heir is a master on the list, the dead one is no longer on it.
        names = [replaced] if replaced and named not in config.masters else []
        dead = next(iter(naming.find_machines(config, names)), None)
        succession = decide_succession(config, named, dead, progress)
    if succession is None:
        click.echo("\nEvery member of etcd is healthy.")
        return
    if succession.dead and not dry_run:
        click.echo(f"\nThis will {_describe(succession)}.")
        confirm("Go on?", assume_yes)

    with (
        terminal_progress() as progress,
        plan_repair(config, succession, progress, bundle_file) as repair,
    ):
        if dry_run:
            preview = {"First": list(_intentions(repair))}
            on_machines = describe_plan(repair.plan, repair.cluster.fleet)
        else:
            repair.carry_out(progress, bundle_file)
    if dry_run:
        print_preview({**preview, **on_machines})
    else:
        update_cluster(repair.cluster.config)
        _report(repair, folder)


def _named_machine(
    config: Configuration, host: str | None, node_list: Path | None, progress: Progress
) -> Machine | None:
    given: list[Login | Machine] = (
        [usual_login(config, each) for each in naming.expand([host])] if host else []
    )
    if node_list:
        entries = read_node_list(node_list, config, progress)
        given = [replace(entry, is_control_plane=False) for entry in entries]
    if len(given) > 1:
        cause = f"etcd takes one new member at a time, and this names {len(given)} machines."
        raise PaiError(Problem(cause, "Run it once for each.", str(node_list or host)))
    logins = (each if isinstance(each, Login) else each.login for each in given)
    options.refuse_if_stale_lab(config.services.cluster_id, (login.host for login in logins))
    return identify(config, given, progress)[0] if given else None


def _describe(succession: Succession) -> str:
    heir, dead = succession.heir, succession.dead
    if dead is None:
        return f"list {heir.node_name} as a master"
    role = ", and the platform's master," if dead.is_platform_master else ""
    return (
        f"give up {dead.node_name} for good, and make {heir.node_name} a master{role} in its place"
    )


def _intentions(repair: Repair) -> Iterator[Intention]:
    if repair.edit.texts:
        yield Intention(_describe(repair.succession))
    yield from (Intention(f"delete the node {name}") for name in repair.nodes)
    yield from (Intention(f"take the dead member {m.name} out of etcd") for m in repair.members)


def _report(repair: Repair, folder: Path) -> None:
    config = repair.cluster.config
    unchanged = " Nothing needed to change." if repair.is_empty else ""
    click.echo(f"\nThe masters are {naming.in_words(config.masters)}.{unchanged}")
    for name in repair.nodes:
        click.echo(f"If {name} ever comes back, reinstall it before it is on the network.")
    if repair.may_lack_platform and not repair.is_empty:
        click.echo(
            f"The services were not refreshed. Their data belongs on "
            f"{config.platform_master.node_name}.\n"
            f"  If it is there: paictl service start -p {folder}\n"
            f"  If it was lost: paictl cluster restore FILE --only-data -p {folder}"
        )
