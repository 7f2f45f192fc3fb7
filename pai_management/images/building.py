"""Building an image by its name: a job image from its recipe, or one of the platform's."""

import difflib
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from pai_formats.images import REGISTRY, ImageName
from pai_formats.problems import PaiError, Problem
from pai_management.bundle import Image, host_architecture
from pai_management.bundle.build import open_cache
from pai_management.bundle.debian_index import DebianIndex
from pai_management.bundle.debian_layers import DEBIAN_RELEASE, add_packages, base_system
from pai_management.bundle.kubernetes_versions import choose_version
from pai_management.bundle.lock_file import Lock, LockedBundle, read_lock_file, update_lock_file
from pai_management.bundle.oci import DEFAULT_PATH, assemble_image
from pai_management.bundle.recipe_images import image_from_recipe
from pai_management.bundle.recipes import read_recipes
from pai_management.bundle.workshop import Workshop
from pai_management.config import BundleSettings, Configuration
from pai_management.images.conda import PREFIX, environment_layer
from pai_management.images.recipes import JobRecipe, read_job_recipes
from pai_management.progress import Progress


class Cookbook:
    """Every image that paictl can build with no Docker. With no configuration: its own."""

    def __init__(self, config: Configuration | None) -> None:
        self._folder = config.folder if config else None
        self._settings = config.kubernetes.bundle if config else BundleSettings()
        self.architecture = _workers_architecture(config) if config else host_architecture()
        cuda_versions = config.services.cuda_versions if config else ()
        self.for_jobs = read_job_recipes(self._folder, cuda_versions)
        self.for_platform = {
            recipe.name: recipe
            for recipe in read_recipes(self._folder)
            if recipe.name not in self.for_jobs
        }

    def __contains__(self, name: str) -> bool:
        return name in self.for_jobs or name in self.for_platform

    def job_name(self, text: str) -> ImageName:
        """A recipe's name stands for its image. Any other is read as in a job file."""
        return ImageName(REGISTRY, text) if text in self else ImageName.parse(text)

    def suggest(self, name: str) -> str:
        names = [*self.for_jobs, *self.for_platform]
        if "cuda" in name:
            return "List the version under `images.cuda-versions` in services-configuration.yaml."
        nearest = difflib.get_close_matches(name, names, n=1)
        known = f"The recipes are: {', '.join(names)}."
        return f"Did you mean {nearest[0]}? {known}" if nearest else known

    def build(self, name: str, progress: Progress, *, update: bool = False) -> Image:
        """`update` chooses a job image's packages anew, whatever is locked."""
        if name not in self:
            raise PaiError(Problem(f"There is no recipe {name!r}.", self.suggest(name)))
        with self._workshop(name, progress, update) as workshop:
            debian = DebianIndex(workshop, DEBIAN_RELEASE)
            if name in self.for_platform:
                return image_from_recipe(workshop, debian, self.for_platform[name])
            return _job_image(workshop, debian, self.for_jobs[name])

    @contextmanager
    def _workshop(self, name: str, progress: Progress, update: bool) -> Iterator[Workshop]:
        """A job image has an entry of its own in the lock file, and starts from the bundle's."""
        locked = read_lock_file(self._folder) if self._folder else {}
        entry = f"image {name}/{self.architecture}"
        earlier = LockedBundle(kubernetes=choose_version(None, self._settings.source, []))
        for key in (f"{self._settings.source}/{self.architecture}", entry):
            earlier.parts |= locked[key].parts if key in locked else {}
        store = open_cache()
        lock = Lock(store, earlier.kubernetes, earlier, renew=update and name in self.for_jobs)
        with closing(Workshop(store, lock, self.architecture, self._settings, progress)) as shop:
            yield shop
        if self._folder and name in self.for_jobs:
            update_lock_file(self._folder, entry, lock.bundle, store)


def _workers_architecture(config: Configuration) -> str:
    """That of most of them."""
    kinds = [machine.hardware.architecture for machine in config.machines if machine.takes_jobs]
    return max(kinds, key=kinds.count, default=config.master.hardware.architecture)


def _job_image(workshop: Workshop, debian: DebianIndex, recipe: JobRecipe) -> Image:
    can_run_them = sys.platform == "linux" and host_architecture() == workshop.architecture
    if recipe.conda_packages and not can_run_them:
        cause = f"Installing conda packages for {workshop.architecture} needs such a Linux host."
        raise PaiError(Problem(cause, "Run paictl on one of the cluster's machines.", recipe.name))
    try:
        base = base_system(workshop, debian)
        layers = add_packages(workshop, debian, base, "job tools", recipe.debian_packages).layers
    except PaiError as error:
        placed = (replace(p, where=p.where or str(recipe.path)) for p in error.problems)
        raise PaiError(*placed) from None
    if recipe.conda_packages:
        layers += (environment_layer(workshop, recipe),)
    environment = {"PATH": f"{PREFIX}/bin:{DEFAULT_PATH}", "LANG": "C.UTF-8", "SHELL": "/bin/bash"}
    variables = [f"{name}={value}" for name, value in {**environment, **recipe.environment}.items()]
    return assemble_image(workshop, recipe.name, layers, {"Env": variables, "Cmd": ["bash"]})
