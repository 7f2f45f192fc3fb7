"""`pai group`."""

import click

from pai_client.accounts import Group, check_name
from pai_client.cli import options
from pai_client.cli.output import confirm, print_json, print_table
from pai_client.cli.reports import counted, note
from pai_client.cli.user import existing
from pai_formats.problems import PaiError, Problem

users_argument = click.argument("users", metavar="USER...", nargs=-1, required=True)


@click.group()
@options.master
def group() -> None:
    """Add and remove groups and their members. A group opens virtual clusters and storages."""


@group.command()
@options.master
@click.argument("name")
@click.option("--description", metavar="TEXT", default="")
@click.option("--virtual-cluster", "clusters", metavar="NAME", multiple=True, help="One it opens.")
@click.option("--admin", is_flag=True, help="Make its members admins.")
def add(name: str, description: str, clusters: tuple[str, ...], admin: bool) -> None:
    """Add a group."""
    wanted = Group(check_name(name), description, admin, list(clusters))
    options.open_client().accounts().add_group(wanted)
    note(f"Added group {name}. `pai group join {name} USER...` gives it members.")


@group.command("list")
@options.master
@options.as_json
def list_groups(as_json: bool) -> None:
    """List the groups."""
    groups = options.open_client().accounts().groups()
    if as_json:
        print_json(groups)
        return
    print_table(
        ["GROUP", "OPENS", "DESCRIPTION"],
        (
            (
                g.name,
                "everything" if g.grants_admin else " ".join(g.virtual_clusters),
                g.description,
            )
            for g in groups
        ),
    )


@group.command()
@options.master
@click.argument("name")
def members(name: str) -> None:
    """Print a group's members, one a line."""
    for member in options.open_client().accounts().members(name):
        click.echo(member)


@group.command()
@options.master
@click.argument("name")
@users_argument
def join(name: str, users: tuple[str, ...]) -> None:
    """Put users into a group."""
    accounts = options.open_client().accounts()
    for user in existing(accounts, users):
        accounts.set_membership(user, name, is_member=True)
        note(f"{user} is in {name}.")


@group.command()
@options.master
@click.argument("name")
@users_argument
def leave(name: str, users: tuple[str, ...]) -> None:
    """Take users out of a group. Their running jobs go on."""
    if name == "default":
        raise PaiError(Problem("Everyone is in `default`.", "`pai user disable` keeps a user out."))
    accounts = options.open_client().accounts()
    for user in existing(accounts, users):
        accounts.set_membership(user, name, is_member=False)
        note(f"{user} is not in {name}.")


@group.command()
@options.master
@click.argument("name")
@options.assume_yes
def remove(name: str, assume_yes: bool) -> None:
    """Remove a group. Its members keep their accounts, and lose what it opens."""
    accounts = options.open_client().accounts()
    if count := len(accounts.members(name)):
        confirm(f"Group {name} has {counted(count, 'member')}. Remove it?", assume_yes)
    accounts.remove_group(name)
    note(f"Removed group {name}.")
