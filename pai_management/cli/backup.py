"""`paictl cluster backup`: take a backup, look into one, or make a key for them."""

import json
import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pai_formats.documents import read_text
from pai_formats.problems import PaiError, Problem
from pai_formats.sizes import readable
from pai_management.cli import options
from pai_management.cli.output import print_json, print_table, terminal_progress
from pai_management.config import Configuration
from pai_management.remote import Fleet, connect_all

if TYPE_CHECKING:
    from pai_formats.backups.reading import Archive
    from pai_management.backup import Backup

archive_argument = click.argument("file", type=click.Path(path_type=Path))
key_option = click.option(
    "--key",
    "key_file",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="The secret key of an encrypted archive.",
)


@click.group(invoke_without_command=True, subcommand_metavar="[COMMAND]")
@options.folder_option()
@click.option(
    "-o",
    "--output",
    "destination",
    metavar="PATH",
    default=".",
    type=click.Path(path_type=Path),
    help="A file, or a folder in which it is named by the time.  [default: this folder]",
)
@click.option(
    "--encrypt-to",
    "recipients",
    metavar="KEY",
    multiple=True,
    help="A public key of age or SSH, or a file of them. May be repeated.",
)
@options.bundle_file
@click.option("--dry-run", is_flag=True, help="Show what it would hold and leave out.")
@options.as_json
@click.pass_context
def backup(
    context: click.Context,
    folder: Path | None,
    destination: Path,
    recipients: tuple[str, ...],
    bundle_file: Path | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Save the cluster to one archive, while it runs."""
    if context.invoked_subcommand:
        return
    from pai_management.backup import take_backup
    from pai_management.progress import Progress

    public_keys = [key for given in recipients for key in _public_keys(given)]
    config = options.open_configuration(options.required_folder(context, None, folder))
    with connect_all(machine.login for machine in config.machines) as fleet:
        if dry_run:
            _preview(config, fleet, destination, public_keys)
            return
        with terminal_progress() as progress:
            heard_by = Progress() if as_json else progress
            taken = take_backup(
                config,
                fleet,
                destination,
                heard_by,
                recipients=public_keys,
                bundle_file=bundle_file,
            )
    if as_json:
        _print_as_json(taken)
        return
    click.echo()
    _print_contents(taken)
    click.echo(f"\nWrote {taken.path} ({readable(taken.size)}). Keep it on another machine.")
    if not taken.is_encrypted:
        click.echo("It is not encrypted, and holds every key and password of the cluster.")


@backup.command()
@archive_argument
@key_option
@options.as_json
@options.idle_dry_run
def verify(file: Path, key_file: Path | None, as_json: bool) -> None:
    """Read a whole archive, check it, and say what it holds."""
    from pai_management.backup import verify_backup

    found = verify_backup(open_archive(file, key_file))
    if as_json:
        _print_as_json(found)
        return
    _print_contents(found)
    click.echo(f"\n{file} is intact. {describe(found)}")


@backup.command("list")
@archive_argument
@key_option
@click.option("--json", "as_json", is_flag=True, help="One object a line, for scripts.")
@options.idle_dry_run
def list_files(file: Path, key_file: Path | None, as_json: bool) -> None:
    """Print each file in an archive, with its size in bytes."""
    for member in open_archive(file, key_file).members():
        if member.info.isfile():
            name, size = member.info.name, member.info.size
            shown = name if name.isprintable() else ascii(name)
            click.echo(
                json.dumps({"path": name, "size": size}) if as_json else f"{size:12}  {shown}"
            )


@backup.command()
@click.option(
    "-o",
    "--output",
    "file",
    required=True,
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The secret key's file.",
)
@options.dry_run
@click.pass_context
def keygen(context: click.Context, file: Path, dry_run: bool) -> None:
    """Make a key for encrypted backups, and print its public half."""
    from pai_formats.backups.encryption import new_key

    if os.path.lexists(file):
        cause = "This is there already, and older backups may need it."
        raise PaiError(Problem(cause, "Choose another name.", str(file)))
    if dry_run or (context.parent and context.parent.params["dry_run"]):
        click.echo(f"It would write {file}.\nThis was a dry run: nothing was changed.")
        return
    text, public_key = new_key()
    descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with os.fdopen(descriptor, "w") as output:
        output.write(text)
    click.echo(public_key)
    click.echo(f"\nKeep {file} away from the cluster. Nothing else opens the backups.", err=True)


def open_archive(file: Path, key_file: Path | None) -> "Archive":
    from pai_formats.backups.encryption import read_secret_keys
    from pai_formats.backups.reading import Archive

    return Archive(file, read_secret_keys(key_file) if key_file else ())


def describe(found: "Backup") -> str:
    header = found.header
    return f"It is of the cluster {header.cluster_id}, at {header.created_at:%Y-%m-%d %H:%M} UTC."


def _public_keys(given: str) -> Iterator[str]:
    from pai_formats.backups.encryption import check_public_key

    keys = {"--encrypt-to": given.strip()}
    # A key can be longer than a file's name may be.
    if os.path.isfile(given):  # noqa: PTH113
        lines = enumerate(map(str.strip, read_text(Path(given)).splitlines()), 1)
        keys = {f"{given}:{n}": line for n, line in lines if line and not line.startswith("#")}
    for where, key in (keys or {given: ""}).items():
        try:
            yield check_public_key(key)
        except ValueError as error:
            cause, fix = error.args
            raise PaiError(Problem(cause.capitalize(), fix, where)) from None


def _preview(
    config: Configuration, fleet: Fleet, destination: Path, public_keys: Sequence[str]
) -> None:
    from pai_formats.backups.model import PARTS
    from pai_management.backup.taking import archive_path, foresee_parts
    from pai_management.services.backups import left_out

    path = archive_path(destination, config.services.cluster_id, datetime.now(UTC), public_keys)
    sources = {part: machine.node_name for part, machine in foresee_parts(config, fleet).items()}
    sources = {"configuration": "this computer"} | sources
    print_table(("PART", "FROM", "HOLDS"), ((p, name, PARTS[p]) for p, name in sources.items()))
    _print_left_out(left_out(config))
    click.echo(f"\nIt would write {path}.\nThis was a dry run: nothing was changed.")


def _print_contents(found: "Backup") -> None:
    from pai_formats.backups.model import PARTS

    parts = found.contents.parts.items()
    rows = ((name, part.files, readable(part.size), PARTS[name]) for name, part in parts)
    print_table(("PART", "FILES", "SIZE", "HOLDS"), rows)
    _print_left_out(found.header.left_out)


def _print_left_out(left_out: Sequence[str]) -> None:
    click.echo("\nIt leaves out:" + "".join(f"\n  {each}" for each in left_out))


def _print_as_json(found: "Backup") -> None:
    about = {"path": str(found.path), "size": found.size, "encrypted": found.is_encrypted}
    about |= found.header.model_dump(mode="json") | found.contents.model_dump(include={"parts"})
    print_json(about)
