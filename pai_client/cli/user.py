"""`pai user`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import click

from pai_client.accounts import Accounts, Removal
from pai_client.cli import options, passwords, wishes
from pai_client.cli.output import confirm, print_json, print_table
from pai_client.cli.reports import counted, note
from pai_client.logins import load_logins, save_logins
from pai_formats.problems import PaiError, Problem
from pai_formats.rosters import Person, make_up_password, read_roster
from pai_formats.sizes import readable

_MOST_FAULTS_SHOWN = 20

names_argument = click.argument("names", metavar="NAME...", nargs=-1, required=True)
memberships = wishes.together(
    click.option("--group", "groups", metavar="NAME", multiple=True, help="A group to join."),
    click.option(
        "--virtual-cluster", "clusters", metavar="NAME", multiple=True, help="One to be let into."
    ),
)


@click.group()
@options.master
def user() -> None:
    """Add, import, disable and remove users, and change passwords."""


@user.command()
@options.master
@click.argument("name")
@click.option("--email", metavar="ADDRESS", default="")
@memberships
@click.option("--admin", is_flag=True, help="Make them an admin.")
@passwords.option
def add(
    name: str,
    email: str,
    groups: tuple[str, ...],
    clusters: tuple[str, ...],
    admin: bool,
    ask_password: bool,
) -> None:
    """Add one user."""
    accounts = options.open_client().accounts()
    password = passwords.ask("Password") if ask_password else make_up_password()
    accounts.add_users([Person(name, password, email, admin, groups, clusters)])
    _tell(f"Added {name}.", None if ask_password else password)


@user.command("import")
@options.master
@click.argument("file", type=click.Path(path_type=Path))
@memberships
@click.option(
    "--passwords",
    "passwords_file",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Where the made-up passwords go. Default: NAME-passwords.csv, beside FILE.",
)
@click.option("--encoding", metavar="NAME", help="The code page of a file that is not Unicode.")
@click.option("--dry-run", is_flag=True, help="Check the file, and show who would be added.")
def import_users(
    file: Path,
    groups: tuple[str, ...],
    clusters: tuple[str, ...],
    passwords_file: Path | None,
    encoding: str | None,
    dry_run: bool,
) -> None:
    """Add everyone in a CSV file or, if any row is faulty, nobody.

    The columns are username, and if you like email, password, groups, virtual clusters and admin.
    """
    accounts = options.open_client().accounts()
    with _adding_nobody_on_a_fault():
        roster = read_roster(file, encoding)
    if roster.ignored_columns:
        note(f"These columns are not read: {', '.join(roster.ignored_columns)}.")
    people = [
        replace(
            person,
            password=person.password or make_up_password(),
            groups=(*person.groups, *groups),
            virtual_clusters=(*person.virtual_clusters, *clusters),
        )
        for person in roster.people
    ]
    made_up = [new for new, old in zip(people, roster.people, strict=True) if not old.password]
    with _adding_nobody_on_a_fault():
        accounts.add_users(people, dry_run=True)
    if dry_run:
        _print_newcomers(people, made_up)
        return
    path = passwords_file or file.with_name(f"{file.stem}-passwords.csv")
    with passwords.handed_over(made_up, path, roster.delimiter) if made_up else nullcontext():
        accounts.add_users(people)
        note(f"Added {counted(len(people), 'user')}.")


@user.command("list")
@options.master
@options.as_json
def list_users(as_json: bool) -> None:
    """List the users. Only admins see others."""
    users = options.open_client().accounts().users()
    if as_json:
        print_json(users)
        return
    print_table(
        ["USER", "STATE", "EMAIL", "GROUPS"],
        (
            (
                each.name,
                "disabled" if each.is_disabled else "admin" if each.is_admin else "active",
                each.email,
                " ".join(each.groups),
            )
            for each in users
        ),
    )


@user.command()
@options.master
@click.argument("name", required=False)
@passwords.option
def passwd(name: str | None, ask_password: bool) -> None:
    """Change your own password or, as an admin, give NAME a new one. Their logins end.

    For your own, the old and the new one are asked for, or read from two lines of a pipe.
    """
    client = options.open_client()
    if name is not None and name != client.user():
        password = passwords.ask("New password") if ask_password else make_up_password()
        client.accounts().set_password(name, password)
        _tell(f"{name} has a new password.", None if ask_password else password)
        return
    name = client.user()
    old, new = passwords.ask("Old password", is_new=False), passwords.ask("New password")
    client.accounts().change_own_password(name, old, new)
    logins = load_logins()
    if (saved := logins.by_url.get(client.url)) and saved.user == name:
        saved.token = client.login(name, new)
        save_logins(logins)
    note("Your password is changed. Your logins elsewhere have ended.")


@user.command()
@options.master
@names_argument
def disable(names: tuple[str, ...]) -> None:
    """End users' tokens at once, and refuse their logins. Their files stay, and jobs go on."""
    accounts = options.open_client().accounts()
    for name in existing(accounts, names):
        accounts.set_disabled(name, True)
        note(f"Disabled {name}. Their jobs go on: see `pai job list --user {name}`.")


