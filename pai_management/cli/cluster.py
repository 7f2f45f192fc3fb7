"""`paictl cluster`: put Kubernetes on the machines, look at it, take it off."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import click

from pai_formats.problems import PaiError
from pai_management.cli import options
from pai_management.cli.apply import apply
from pai_management.cli.backup import backup
from pai_management.cli.certs import certs
from pai_management.cli.chosen_folder import remember_folder
from pai_management.cli.output import confirm, print_table, print_warning, terminal_progress
from pai_management.cli.previews import print_preview
from pai_management.cli.restore import restore
from pai_management.cli.upgrade import upgrade
from pai_management.cli.ways_in import set_up_kubeconfig
from pai_management.cluster import generate, local_kubectl
from pai_management.cluster.bootup import boot_up
from pai_management.cluster.clean import clean, describe_removal, strangers
from pai_management.cluster.preview import preview_bootup
from pai_management.cluster.status import machine_statuses
from pai_management.cluster.survey import Survey, count_machines, take_survey
from pai_management.config import Configuration, load_configuration, read_quick_start
from pai_management.local_files import commands_folder
from pai_management.machine_paths import BLOBS, INSTALL_ROOT
from pai_management.remote import connect_all
from pai_management.remote.kubeconfig import fetch_kubeconfig
from pai_management.remote.masters import answering_master
from pai_management.services.data import erase_folder
from pai_management.services.stored import stored_data

_destination = click.option(
    "--to",
    "destination",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to install.  [default: /usr/local/bin if writable, or else ~/.local/bin]",
)


@click.group()
def cluster() -> None:
    """Put Kubernetes on the machines, look at it, take it off."""


cluster.add_command(apply)
cluster.add_command(backup)
cluster.add_command(certs)
cluster.add_command(restore)
cluster.add_command(upgrade)


@cluster.command("generate-configuration")
@click.option(
    "-i",
    "--input",
    "quick_start_file",
    required=True,
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="The quick-start.yaml that lists the machines.",
)
@click.option(
    "-o",
    "--output",
    "folder",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="The configuration folder to write.",
)
@click.option("-f", "--force", is_flag=True, help="Replace files that are already there.")
@click.option(
    "--hadoop/--no-hadoop", default=None, help="Default: on if the machines have the memory."
)
def generate_configuration(
    quick_start_file: Path, folder: Path, force: bool, hadoop: bool | None
) -> None:
    """Read the machines, and write a configuration folder."""
    quick_start = read_quick_start(quick_start_file)
    for warning in quick_start.warnings:
        print_warning(warning)
    options.refuse_if_stale_lab(
        quick_start.keys.cluster_id, (each.host for each in quick_start.logins)
    )
    with terminal_progress() as progress:
        generate.generate_configuration(quick_start, folder, progress, force=force, hadoop=hadoop)
    remember_folder(folder)
    click.echo()
    _print_hardware(load_configuration(folder))
    click.echo(f"\nNext: paictl cluster k8s-bootup -p {folder}")


@cluster.command("k8s-bootup")
@options.config_path
@options.bundle_file
@click.option("--dry-run", is_flag=True, help="Show what would change on each machine.")
@click.option("--skip-unreachable", is_flag=True, help="Go on without nodes that are down.")
def k8s_bootup(
    folder: Path, bundle_file: Path | None, dry_run: bool, skip_unreachable: bool
) -> None:
    """Install Kubernetes, or finish or repair an installation."""
    config = options.open_configuration(folder)
    if dry_run:
        with terminal_progress() as progress:
            preview = preview_bootup(
                config, progress, bundle_file, skip_unreachable=skip_unreachable
            )
        print_preview(preview)
        return

    with terminal_progress() as progress:
        plan = boot_up(config, progress, bundle_file, skip_unreachable=skip_unreachable)
    version, size = plan.target.master.bundle.kubernetes_version, len(plan.target.hosts)
    unchanged = " Nothing needed to change." if plan.is_empty else ""
    click.echo(f"\nKubernetes {version} runs on {count_machines(size)}.{unchanged}")
    if config.kubernetes.pod_network == "none":
        click.echo("Its nodes stay NotReady until you install a pod network.")
    set_up_kubeconfig(config)
    if not shutil.which("kubectl"):
        click.echo(f"To get kubectl here: paictl cluster install-kubectl -p {folder}")
    click.echo(f"Next: paictl service start -p {folder}")


@cluster.command("k8s-clean")
@options.config_path
@click.option("-f", "--force", "erase_data", is_flag=True, help="Erase the services' data too.")
@click.option("--dry-run", is_flag=True, help="Show what would be taken off each machine.")
@options.assume_yes
def k8s_clean(folder: Path, erase_data: bool, dry_run: bool, assume_yes: bool) -> None:
    """Take Kubernetes off the machines."""
    config = options.open_configuration(folder)
    with connect_all(machine.login for machine in config.machines) as fleet:
        survey = take_survey(config, fleet)
        if not survey.facts:
            raise PaiError(*survey.problems)
        try:
            stored = stored_data(config, {each: fleet[each.login] for each in survey.facts})
            listing = "".join(f"\n  {each}" for each in stored)
        except PaiError:
            # Data that could not be erased safely is no obstacle to a clean that keeps it.
            if erase_data:
                raise
            stored, listing = [], f"\n  the services' data, in {config.services.data_path}"

        click.echo(
            f"This ends every job and service on {count_machines(len(survey.facts))}, "
            "and deletes all Kubernetes objects."
        )
        if names := ", ".join(machine.node_name for machine in strangers(survey)):
            click.secho(f"The Kubernetes on {names} was not set up from this folder.", bold=True)
        if erase_data and stored:
            click.secho(f"It also erases, for good:{listing}", bold=True)
        if dry_run:
            _preview_clean(survey, erase_data)
            return
        confirm("Go on?", assume_yes)

        with terminal_progress() as progress:
            clean(survey, fleet, progress, erase_bundle=erase_data)
            for each in stored if erase_data else ():
                with progress.step(f"Erase {each.folder} on {each.machine.node_name}"):
                    erase_folder(fleet[each.machine.login], each.folder)
    config.kubeconfig.unlink(missing_ok=True)
    local_kubectl.forget_cluster(config.services.cluster_id)

    click.echo("\nKubernetes is gone.")
    if not erase_data:
        bundle = f"the bundle's programs and images, in {INSTALL_ROOT} and {BLOBS}"
        click.echo(f"Kept for the next k8s-bootup (-f erases these too):{listing}\n  {bundle}")


@cluster.command("install-kubectl")
@options.config_path
@options.bundle_file
@_destination
def install_kubectl(folder: Path, bundle_file: Path | None, destination: Path | None) -> None:
    """Install kubectl on this computer, set up for the cluster."""
    config = options.open_configuration(folder)
    with terminal_progress() as progress:
        program = local_kubectl.install_kubectl(config, destination, progress, bundle_file)
    click.echo(f"Installed {program}.")
    with connect_all(master.login for master in config.masters) as fleet:
        master = answering_master(config, fleet)
        fetch_kubeconfig(fleet[master.login], config, master)
    set_up_kubeconfig(config)


@cluster.command("install-tools")
@options.config_path
@click.option(
    "-n",
    "--name",
    "names",
    multiple=True,
    type=click.Choice(["hadoop", "spark"]),
    help="Only its commands.  [default: of both, where the cluster runs them]",
)
@options.bundle_file
@_destination
def install_tools(
    folder: Path, names: tuple[str, ...], bundle_file: Path | None, destination: Path | None
) -> None:
    """Install hadoop, yarn and spark-submit on this computer."""
    from pai_management import services, tools

    config, destination = options.open_configuration(folder), destination or commands_folder()
    with terminal_progress() as progress, services.open_cluster(config) as opened:
        commands = tools.install_tools(opened, names, destination, progress, bundle_file)
    click.echo(f"Installed in {destination}: {', '.join(commands)}.")
    if shutil.which(commands[0]) != str(destination.absolute() / commands[0]):
        click.echo("Put that folder first on your PATH.")


@cluster.command()
@options.config_path
@click.option("--json", "as_json", is_flag=True, help="For scripts.")
def status(folder: Path, as_json: bool) -> None:
    """Show each machine's state. Fails unless all are Ready."""
    config = options.open_configuration(folder)
    with connect_all(machine.login for machine in config.machines) as fleet:
        survey = take_survey(config, fleet)
        local_kubectl.avoid_dead_master(survey, fleet)
    statuses = list(machine_statuses(survey))
    if as_json:
        click.echo(json.dumps([asdict(each) for each in statuses], indent=2))
    else:
        rows = ((s.name, s.address, ",".join(s.roles), s.state, s.version) for s in statuses)
        print_table(("MACHINE", "ADDRESS", "ROLES", "STATE", "KUBERNETES"), rows)
    if problems := [problem for each in statuses for problem in each.problems]:
        raise PaiError(*problems)


