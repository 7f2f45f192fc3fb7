"""A conda-forge environment as a layer. micromamba chooses and installs; the bundle downloads."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.conda import pin_conda_package
from pai_management.bundle.lock_file import Package
from pai_management.bundle.mirrors import conda_forge_mirror, without_credentials
from pai_management.bundle.oci import Layer, make_layer
from pai_management.bundle.programs import host_programs
from pai_management.bundle.unpack import Entry
from pai_management.bundle.workshop import Workshop
from pai_management.images.recipes import JobRecipe

PREFIX = "/opt/conda"

_MICROMAMBA = "2.9.0"
_IMAGE_GLIBC = "2.41"
# The headers are 360 MB for C++ programs that embed TensorFlow. Custom operations use others.
_TRIMMED = re.compile(r"share/(doc|info|man)/|include/(external|tensorflow|tsl|xla)/|.*\.js\.map$")


def environment_layer(workshop: Workshop, recipe: JobRecipe) -> Layer:
    packages = _choose(workshop, recipe)

    def entries() -> Iterator[Entry]:
        with workshop.store.scratch() as scratch:
            _install(workshop, recipe, packages, scratch)
            _compile(scratch / "environment")
            yield from _entries(scratch / "environment")

    inputs = ("conda environment", [package.sha256 for package in packages])
    return make_layer(workshop, f"Install the conda packages of {recipe.name}", inputs, entries)


def _choose(workshop: Workshop, recipe: JobRecipe) -> list[Package]:
    """In the order in which they are installed."""

    def solve() -> list[Package]:
        title = f"Choose the conda packages of {recipe.name}"
        with workshop.progress.step(title), workshop.store.scratch() as scratch:
            arguments = ["--dry-run", "--json", *recipe.conda_packages]
            plan = json.loads(_micromamba(workshop, recipe, scratch, arguments))
        return [
            Package(
                name=record["name"],
                version=record["version"],
                origin="conda-forge",
                path=f"{record['subdir']}/{record['fn']}",
                sha256=record["sha256"],
                size=record["size"],
            )
            for record in plan["actions"]["LINK"]
        ]

    request = (recipe.conda_packages, recipe.cuda, _processor(recipe))
    return workshop.pin("conda environment", request, solve)


def _install(
    workshop: Workshop, recipe: JobRecipe, packages: Sequence[Package], scratch: Path
) -> None:
    archives = workshop.fetch(f"conda packages for {recipe.name}", packages)
    lines = ["@EXPLICIT"]
    for package, archive in zip(packages, archives, strict=True):
        named = scratch / "channel" / package.path
        named.parent.mkdir(parents=True, exist_ok=True)
        named.symlink_to(archive.path)
        lines.append(named.as_uri())
    (scratch / "packages.txt").write_text("\n".join(lines))
    arguments = ["--no-pyc", f"--relocate-prefix={PREFIX}", f"--file={scratch}/packages.txt"]
    _micromamba(workshop, recipe, scratch, ["--quiet", *arguments])


def _micromamba(workshop: Workshop, recipe: JobRecipe, scratch: Path, arguments: list[str]) -> str:
    package = pin_conda_package(workshop, "micromamba", _MICROMAMBA)
    [program] = host_programs(workshop, package, ["micromamba"], str(scratch))
    Path(shutil.copyfile(program.blob.path, program.destination)).chmod(program.mode)
    command = [program.destination, "create", "--yes", f"--prefix={scratch}/environment"]
    command += [f"--root-prefix={scratch}/root", f"--rc-file={_settings_file(scratch)}"]
    result = subprocess.run(
        [*command, *arguments],
        env=_environment(recipe, scratch),
        capture_output=True,
        errors="replace",
        check=False,
    )
    if result.returncode:
        cause = f"micromamba cannot put together {', '.join(recipe.conda_packages)}."
        fix = f"Check the names and versions, and that {conda_forge_mirror()} can be reached."
        detail = without_credentials(_complaints(result))[:3000]
        raise PaiError(Problem(cause, fix, str(recipe.path), detail))
    return result.stdout


def _complaints(result: subprocess.CompletedProcess[str]) -> str:
    try:
        return "\n".join(entry["message"] for entry in json.loads(result.stdout)["log_history"])
    except (ValueError, LookupError):
        return result.stderr


def _settings_file(scratch: Path) -> Path:
    """A file and not arguments, since the mirror's address may hold a password."""
    mirror = conda_forge_mirror()
    settings: dict[str, object] = {"channels": [mirror.url]}
    if ca_file := mirror.ca_file or os.environ.get("SSL_CERT_FILE"):
        settings["ssl_verify"] = ca_file
    if mirror.proxy:
        settings["proxy_servers"] = dict.fromkeys(("http", "https"), mirror.proxy)
    path = scratch / "condarc"
    path.write_text(json.dumps(settings))
    return path


def _environment(recipe: JobRecipe, scratch: Path) -> Mapping[str, str]:
    """The packages must suit the image, whatever this host has."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("CONDA", "MAMBA"))}
    return inherited | {
        "HOME": str(scratch),
        "CONDA_OVERRIDE_ARCHSPEC": _processor(recipe),
        "CONDA_OVERRIDE_CUDA": recipe.cuda or "",
        "CONDA_OVERRIDE_GLIBC": _IMAGE_GLIBC,
    }


def _processor(recipe: JobRecipe) -> str:
    family = os.uname().machine
    return f"x86_64_v{recipe.x86_level}" if family == "x86_64" and recipe.x86_level > 1 else family


def _compile(environment: Path) -> None:
    """conda's own .pyc files go by their sources' times, which a layer does not keep."""
    if (python := environment / "bin/python3").exists():
        command = [str(python), "-I", "-B", "-m", "compileall", "-qq", "-f", "-j0"]
        command += ["--invalidation-mode=checked-hash", "-s", str(environment), "-p", PREFIX]
        # It fails for some file in any large environment: a template, or a test of bad syntax.
        subprocess.run([*command, environment / "lib"], capture_output=True, check=False)


def _entries(environment: Path) -> Iterator[Entry]:
    for path in sorted(environment.rglob("*")):
        inner = str(path.relative_to(environment))
        name = f"{PREFIX[1:]}/{inner}"
        if _TRIMMED.match(inner):
            continue
        if path.is_symlink():
            yield Entry(name, "symlink", 0o777, target=str(path.readlink()))
        elif path.is_file():
            status = path.stat()
            mode = 0o755 if status.st_mode & 0o100 else 0o644
            with path.open("rb") as content:
                yield Entry(name, "file", mode, status.st_size, content)
