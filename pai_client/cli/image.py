"""`pai image`."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click
import rich.progress
from rich.filesize import decimal

from pai_client.cli import options
from pai_client.cli.output import print_json, print_table, print_warning, stderr
from pai_client.cli.reports import note
from pai_client.images.account import RegistryAccount
from pai_client.images.archives import SavedImage, read_archive
from pai_formats.images import REGISTRY, ImageName
from pai_formats.problems import PaiError, Problem


@click.group()
@options.master
def image() -> None:
    """Put your own images into the cluster's registry."""


@image.command()
@options.master
@click.argument("source")
@click.argument("name", required=False)
def push(source: str, name: str | None) -> None:
    """Send SOURCE: an image of your Docker, or a file that `docker save` wrote.

    It goes into your own folder, as NAME or NAME:TAG if that is given. Prints what jobs call it.
    """
    account = _open_account()
    target = account.full_name(name) if name else None
    with tempfile.TemporaryDirectory(prefix="pai-image-") as folder:
        with _bar(f"Reading {source}", None) as advance:
            saved, *others = _read(source, Path(folder), advance)
        if others:
            raise PaiError(Problem("This holds several images.", "Save only one.", source))
        if not (target or saved.names):
            raise PaiError(Problem("This image has no name.", "Give NAME too.", source))
        target = target or account.full_name(saved.names[0].rpartition("/")[2])
        parts = [saved.config, *saved.layers]
        with _bar(f"Sending {target}", sum(part.size for part in parts)) as advance:
            account.registry.push(target, saved.manifest, parts, advance)
    if saved.architecture != "amd64":
        fix = "If the cluster's are not, build it with `--platform linux/amd64`."
        print_warning(Problem(f"This image runs only on {saved.architecture} machines.", fix))
    click.echo(target)


@image.command("list")
@options.master
@options.as_json
def list_images(as_json: bool) -> None:
    """List the images in the cluster's registry. Everyone may run any of them."""
    account = _open_account()
    images = account.registry.images()
    if as_json:
        print_json(images)
        return
    rows = ((i.name, "" if i.size is None else decimal(i.size), i.digest[:19]) for i in images)
    print_table(["IMAGE", "SIZE", "DIGEST"], rows)
    note(f"Your own folder is {REGISTRY}/{account.folder}/.")


@image.command()
@options.master
@click.argument("name")
def remove(name: str) -> None:
    """Take one of your images out of the registry. Tasks that run it go on."""
    account = _open_account()
    target = account.full_name(name)
    if not account.registry.remove(target):
        raise PaiError(Problem(f"There is no image {target}.", "`pai image list` shows the names."))
    note(f"Removed {target}.")


def _open_account() -> RegistryAccount:
    account = options.open_client().registry_account()
    return click.get_current_context().with_resource(closing(account))


def _read(source: str, folder: Path, advance: Callable[[int], None]) -> list[SavedImage]:
    if Path(source).exists() and not Path(source).is_dir():
        with Path(source).open("rb") as file:
            return read_archive(file, source, folder, advance)
    fix = "Name a file that `docker save` wrote, or an image that `docker images` lists."
    if not (docker := shutil.which("docker") or shutil.which("podman")):
        raise PaiError(Problem("There is no such file, and no Docker here.", fix, source))
    # With no tag, Docker would save every tag that the name has.
    tagged = source if ":" in source.rpartition("/")[2] else f"{source}:{ImageName.tag}"
    with (
        tempfile.TemporaryFile() as complaints,
        subprocess.Popen(
            [docker, "save", "--", tagged], stdout=subprocess.PIPE, stderr=complaints
        ) as saving,
    ):
        assert saving.stdout
        try:
            return read_archive(saving.stdout, source, folder, advance)
        except PaiError:
            saving.kill()
            complaints.seek(0)
            if not (said := complaints.read(2000).decode(errors="replace")):
                raise
    raise PaiError(Problem("There is no such file, and Docker cannot save it.", fix, source, said))


@contextmanager
def _bar(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    columns = (
        rich.progress.TextColumn(title.replace("{", "{{").replace("}", "}}"), markup=False),
        rich.progress.BarColumn(),
        rich.progress.DownloadColumn(),
    )
    if not stderr.is_terminal:
        yield lambda _size: None
        return
    with rich.progress.Progress(*columns, console=stderr, transient=True) as display:
        task = display.add_task(title, total=total)
        yield lambda size: display.advance(task, size)
