"""Recipes for job images: paictl's ready ones, and the admin's in FOLDER/images."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from pai_formats.documents import Text, read_yaml, validate
from pai_formats.problems import PaiError, Problem
from pai_management.config.values import Keys, Word, matching

_READY = Path(__file__).parent / "ready"

CondaPackage = Annotated[
    Word, matching(r"\w[\w.*=<>!~,|+ -]*", "a conda package", "Write it like `scipy>=1.14`.")
]


class _RecipeKeys(Keys):
    format: Literal[1] = 1
    description: Text = ""
    extends: Word | None = None
    debian_packages: tuple[Word, ...] = ()
    conda_packages: tuple[CondaPackage, ...] = ()
    with_cuda: dict[CondaPackage, CondaPackage] = Field(default_factory=dict)
    x86_level: int = Field(1, ge=1, le=4)
    environment: dict[Annotated[str, Field(pattern=r"^\w+$")], Text] = Field(default_factory=dict)


@dataclass(frozen=True)
class JobRecipe:
    """With all that it inherits."""

    name: str
    path: Path
    description: str = ""
    debian_packages: tuple[str, ...] = ()
    conda_packages: tuple[str, ...] = ()
    with_cuda: Mapping[str, str] = field(default_factory=dict)
    """What takes a package's place in a CUDA variant."""
    environment: Mapping[str, str] = field(default_factory=dict)
    x86_level: int = 1
    """What its packages may ask of an x86 processor. 3 includes AVX2."""
    cuda: str | None = None


def read_job_recipes(folder: Path | None, cuda_versions: Sequence[str]) -> dict[str, JobRecipe]:
    """The admin's win where a name is the same."""
    roots = [_READY, folder / "images"] if folder else [_READY]
    paths = {path.stem: path for root in roots for path in sorted(root.glob("[!.]*.yaml"))}
    plain = [_read(name, paths, ()) for name in sorted(paths)]
    return {each.name: each for recipe in plain for each in _variants(recipe, cuda_versions)}


def _read(name: str, paths: Mapping[str, Path], children: tuple[str, ...]) -> JobRecipe:
    path = paths[name]
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        fix = "Rename the file. Use lower-case letters, digits and hyphens."
        raise PaiError(Problem(f"An image cannot be named {name}.", fix, str(path)))
    document = read_yaml(path)
    keys = validate(document, _RecipeKeys)
    parent = JobRecipe(name, path)
    if keys.extends:
        if keys.extends not in paths.keys() - {name, *children}:
            fix = f"Name one of these: {', '.join(sorted(paths.keys() - {name, *children}))}."
            where = document.where(("extends",))
            raise PaiError(Problem(f"{name} cannot extend {keys.extends}.", fix, where))
        parent = _read(keys.extends, paths, (*children, name))
    return JobRecipe(
        name,
        path,
        keys.description,
        (*parent.debian_packages, *keys.debian_packages),
        (*parent.conda_packages, *keys.conda_packages),
        {**parent.with_cuda, **keys.with_cuda},
        {**parent.environment, **keys.environment},
        max(parent.x86_level, keys.x86_level),
    )


def _variants(recipe: JobRecipe, cuda_versions: Sequence[str]) -> Iterator[JobRecipe]:
    yield recipe
    for version in cuda_versions if recipe.with_cuda else ():
        packages = [recipe.with_cuda.get(package, package) for package in recipe.conda_packages]
        yield replace(
            recipe,
            name=f"{recipe.name}-cuda{version}",
            description=f"{recipe.description} For CUDA {version}.".strip(),
            conda_packages=(*packages, f"cuda-version={version}"),
            cuda=version,
        )
