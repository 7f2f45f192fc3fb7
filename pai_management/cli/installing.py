"""`paictl cluster install-kubectl` and `install-tools`: programs for this computer."""

import shutil
from pathlib import Path

import click

from pai_management.cli import options
from pai_management.cli.output import terminal_progress
from pai_management.cli.ways_in import set_up_kubeconfig
from pai_management.cluster import local_kubectl
from pai_management.local_files import commands_folder
from pai_management.remote import connect_all
from pai_management.remote.kubeconfig import fetch_kubeconfig
from pai_management.remote.masters import answering_master

_destination = click.option(
    "--to",
    "destination",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to install.  [default: /usr/local/bin if writable, or else ~/.local/bin]",
)


@click.command("install-kubectl")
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


@click.command("install-tools")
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