@user.command()
@options.master
@names_argument
def enable(names: tuple[str, ...]) -> None:
    """Let disabled users log in again."""
    accounts = options.open_client().accounts()
    for name in existing(accounts, names):
        accounts.set_disabled(name, False)
        note(f"Enabled {name}.")


@user.command()
@options.master
@names_argument
@click.option("--erase-files", is_flag=True, help="Erase their homes and data sets too.")
@options.assume_yes
def remove(names: tuple[str, ...], erase_files: bool, assume_yes: bool) -> None:
    """Remove users. Says what happens to their files, and asks."""
    accounts = options.open_client().accounts()
    removals = {name: accounts.foresee_removal(name) for name in names}
    if busy := [_busy(name, each) for name, each in removals.items() if each.unfinished_jobs]:
        raise PaiError(*busy)
    for name, removal in removals.items():
        fate = "are ERASED for good" if erase_files else "are kept"
        click.echo(f"The files of {name} ({readable(removal.used_bytes)}) {fate}:")
        click.echo(f"  the home, in {removal.home} on the master")
        click.echo(f"  the data sets, in /datasets/{name}")
    if not erase_files:
        click.echo("Only root can then read a home, and everyone the data sets.")
        click.echo("--erase-files would erase them.")
    click.echo("Their past jobs and images stay. `pai user disable` could be undone; this cannot.")
    confirm(f"Remove {', '.join(removals)}?", assume_yes)
    for name in removals:
        accounts.remove_user(name, erase_files=erase_files)
        note(f"Removed {name}.")


@user.command()
@options.master
@click.argument("name", required=False)
@click.argument("size", required=False)
def quota(name: str | None, size: str | None) -> None:
    """Show how much you or NAME may store. An admin sets it with a SIZE, or `default`."""
    client = options.open_client()
    name, accounts = name or client.user(), client.accounts()
    if size is not None:
        accounts.set_quota(name, _bytes(size))
    now = accounts.quota(name)
    click.echo(f"{name} uses {readable(now.used_bytes)} of {readable(now.quota_bytes)}.")


def existing(accounts: Accounts, names: tuple[str, ...]) -> list[str]:
    """A slip in the last name must not leave the work half done."""
    return [accounts.user(name).name for name in dict.fromkeys(names)]


@contextmanager
def _adding_nobody_on_a_fault() -> Iterator[None]:
    try:
        yield
    except PaiError as error:
        shown = error.problems[:_MOST_FAULTS_SHOWN]
        more = f" There are {len(error.problems)} faults in all." if shown != error.problems else ""
        raise PaiError(*shown, Problem(f"Nobody was added.{more}", "")) from error


def _tell(news: str, password: str | None) -> None:
    if password is None:
        note(news)
        return
    note(f"{news} The password is shown only now, and `pai user passwd` changes it:")
    click.echo(password)


def _print_newcomers(people: list[Person], made_up: list[Person]) -> None:
    print_table(
        ["USER", "PASSWORD", "ADMIN", "EMAIL", "GROUPS", "VIRTUAL CLUSTERS"],
        (
            (
                person.username,
                "made up" if person in made_up else "given",
                "yes" if person.is_admin else "",
                person.email,
                " ".join(person.groups),
                " ".join(person.virtual_clusters),
            )
            for person in people
        ),
    )
    note(f"{counted(len(people), 'user')} would be added.")


def _busy(name: str, removal: Removal) -> Problem:
    cause = f"{name} has {counted(removal.unfinished_jobs, 'unfinished job')}. Nobody was removed."
    return Problem(cause, f"See `pai job list --user {name}`, and stop them with `pai job stop`.")


def _bytes(size: str) -> int | None:
    if size.strip().lower() == "default":
        return None
    return wishes.mebibytes(size) * 2**20
