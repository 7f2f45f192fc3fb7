"""`paictl image`."""

from collections.abc import Callable, Sequence
from pathlib import Path

import click
from rich.filesize import decimal

from pai_formats.images import ImageName
from pai_management import images
from pai_management.cli import options
from pai_management.cli.output import print_json, print_table, terminal_progress
from pai_management.cli.service import ListingCommand
from pai_management.config import load_configuration
from pai_management.progress import Progress
from pai_management.services import Cluster, open_cluster
from pai_management.services.selection import split_names

image_names = click.option(
    "-n", "--image-name", "names", multiple=True, metavar="NAME...", help="Which images."
)
dockerfile_path = click.option(
    "-f",
    "--file",
    "dockerfile",
    metavar="DOCKERFILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Have Docker build this, with its folder as the context, as the one NAME.",
)


@click.group()
def image() -> None:
    """Build images, and get them to the cluster."""


image.command_class = ListingCommand


@image.command()
@options.optional_config_path
@image_names
@dockerfile_path
@click.option("--update", is_flag=True, help="Take a job image's newest packages, not the locked.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also save the recipes' images, for `image load` on a host with no network.",
)
def build(
    folder: Path | None,
    names: tuple[str, ...],
    dockerfile: Path | None,
    update: bool,
    output: Path | None,
) -> None:
    """Build the named recipes or a Dockerfile. With no name: the platform's images."""
    if output and dockerfile:
        raise click.UsageError("-o is for recipes. `docker save` saves what Docker has built.")
    if output and not output.parent.is_dir():
        raise click.BadParameter(f"There is no folder {output.parent}.", param_hint="--output")
    cookbook = images.Cookbook(load_configuration(folder) if folder else None)
    with terminal_progress() as progress:
        if dockerfile:
            images.build_dockerfile(dockerfile, images.own_name(_one_of(names)), progress)
            return
        built = {}
        for name in _chosen(names, cookbook):
            made = built[cookbook.job_name(name)] = cookbook.build(name, progress, update=update)
            progress.note(f"{name} is built: {decimal(sum(blob.size for blob in made.blobs))}.")
        if output:
            with progress.step(f"Write {output}"):
                images.write_archive(output, built)


@image.command()
@options.config_path
@image_names
@dockerfile_path
@click.option("--prepull", is_flag=True, help="Then have every worker pull it.")
def push(folder: Path, names: tuple[str, ...], dockerfile: Path | None, prepull: bool) -> None:
    """Build as `build` does, and put the images into the cluster's registry.

    A NAME that is no recipe is Docker's image pai.internal/NAME.
    """
    config = options.open_configuration(folder)
    cookbook = images.Cookbook(config)
    chosen = [_one_of(names)] if dockerfile else _chosen(names, cookbook)
    with terminal_progress() as progress, open_cluster(config) as cluster:
        for name in chosen:
            pushed = images.publish(cluster, cookbook, name, dockerfile, progress)
            if prepull:
                images.prepull(cluster, pushed, progress)


@image.command("list")
@options.optional_config_path
@image_names
@options.as_json
def list_images(folder: Path | None, names: tuple[str, ...], as_json: bool) -> None:
    """List the recipes, and the images in the registry and on the workers."""
    config = options.open_configuration(folder) if folder else None
    cookbook = images.Cookbook(config)
    if config:
        with terminal_progress() as progress, open_cluster(config) as cluster:
            found = images.survey(cookbook, cluster, progress)
    else:
        found = images.recipes_of(cookbook)
    if wanted := {str(cookbook.job_name(name)) for name in split_names(names) if name != "all"}:
        found = [row for row in found if row.name in wanted]
    if as_json:
        print_json(found)
        return
    rows = (
        (i.name, decimal(i.size) if i.size else "yes" * i.in_registry, i.workers or "", i.recipe)
        for i in found
    )
    print_table(["IMAGE", "IN REGISTRY", "ON WORKERS", "RECIPE"], rows)


@image.command()
@options.config_path
@click.argument("source")
def load(folder: Path, source: str) -> None:
    """Put SOURCE on every worker, under its own name, for good.

    It is a file that `docker save` wrote, or an image of the local Docker.
    """
    config = options.open_configuration(folder)
    with terminal_progress() as progress, open_cluster(config) as cluster:
        images.load(cluster, source, progress)


@image.command()
@options.config_path
@image_names
def prepull(folder: Path, names: tuple[str, ...]) -> None:
    """Have every worker pull these images now, so that jobs need not wait."""
    _with_each(images.prepull, folder, names)


@image.command()
@options.config_path
@image_names
def remove(folder: Path, names: tuple[str, ...]) -> None:
    """Take these images out of the registry and off the workers. Running tasks go on."""
    _with_each(images.remove, folder, names)


def _with_each(
    act: Callable[[Cluster, ImageName, Progress], None], folder: Path, names: Sequence[str]
) -> None:
    if not names:
        raise click.UsageError("Name the images with -n.")
    config = options.open_configuration(folder)
    chosen = list(map(images.Cookbook(config).job_name, split_names(names)))
    with terminal_progress() as progress, open_cluster(config) as cluster:
        for name in chosen:
            act(cluster, name, progress)


def _chosen(names: Sequence[str], cookbook: images.Cookbook) -> list[str]:
    """`all` is the platform's images, as in OpenPAI. Job images are built only by name."""
    listed = split_names(names) or ["all"]
    return [n for name in listed for n in (cookbook.for_platform if name == "all" else [name])]


def _one_of(names: Sequence[str]) -> str:
    if len(listed := split_names(names)) != 1:
        raise click.UsageError("A Dockerfile needs one name: -n NAME or -n NAME:TAG.")
    return listed[0]
