"""`paictl cluster restore`."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pai_formats.problems import PaiError, Problem
from pai_management.cli import options
from pai_management.cli.backup import archive_argument, key_option, open_archive
from pai_management.cli.chosen_folder import holds_configuration, remember_folder
from pai_management.cli.output import confirm, terminal_progress
from pai_management.cli.previews import print_intentions, print_preview
from pai_management.cli.ways_in import print_portal, set_up_kubeconfig
from pai_management.cluster.preview import Intention
from pai_management.config import Machine

if TYPE_CHECKING:
    from pai_management.backup import OpenedBackup, Restore


@click.command()
@archive_argument
@options.config_path
@key_option
@click.option("--only-data", is_flag=True, help="Keep Kubernetes, and restore the services' data.")
@options.bundle_file
@click.option("--skip-unreachable", is_flag=True, help="Go on without workers that are down.")
@options.dry_run
@options.assume_yes
def restore(
    file: Path,
    folder: Path,
    key_file: Path | None,
    only_data: bool,
    bundle_file: Path | None,
    skip_unreachable: bool,
    dry_run: bool,
    assume_yes: bool,
) -> None:
    """Bring the cluster back to a backup, on a new master too.

    A folder that has no configuration gets the backup's.
    """
    from pai_management.backup import Options, open_backup, open_restore

    archive = open_archive(file, key_file)
    with ExitStack() as stack:
        with terminal_progress() as progress, progress.step(f"Verify {file}"):
            backup = open_backup(archive)
        config = options.open_configuration(stack.enter_context(_filled(folder, backup, dry_run)))
        chosen = Options(only_data, bundle_file, skip_unreachable)
        with terminal_progress() as progress:
            opened = stack.enter_context(open_restore(backup, config, chosen, progress))
        moment = f"{archive.header.created_at:%Y-%m-%d %H:%M} UTC"
        click.echo(f"\nThe backup is of the cluster {archive.header.cluster_id}, at {moment}.")
        if dry_run:
            print_preview(_preview(opened))
            return
        if not assume_yes:
            print_intentions(_preview(opened))
            click.secho("\nUsers, jobs and files from after the backup are lost.", bold=True)
        confirm("Go on?", assume_yes)
        with terminal_progress() as progress:
            running = opened.carry_out(progress)
    click.echo(f"\nRestored to {moment}. The backup left out:")
    for each in archive.header.left_out:
        click.echo(f"  {each}")
    if not only_data:
        set_up_kubeconfig(config)
    print_portal(config, running)


@contextmanager
def _filled(folder: Path, backup: "OpenedBackup", dry_run: bool) -> Iterator[Path]:
    """A dry run gets a stand-in for a folder that is still to be written."""
    if holds_configuration(folder):
        yield folder
    elif folder.exists() and not folder.is_dir():
        raise PaiError(Problem("This is not a folder.", "Name another with -p.", str(folder)))
    elif dry_run:
        click.echo(f"It would write the backup's configuration to {folder}.")
        # Beside it, since the files may name an SSH key as ../KEY.
        beside = folder.absolute().parent
        with tempfile.TemporaryDirectory(dir=beside if beside.is_dir() else None) as stand_in:
            backup.write_configuration(Path(stand_in))
            yield Path(stand_in)
    else:
        backup.write_configuration(folder)
        remember_folder(folder)
        click.echo(f"Wrote the backup's configuration to {folder}.")
        yield folder


def _preview(restore: "Restore") -> dict[str, Sequence[Intention]]:
    steps = {
        f"{machine.node_name} ({machine.address})": list(_steps_on(machine, restore))
        for machine in restore.config.machines
    }
    steps["The cluster"] = (
        [
            "get Kubernetes' objects of the backup, less the machines that are not listed here",
            "start the services that ran then",
        ]
        if restore.rebuild
        else ["start the services, as `service start` does"]
    )
    if "hadoop-name-node" in restore.backup.data_parts:
        steps["The cluster"].append("delete HDFS's blocks that are newer than the backup")
    return {title: list(map(Intention, summaries)) for title, summaries in steps.items()}


def _steps_on(machine: Machine, restore: "Restore") -> Iterator[str]:
    from pai_formats.backups.model import DATA_PARTS
    from pai_management.backup.control_plane import RESTART_KUBELET

    rebuild = restore.rebuild
    if rebuild and machine in rebuild.emptied:
        etcd = ", with etcd's data" if machine.is_control_plane else ""
        yield f"end its pods, and take its Kubernetes off{etcd}"
    for part in restore.backup.data_parts if machine.is_platform_master else ():
        aside = ", and set aside what is there" if part in restore.replaced else ""
        yield f"restore {DATA_PARTS[part]}{aside}"
    if not rebuild or machine in rebuild.survey.unreachable:
        return
    if machine in rebuild.staying:
        yield RESTART_KUBELET.summary
    elif machine == restore.config.master:
        yield "be set up as by k8s-bootup, on the backup's keys and etcd"
    else:
        yield "be set up as by k8s-bootup, and join"
