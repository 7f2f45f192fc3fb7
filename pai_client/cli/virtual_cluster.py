"""`pai virtual-cluster`."""

from typing import Any

import click

from pai_client.accounts import Accounts, VirtualCluster
from pai_client.cli import options, wishes
from pai_client.cli.output import confirm, print_json, print_table
from pai_client.cli.reports import note


def _percent(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    try:
        if text is None or 0 <= float(text := text.strip().removesuffix("%")) <= 100:
            return None if text is None else float(text)
    except ValueError:
        pass
    raise click.BadParameter("Write a percentage from 0 to 100.")


share_options = wishes.together(
    click.option(
        "--capacity", metavar="PERCENT", callback=_percent, help="Its guaranteed part of the pool."
    ),
    click.option(
        "--max-capacity", metavar="PERCENT", callback=_percent, help="With what it may borrow."
    ),
    click.option("--pool", metavar="NAME", help="The pool of machines."),
    click.option("--description", metavar="TEXT"),
)


@click.group("virtual-cluster")
@options.master
def virtual_cluster() -> None:
    """Add and remove virtual clusters: the teams that share the machines.

    Those in services-configuration.yaml are changed there. They share what the added ones leave.
    """


@virtual_cluster.command()
@options.master
@click.argument("name")
@share_options
def add(name: str, **share: Any) -> None:
    """Add a virtual cluster, and a group of the same name that opens it."""
    _put(name, share, is_new=True)
    note(f"Added {name}. `pai group join {name} USER...` lets users in.")


@virtual_cluster.command("set")
@options.master
@click.argument("name")
@share_options
def change(name: str, **share: Any) -> None:
    """Change an added virtual cluster. What is left out stays as it is."""
    _put(name, share, is_new=False)


@virtual_cluster.command("list")
@options.master
@options.as_json
def list_virtual_clusters(as_json: bool) -> None:
    """List the virtual clusters, with their parts of their pools."""
    accounts = options.open_client().accounts()
    if as_json:
        print_json(accounts.virtual_clusters())
    else:
        _print_all(accounts)


@virtual_cluster.command()
@options.master
@click.argument("name")
def disable(name: str) -> None:
    """Refuse new jobs in an added virtual cluster. Those that it has go on."""
    options.open_client().accounts().set_virtual_cluster_disabled(name, True)
    note(f"{name} takes no new jobs.")


@virtual_cluster.command()
@options.master
@click.argument("name")
def enable(name: str) -> None:
    """Take new jobs again."""
    options.open_client().accounts().set_virtual_cluster_disabled(name, False)
    note(f"{name} takes new jobs.")


@virtual_cluster.command()
@options.master
@click.argument("name")
@options.assume_yes
def remove(name: str, assume_yes: bool) -> None:
    """Remove an added virtual cluster whose jobs have all ended."""
    accounts = options.open_client().accounts()
    confirm(f"Remove virtual cluster {name}?", assume_yes)
    note(accounts.remove_virtual_cluster(name))


def _put(name: str, share: dict[str, Any], *, is_new: bool) -> None:
    accounts = options.open_client().accounts()
    share["vcCapacity"], share["vcMaxCapacity"] = share.pop("capacity"), share.pop("max_capacity")
    accounts.put_virtual_cluster(name, share, is_new=is_new)
    # The others' guarantees have changed too.
    _print_all(accounts)


def _print_all(accounts: Accounts) -> None:
    headings = ["NAME", "POOL", "GUARANTEED", "AT MOST", "USED", "JOBS", "STATE", "DESCRIPTION"]
    print_table(headings, map(_row, accounts.virtual_clusters()))


def _row(each: VirtualCluster) -> list[object]:
    shares = (f"{share:g}%" for share in (each.capacity, each.max_capacity, each.used_capacity))
    state = "configured" if each.is_configured else "disabled" if each.is_disabled else "added"
    return [each.name, each.pool, *shares, each.job_count, state, each.description]
