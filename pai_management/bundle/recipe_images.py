"""Turns a recipe into an image. What changes most often goes into the top, thinnest layer."""

import hashlib
import importlib.util
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.browser_libraries import libraries_layer
from pai_management.bundle.bytecode import bytecode_layer
from pai_management.bundle.conda import pin_conda_package
from pai_management.bundle.debian_index import DebianIndex
from pai_management.bundle.debian_layers import (
    PYTHON,
    System,
    account_files,
    add_packages,
    base_system,
)
from pai_management.bundle.hadoop import hadoop_layer
from pai_management.bundle.model import Image
from pai_management.bundle.oci import DEFAULT_PATH, Layer, assemble_image, make_layer
from pai_management.bundle.programs import program_layer
from pai_management.bundle.recipes import Recipe
from pai_management.bundle.unpack import file_entry
from pai_management.bundle.wheels import SITE_PACKAGES, wheels_layer
from pai_management.bundle.workshop import Workshop


@dataclass
class _Draft:
    system: System
    environment: dict[str, str]
    users: dict[str, int] = field(default_factory=dict)
    command: Sequence[str] = ("bash",)

    def add(self, layer: Layer) -> None:
        self.system = replace(self.system, layers=(*self.system.layers, layer))


def image_from_recipe(workshop: Workshop, debian: DebianIndex, recipe: Recipe) -> Image:
    try:
        draft = _draft(workshop, debian, recipe)
    except PaiError as error:
        placed = (replace(p, where=p.where or str(recipe.path)) for p in error.problems)
        raise PaiError(*placed) from None
    settings = {
        "Env": [f"{name}={value}" for name, value in draft.environment.items()],
        "Cmd": draft.command,
    }
    image = assemble_image(workshop, recipe.name, draft.system.layers, settings)
    return replace(image, aliases=tuple(recipe.ingredients.also_named))


def _draft(workshop: Workshop, debian: DebianIndex, recipe: Recipe) -> _Draft:
    name, ingredients = recipe.name, recipe.ingredients
    if recipe.parent:
        draft = _draft(workshop, debian, recipe.parent)
    else:
        draft = _Draft(base_system(workshop, debian), {"PATH": DEFAULT_PATH, "LANG": "C.UTF-8"})
    draft.users |= ingredients.users
    draft.environment |= ingredients.environment
    draft.command = ingredients.command or draft.command

    below = draft.system
    draft.system = add_packages(
        workshop, debian, below, name, ingredients.debian_packages, ingredients.without
    )
    if PYTHON in draft.system.packages - below.packages:
        _compile_top_layer(workshop, draft, name, f"usr/lib/{PYTHON}")
    for program, source in ingredients.conda_programs.items():
        package = pin_conda_package(workshop, source.package, source.version)
        draft.add(program_layer(workshop, package, program))
    if ingredients.hadoop:
        draft.add(hadoop_layer(workshop))
    if (recipe.requirements or ingredients.paictl_packages) and PYTHON not in draft.system.packages:
        cause = "This image has Python packages, but no Python."
        raise PaiError(Problem(cause, "Add `extends: python` to the recipe."))
    if recipe.requirements:
        draft.add(wheels_layer(workshop, recipe))
        _compile_top_layer(workshop, draft, name, SITE_PACKAGES)
    if ingredients.npm_packages:
        draft.add(libraries_layer(workshop, name, ingredients.npm_packages))

    files = dict(_source_files(ingredients.paictl_packages))
    if ingredients.users:
        files |= {path: text.encode() for path, text in account_files(draft.users).items()}
    if files:
        draft.add(_files_layer(workshop, name, files))
    return draft


def _compile_top_layer(workshop: Workshop, draft: _Draft, name: str, folder: str) -> None:
    if layer := bytecode_layer(workshop, name, draft.system.layers, folder):
        draft.add(layer)
    else:
        # The first start compiles instead. /tmp is writable even where the root is not.
        draft.environment["PYTHONPYCACHEPREFIX"] = "/tmp/pycache"


def _source_files(packages: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    for package in packages:
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin, f"{package} is installed with paictl"
        root = Path(spec.origin).parent
        for path in sorted(root.rglob("*")):
            parts = path.relative_to(root.parent).parts
            if path.is_file() and not any(p.startswith((".", "__pycache__")) for p in parts):
                yield "/".join((SITE_PACKAGES, *parts)), path.read_bytes()


def _files_layer(workshop: Workshop, name: str, files: dict[str, bytes]) -> Layer:
    inputs = ("files", {path: hashlib.sha256(data).hexdigest() for path, data in files.items()})
    return make_layer(
        workshop,
        f"Pack the top layer of {name}",
        inputs,
        lambda: (file_entry(path, data) for path, data in files.items()),
    )
