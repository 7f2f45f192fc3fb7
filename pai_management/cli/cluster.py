"""`paictl cluster`: put Kubernetes on the machines, look at it, take it off."""

import shutil
from pathlib import Path

import click

from pai_formats.problems import PaiError
from pai_management.cli import options
from pai_management.cli.apply import apply
from pai_management.cli.backup import backup
from pai_management.cli.certs import certs
from pai_management.cli.chosen_folder import remember_folder
from pai_management.cli.clean import k8s_clean
from pai_management.cli.installing import install_kubectl, install_tools
from pai_management.cli.output import print_json, print_table, print_warning, terminal_progress
from pai_management.cli.previews import print_preview
from pai_management.cli.restore import restore
from pai_management.cli.upgrade import upgrade
from pai_management.cli.ways_in import set_up_kubeconfig
from pai_management.cluster import generate, local_kubectl
from pai_management.cluster.bootup import boot_up
from pai_management.cluster.preview import preview_bootup
from pai_management.cluster.status import machine_statuses
from pai_management.cluster.survey import count_machines, take_survey
from pai_management.config import Configuration, load_configuration, read_quick_start
from pai_management.remote import connect_all


@click.group()
def cluster() -> None:
    """Put Kubernetes on the machines, look at it, take it off."""


cluster.add_command(apply)
cluster.add_command(backup)
cluster.add_command(certs)
cluster.add_command(install_kubectl)
cluster.add_command(install_tools)
cluster.add_command(k8s_clean)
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


@cluster.command()
@options.config_path
@options.as_json
def status(folder: Path, as_json: bool) -> None:
    """Show each machine's state. Fails unless all are Ready."""
    config = options.open_configuration(folder)
    with connect_all(machine.login for machine in config.machines) as fleet:
        survey = take_survey(config, fleet)
        local_kubectl.avoid_dead_master(survey, fleet)
    statuses = list(machine_statuses(survey))
    if as_json:
        print_json(statuses)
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


def _print_hardware(config: Configuration) -> None:
    rows = []
    for machine in config.machines:
        has = machine.hardware
        memory = f"{has.memory_mib / 1024:.0f} GiB" if has.memory_mib else "all"
        gpus = f"{has.gpus.count} x {has.gpus.model}" if has.gpus else "none"
        roles, cores = ",".join(machine.roles), has.cores or "all"
        rows.append((machine.node_name, machine.address, roles, cores, memory, gpus, has.os))
    print_table(("MACHINE", "ADDRESS", "ROLES", "CORES", "MEMORY", "GPUS", "OS"), rows)
