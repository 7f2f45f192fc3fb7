"""What `paictl image push`, `load`, `list` and `remove` do."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pai_client.images.archives import SavedImage, read_archive
from pai_formats.images import REGISTRY, ImageName
from pai_formats.problems import PaiError, Problem
from pai_management.bundle.build import open_cache
from pai_management.images.building import Cookbook
from pai_management.images.docker_engine import build_dockerfile, save_image
from pai_management.images.machines import count_holders, load_onto_machines, remove_from_machines
from pai_management.images.publishing import open_registry, push_image, registry_is_on
from pai_management.progress import Progress
from pai_management.services import Cluster


@dataclass(frozen=True)
class KnownImage:
    name: str
    recipe: str = ""
    """What its recipe says of it, if it has one."""
    in_registry: bool = False
    size: int | None = None
    workers: int = 0


def own_name(text: str) -> ImageName:
    name = ImageName.parse(text, REGISTRY)
    if name.registry != REGISTRY or name.digest:
        fix = "Write NAME or NAME:TAG. `paictl image load` brings in an image under its own name."
        raise PaiError(Problem(f"{text} is not a tag in the cluster's registry.", fix))
    return name


def publish(
    cluster: Cluster, cookbook: Cookbook, text: str, dockerfile: Path | None, progress: Progress
) -> ImageName:
    name = own_name(text)
    with open_registry(cluster) as registry:
        if dockerfile:
            build_dockerfile(dockerfile, name, progress)
        elif text in cookbook:
            push_image(registry, name, cookbook.build(text, progress), progress)
            return name
        no_recipe = Problem(f"There is no recipe {text!r}.", cookbook.suggest(text))
        with _saved(str(name), progress, None if dockerfile else no_recipe) as [image]:
            push_image(registry, name, image, progress)
    return name


def load(cluster: Cluster, source: str, progress: Progress) -> None:
    no_file = Problem(
        "There is no such file.", "Make one with `docker save -o FILE IMAGE`.", source
    )
    with _saved(source, progress, no_file) as images:
        if not all(image.names for image in images):
            fix = "Save it by its name, and not by its id."
            raise PaiError(Problem("An image in this archive has no name.", fix, source))
        for image, names in [(each, list(map(ImageName.parse, each.names))) for each in images]:
            # A job always asks the cluster's registry about such a name.
            for name in (name for name in names if name.registry == REGISTRY):
                with open_registry(cluster) as registry:
                    push_image(registry, name, image, progress)
            load_onto_machines(cluster, image, names, progress)


def remove(cluster: Cluster, name: ImageName, progress: Progress) -> None:
    with progress.step(f"Remove {name}"):
        was_stored = False
        if name.registry == REGISTRY:
            with open_registry(cluster) as registry:
                was_stored = registry.remove(name)
        if not (remove_from_machines(cluster, name) or was_stored):
            fix = "`paictl image list -p DIR` shows the names."
            raise PaiError(Problem(f"There is no image {name}.", fix))


def recipes_of(cookbook: Cookbook) -> list[KnownImage]:
    described = {name: recipe.description or "Yours." for name, recipe in cookbook.for_jobs.items()}
    described |= dict.fromkeys(cookbook.for_platform, "One of the platform's.")
    return [KnownImage(str(own_name(name)), text) for name, text in described.items()]


def survey(cookbook: Cookbook, cluster: Cluster, progress: Progress) -> list[KnownImage]:
    recipes = {image.name: image.recipe for image in recipes_of(cookbook)}
    sizes = {}
    if registry_is_on(cluster):
        with open_registry(cluster) as registry:
            sizes = {stored.name: stored.size for stored in registry.images()}
    holders = count_holders(cluster, progress)
    return [
        KnownImage(name, recipes.get(name, ""), name in sizes, sizes.get(name), holders[name])
        for name in dict.fromkeys((*recipes, *sizes, *sorted(holders)))
    ]


@contextmanager
def _saved(source: str, progress: Progress, other: Problem | None) -> Iterator[list[SavedImage]]:
    """From a file, or else from Docker. If Docker fails, `other` is the likelier mistake."""
    path = Path(source)
    with open_cache().scratch() as folder:
        with progress.step(f"Read {source}"), progress.transfer(source, None) as advance:
            if path.exists() and not path.is_dir():
                with path.open("rb") as file:
                    images = read_archive(file, source, folder, advance)
            else:
                try:
                    images = save_image(source, folder, advance)
                except PaiError as error:
                    raise PaiError(*filter(None, (other, *error.problems))) from None
        yield images