@cluster.command()
@options.config_path
@click.option(
    "--minutes",
    # Kubernetes issues none that is shorter.
    type=click.IntRange(10, 24 * 60),
    default=60,
    show_default=True,
    help="How long it lasts.",
)
def token(folder: Path, minutes: int) -> None:
    """Print a short-lived sign-in to the dashboard."""
    from pai_management.services import open_cluster
    from pai_management.services.addresses import dashboard_url
    from pai_management.services.dashboard_token import issue_sign_in

    config = options.open_configuration(folder)
    with open_cluster(config) as opened:
        sign_in = issue_sign_in(opened.api, minutes)
    click.echo(sign_in.token)
    until = f"{sign_in.ends_at:%Y-%m-%d %H:%M} UTC"
    click.echo(f"\nPaste it at {dashboard_url(config)}. It lasts until {until}.", err=True)


def _preview_clean(survey: Survey, erase_bundle: bool) -> None:
    print_preview(
        {
            f"{machine.node_name} ({machine.address})": list(
                describe_removal(facts, erase_bundle=erase_bundle)
            )
            for machine, facts in survey.facts.items()
        }
    )
    if survey.problems:
        raise PaiError(*survey.problems)


def _print_hardware(config: Configuration) -> None:
    rows = []
    for machine in config.machines:
        has = machine.hardware
        memory = f"{has.memory_mib / 1024:.0f} GiB" if has.memory_mib else "all"
        gpus = f"{has.gpus.count} x {has.gpus.model}" if has.gpus else "none"
        roles, cores = ",".join(machine.roles), has.cores or "all"
        rows.append((machine.node_name, machine.address, roles, cores, memory, gpus, has.os))
    print_table(("MACHINE", "ADDRESS", "ROLES", "CORES", "MEMORY", "GPUS", "OS"), rows)
