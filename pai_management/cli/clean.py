"""`paictl cluster k8s-clean`."""

from pathlib import Path

import click

from pai_formats.problems import PaiError
from pai_management.cli import options
from pai_management.cli.output import confirm, terminal_progress
from pai_management.cli.previews import print_preview
from pai_management.cluster import local_kubectl
from pai_management.cluster.clean import clean, describe_removal, strangers
from pai_management.cluster.survey import Survey, count_machines, take_survey
from pai_management.machine_paths import BLOBS, INSTALL_ROOT
from pai_management.remote import connect_all
from pai_management.services.data import erase_folder
from pai_management.services.stored import stored_data


@click.command("k8s-clean")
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
