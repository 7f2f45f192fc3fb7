"""`paictl cluster upgrade`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pai_management.bundle.kubernetes_versions import parse_version
from pai_management.cli import options
from pai_management.cli.output import confirm, terminal_progress
from pai_management.cli.previews import Preview, print_preview
from pai_management.cluster.survey import count_machines
from pai_management.machines.draining import DEFAULT_WAIT_SECONDS

if TYPE_CHECKING:
    from pai_management.upgrade import Upgrade

_REFRESH = "paictl service refresh -n backup"
_WEEK_SECONDS = 7 * 24 * 3600


@click.command()
@options.config_path
@click.option("--to", "version", required=True, metavar="VERSION", help="Like 1.34, or 1.34.3.")
@options.bundle_file
@click.option(
    "--wait",
    "wait_seconds",
    metavar="SECONDS",
    type=click.IntRange(0, _WEEK_SECONDS),
    default=DEFAULT_WAIT_SECONDS,
    show_default=True,
    help="How long a machine's jobs get to end. Then they are moved, and use no retry.",
)
@click.option(
    "--at-once",
    metavar="N",
    type=click.IntRange(1, 64),
    default=1,
    show_default=True,
    help="How many workers are closed to jobs at a time.",
)
@click.option(
    "--backup",
    metavar="FILE|DIR",
    type=click.Path(path_type=Path),
    help="Where the backup goes.  [default: backups/ in the configuration folder]",
)
@click.option("--no-backup", is_flag=True, help="You have just made one.")
@click.option("--skip-unreachable", is_flag=True, help="Leave dead workers for a later run.")
@click.option("--dry-run", is_flag=True, help="Show what would be done, in order.")
@options.assume_yes
def upgrade(
    folder: Path,
    version: str,
    bundle_file: Path | None,
    wait_seconds: int,
    at_once: int,
    backup: Path | None,
    no_backup: bool,
    skip_unreachable: bool,
    dry_run: bool,
    assume_yes: bool,
) -> None:
    """Move to a newer Kubernetes, or finish doing so."""
    from pai_management.upgrade import Options, open_upgrade, usual_backup_folder

    if backup and no_backup:
        raise click.UsageError("Pass --backup or --no-backup, not both.")
    version, config = parse_version(version), options.open_configuration(folder)
    backup = None if no_backup else backup or usual_backup_folder(config)
    chosen = Options(version, bundle_file, backup, wait_seconds, at_once, skip_unreachable)
    with ExitStack() as stack:
        with terminal_progress() as progress:
            opened = stack.enter_context(open_upgrade(config, chosen, progress, dry_run=dry_run))
        plan = opened.plan
        click.echo(f"\n{_headline(opened)}")
        if dry_run:
            print_preview(_preview(opened))
            return
        if not (plan.is_empty or plan.has_begun):
            confirm("Go on?", assume_yes)
        with terminal_progress() as progress:
            opened.carry_out(progress)
    if not plan.is_empty:
        click.echo(f"\nKubernetes {plan.version} runs on {count_machines(len(plan.target.hosts))}.")
        click.echo(f"To get its kubectl here: paictl cluster install-kubectl -p {folder}")
    if config.services.backup and not plan.is_empty:
        click.echo(f"So that scheduled backups hold the changed folder: {_REFRESH} -p {folder}")
    if names := ", ".join(plan.left_behind):
        click.echo(f"No job starts on {names} until it is back, and you have run this again.")


def _headline(upgrade: "Upgrade") -> str:
    plan = upgrade.plan
    if plan.is_empty:
        return f"The cluster already runs Kubernetes {plan.version}."
    if plan.has_begun:
        return f"This finishes the upgrade to Kubernetes {plan.version}."
    return (
        f"This takes {count_machines(len(plan.drained))} from Kubernetes {plan.old_version} to "
        f"{plan.version}. Each one's jobs get {upgrade.options.wait_seconds} s to end."
    )


def _preview(upgrade: "Upgrade") -> Preview:
    plan, parts = upgrade.plan, {}
    if upgrade.backup:
        parts["First"] = [f"back the cluster up to {upgrade.backup}"]
    for host, changes in plan.staging.items():
        parts[f"{host.name}, while its jobs run"] = [change.summary for change in changes]
    for host, change in plan.control_planes.items():
        parts[f"The control plane on {host.name}"] = [change.summary]
    for host, changes in plan.drained.items():
        parts[f"{host.name} ({host.machine.address})"] = [
            "close it to new jobs, and move those that do not end in time",
            *(change.summary for change in changes),
            "open it again once it is Ready, unless you have closed it",
        ]
    parts["The cluster"] = [] if plan.is_empty else [each.summary for each in plan.on_cluster]
    parts["The configuration folder"] = upgrade.folder.summaries
    return parts
