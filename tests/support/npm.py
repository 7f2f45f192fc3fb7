"""Browser libraries from npm, by way of the bundle's own code and cache."""

import functools
import tempfile
from contextlib import closing
from pathlib import Path

from pai_management.bundle.browser_libraries import LIBRARIES, libraries_layer
from pai_management.bundle.recipes import NpmPackage, read_recipes
from pai_management.local_files import cache_folder
from tests.support.bundles import new_workshop, unpack


@functools.cache
def platform_libraries():
    """The folder of them that the platform's image has."""
    [recipe] = [recipe for recipe in read_recipes(None) if recipe.name == "platform"]
    return _unpacked(recipe.name, recipe.ingredients.npm_packages)


@functools.cache
def npm_file(name, version, sha256, path):
    wanted = {name: NpmPackage(version=version, sha256=sha256, files=[path])}
    return (_unpacked(name, wanted) / f"{name}@{version}" / path).read_bytes()


def _unpacked(name, wanted):
    with closing(new_workshop(cache_folder().absolute() / "bundle")) as workshop:
        layer = libraries_layer(workshop, name, wanted)
    return unpack([layer.blob], Path(_scratch().name) / name) / LIBRARIES


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="paictl-libraries-")
