"""`paictl config push`, `pull` and `get-id`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from pai_formats.problems import PaiError, Problem
from pai_management import config_sync
from pai_management.cli import options
from pai_management.cli.chosen_folder import (
    VARIABLE,
    choose_folder,
    holds_configuration,
    remember_folder,
)
from pai_management.cli.output import print_warning
from pai_management.cluster.local_kubectl import kubeconfig_path
from pai_management.config import Configuration, Login
from pai_management.config.logins import parse_destination
from pai_management.services import open_cluster
from pai_management.services.api import NODE, Api

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

_kubeconfig = click.option(
    "-c",
    "--kube-config-path",
    "kubeconfig",
    metavar="FILE",
    type=_FILE,
    help="Reach the cluster with this kubeconfig, and not over SSH.",
)
_dry_run = click.option("--dry-run", is_flag=True, help="Name the files, and change nothing.")
_folder = partial(click.option, metavar="DIR", type=click.Path(file_okay=False, path_type=Path))


@click.command()
@options.folder_option()
@_folder("--cluster-conf-path", "openpai_folder", hidden=True)
@_kubeconfig
@click.option(
    "-m",
    "--push-mode",
    type=click.Choice(["all", "service"], case_sensitive=False),
    default="all",
    help="`service` leaves the cluster's copy of Kubernetes' own files as it is.",
)
@click.option("-e", "--external-storage-conf-path", "external", hidden=True)
@click.option("-f", "--force", is_flag=True, help="Discard what other admins have pushed since.")
@_dry_run
def push(
    folder: Path | None,
    openpai_folder: Path | None,
    kubeconfig: Path | None,
    push_mode: str,
    external: str | None,
    force: bool,
    dry_run: bool,
) -> None:
    """Keep the configuration in the cluster, for other admins.

    The platform's secrets go with it. SSH accounts, passwords and keys do not.
    """
    if external:
        raise click.UsageError("paictl fetches nothing from Git. Check it out, and push with -p.")
    folder = options.required_folder(click.get_current_context(), None, folder or openpai_folder)
    config = options.open_configuration(folder)
    with _reach(config, kubeconfig) as api:
        _require_own_cluster(config, api)
        copy = config_sync.read_copy(api)
        plan = config_sync.plan_push(config, copy, force=force, only_services=push_mode != "all")
        for omission in plan.omissions:
            print_warning(omission)
        if not dry_run:
            plan.carry_out(api)
    if plan.changed:
        verb = "Would push" if dry_run else "Pushed"
        click.echo(f"{verb} revision {plan.revision}: {', '.join(plan.changed)}.")
    else:
        click.echo(f"Nothing to push: the cluster has {copy}.")
    if not (copy or dry_run):
        master = config.master.login.host
        click.echo(f"Another admin gets it with: paictl config pull --from USER@{master} -o DIR")


@click.command()
@_folder(
    "-o",
    "--config-output-path",
    "-p",
    "--config-path",
    "folder",
    help=f"The folder to write or update.  [default: ${VARIABLE}, or else the one last used]",
)
@click.option("--from", "master", metavar="[USER@]HOST[:PORT]", help="A master, reached by SSH.")
@click.option("--key", metavar="FILE", type=_FILE, help="Your private SSH key.")
@click.option("--ask-password", is_flag=True, help="For SSH and sudo. It is kept in the folder.")
@_kubeconfig
@click.option("-f", "--force", is_flag=True, help="Take files that you have changed too.")
@_dry_run
def pull(
    folder: Path | None,
    master: str | None,
    key: Path | None,
    ask_password: bool,
    kubeconfig: Path | None,
    force: bool,
    dry_run: bool,
) -> None:
    """Get the configuration that was pushed to the cluster.

    Your own SSH logins, and changes that you have not pushed, are kept.
    """
    if master and kubeconfig:
        raise click.UsageError("Give --from or -c, not both.")
    # The folder last used may well be another cluster's.
    if folder is None and (not (master or kubeconfig) or os.environ.get(VARIABLE)):
        folder = choose_folder(None)
    if folder is None:
        raise click.UsageError("Name the folder to write with -o DIR.")
    password = click.prompt("Password", hide_input=True, err=True) if ask_password else None
    key = key and key.absolute()
    login = _login(master, key, password) if master else None
    # With --force, even a folder that no longer loads is replaced.
    is_replaced = force and (login or kubeconfig)
    config = None
    if holds_configuration(folder) and not is_replaced:
        config = options.open_configuration(folder)

    with config_sync.api_over_ssh(login) if login else _reach(config, kubeconfig) as api:
        if config:
            _require_own_cluster(config, api)
        copy = config_sync.require_copy(api)
    own = {"username": login and login.username, "keyfile-path": key, "password": password}
    own_login = {name: str(value) for name, value in own.items() if value}
    plan = config_sync.plan_pull(folder, copy, own_login, force=force)
    if not dry_run:
        plan.carry_out()
        remember_folder(folder)
    _print_pull(plan, dry_run)


@click.command("get-id")
@options.folder_option()
@_kubeconfig
@options.idle_dry_run
def get_id(folder: Path | None, kubeconfig: Path | None) -> None:
    """Print the `cluster-id` of the configuration that was pushed."""
    folder = folder if kubeconfig else choose_folder(folder)
    with _reach(options.open_configuration(folder) if folder else None, kubeconfig) as api:
        click.echo(config_sync.require_copy(api).cluster_id)


def push_if_shared(config: Configuration) -> None:
    """After an edit of the list. Another admin's `cluster apply` would otherwise undo it."""
    try:
        with open_cluster(config) as cluster:
            if not (copy := config_sync.read_copy(cluster.api)):
                return
            plan = config_sync.plan_push(config, copy)
            plan.carry_out(cluster.api)
    except PaiError as error:
        for problem in error.problems:
            print_warning(replace(problem, cause=f"The new list is not pushed. {problem.cause}"))
        return
    if plan.changed:
        click.echo(f"Pushed revision {plan.revision} of the configuration.")


