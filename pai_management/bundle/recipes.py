"""NAME.image.yaml: what goes into one of the services' images."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

import service_templates
from pai_formats.documents import Document, Text, read_text, read_yaml, validate
from pai_formats.problems import PaiError, Problem
from pai_management.bundle.kubernetes_versions import CONTROL_PLANE

_SUFFIX = ".image.yaml"
_TAKEN_NAMES = {"base", "coredns", "etcd", "flannel", "flannel-cni-plugin", "kube-proxy", "pause"}


def _full_image_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]+\.[a-z0-9.-]+(:\d+)?(/[a-z0-9][a-z0-9._-]*)+:\w[\w.-]*", name):
        raise ValueError("Give the registry and the tag too, as in docker.io/team/tool:1")
    return name


class CondaPackage(BaseModel):
    model_config = ConfigDict(extra="forbid")

    package: Text
    version: Text


class NpmPackage(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Annotated[Text, Field(pattern=r"^\d[\w.+-]*$")]
    sha256: Annotated[Text, Field(pattern=r"^[0-9a-f]{64}$")]
    files: list[Text] = Field(min_length=1)


class Ingredients(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=lambda name: name.replace("_", "-"))

    format: Literal[1] = 1
    optional: bool = False
    extends: Text | None = None
    debian_packages: list[Text] = []
    without: list[Text] = []
    conda_programs: dict[Annotated[str, Field(pattern=r"^\w[\w.-]*$")], CondaPackage] = {}
    hadoop: bool = False
    npm_packages: dict[Annotated[str, Field(pattern=r"^[a-z0-9][\w.-]*$")], NpmPackage] = {}
    python_requirements: Text | None = None
    paictl_packages: list[Literal["pai_client", "pai_formats", "pai_platform"]] = []
    users: dict[
        Annotated[str, Field(pattern=r"^[a-z_][a-z0-9_-]*$")], Annotated[int, Field(gt=0, lt=65534)]
    ] = {}
    environment: dict[Annotated[str, Field(pattern=r"^\w+$")], Text] = {}
    command: list[Text] = []
    also_named: list[Annotated[str, AfterValidator(_full_image_name)]] = []


@dataclass(frozen=True)
class Recipe:
    name: str
    path: Path
    ingredients: Ingredients
    requirements: str
    """The text of its `python-requirements` file."""
    parent: "Recipe | None"


def read_recipes(folder: Path | None) -> list[Recipe]:
    """paictl's own, and those in FOLDER/services, which win where a name is the same."""
    roots = [Path(service_templates.__file__).parent, *([folder / "services"] if folder else [])]
    paths = {
        path.name.removesuffix(_SUFFIX): path
        for root in roots
        for path in sorted(root.glob(f"[!.]*/[!.]*{_SUFFIX}"))
    }
    recipes = []
    problems: list[Problem] = []
    for name in sorted(paths):
        try:
            recipes.append(_read_recipe(name, paths, ()))
        except PaiError as error:
            problems += error.problems
    if problems:
        raise PaiError(*dict.fromkeys(problems))
    return recipes


def _read_recipe(name: str, paths: dict[str, Path], children: tuple[str, ...]) -> Recipe:
    path = paths[name]
    if name in _TAKEN_NAMES | {*CONTROL_PLANE} or not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        fix = "Rename the file. Use lower-case letters, digits and hyphens, and a name of your own."
        raise PaiError(Problem(f"An image cannot be named {name}.", fix, str(path)))
    document = read_yaml(path)
    ingredients = validate(document, Ingredients)
    parent = None
    if extends := ingredients.extends:
        where = document.where(("extends",))
        if extends not in paths:
            fix = f"Name one of these: {', '.join(sorted(paths))}."
            raise PaiError(Problem(f"There is no recipe for an image {extends}.", fix, where))
        if extends in (*children, name):
            raise PaiError(Problem(f"{extends} would extend itself.", "Break the circle.", where))
        parent = _read_recipe(extends, paths, (*children, name))
    return Recipe(name, path, ingredients, _requirements(path, ingredients, document), parent)


def _requirements(path: Path, ingredients: Ingredients, document: Document) -> str:
    if not ingredients.python_requirements:
        return ""
    file = path.parent / ingredients.python_requirements
    if not file.is_file():
        where = document.where(("python-requirements",))
        raise PaiError(Problem(f"{file} is not a file.", "Put it beside the recipe.", where))
    return read_text(file)
