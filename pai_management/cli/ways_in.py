"""How commands end that leave a cluster to use: with kubectl set up, and the portal's address."""

from collections.abc import Collection

import click

from pai_formats.problems import PaiError
from pai_management.cli.output import print_warning
from pai_management.cluster import local_kubectl
from pai_management.config import Configuration, admin_password_location
from pai_management.remote.kubeconfig import context_name
from pai_management.services import portal_url


def set_up_kubeconfig(config: Configuration) -> None:
    try:
        if not local_kubectl.remember_cluster(config):
            switch = f"kubectl config use-context {context_name(config.services.cluster_id)}"
            click.echo(f"kubectl still points at your other cluster. To switch: {switch}")
    except PaiError as error:
        print_warning(*error.problems)


def print_portal(config: Configuration, running: Collection[str]) -> None:
    if "webportal" in running:
        admin = config.services.sections["rest-server"]["default-pai-admin-username"]
        click.echo(f"\nThe portal is at {portal_url(config, through_gateway='pylon' in running)}")
        click.echo(f"Sign in as {admin}. The password is {admin_password_location(config)}.")