@contextmanager
def _reach(config: Configuration | None, kubeconfig: Path | None) -> Iterator[Api]:
    if config and not kubeconfig:
        with open_cluster(config) as cluster:
            yield cluster.api
        return
    if not (kubeconfig or kubeconfig_path().exists()):
        raise click.UsageError(
            "Say where the cluster is. `paictl config pull` takes --from USER@MASTER, or -c FILE."
        )
    with config_sync.api_by_kubeconfig(kubeconfig or kubeconfig_path()) as api:
        yield api


def _login(master: str, key: Path | None, password: str | None) -> Login:
    try:
        return parse_destination(master, key, password)
    except ValueError:
        raise click.BadParameter("Write it like me@master:2222.", param_hint="--from") from None


def _require_own_cluster(config: Configuration, api: Api) -> None:
    addresses = {a["address"] for node in api.find(NODE) for a in node["status"]["addresses"]}
    if addresses.isdisjoint(master.address for master in config.masters):
        cause = "This is another cluster's folder: none of its masters is a node of this one."
        raise PaiError(Problem(cause, "Name the right folder.", str(config.folder)))


def _print_pull(plan: config_sync.Pull, dry_run: bool) -> None:
    write, remove = ("Would write", "Would remove") if dry_run else ("Wrote", "Removed")
    for name in plan.set_aside:
        click.echo(f"{write} {plan.folder / name}.mine, with your version")
    for name in plan.written:
        click.echo(f"{write} {plan.folder / name}")
    for name in plan.removed:
        click.echo(f"{remove} {plan.folder / name}")
    if plan.unpushed:
        click.echo(f"Your changes to {', '.join(plan.unpushed)} stay, and are not pushed yet.")
    click.echo(f"Cluster {plan.copy.cluster_id} has {plan.copy}.")
