"""What surrounds a trial's command: its image, its variables and its mounts."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import get_args

from pai_formats.documents import KeyPath
from pai_formats.experiments import schema
from pai_formats.experiments.hiding import Vault
from pai_formats.experiments.model import BindMount, SlotType
from pai_formats.jobs import RegistryLogin
from pai_formats.jobs.common import environment_of
from pai_formats.jobs.findings import Findings
from pai_formats.jobs.prerequisites import registry_of
from pai_formats.jobs.storages import TAKEN_FOLDERS, overlap

Variables = tuple[tuple[str, str], ...]

_SLOT_TYPES: tuple[SlotType, ...] = get_args(SlotType)


def images_of(keys: schema.Environment) -> dict[SlotType, str]:
    if isinstance(keys.image, str):
        return dict.fromkeys(_SLOT_TYPES, keys.image)
    chosen = (keys.image.cpu, keys.image.cuda or keys.image.gpu, keys.image.rocm)
    return {kind: image for kind, image in zip(_SLOT_TYPES, chosen, strict=True) if image}


def variables_of(
    keys: schema.Environment, vault: Vault, findings: Findings
) -> dict[SlotType, Variables]:
    given, path = keys.environment_variables, ["environment", "environment_variables"]
    if isinstance(given, list):
        return dict.fromkeys(_SLOT_TYPES, _variables(given, path, vault, findings))
    sections = ("cpu", "gpu" if given.cuda is None else "cuda", "rocm")
    return {
        kind: _variables(lines, [*path, section], vault, findings)
        for kind, section in zip(_SLOT_TYPES, sections, strict=True)
        if (lines := getattr(given, section))
    }


def logins_of(
    auth: schema.RegistryAuth, images: Iterable[str], findings: Findings
) -> tuple[RegistryLogin, ...]:
    path = ["environment", "registry_auth"]
    if not (auth.username or auth.password):
        return ()
    if not (auth.username and auth.password):
        findings.refuse(path, "`registry_auth` needs a `username` and a `password`.", "Give both.")
    registries = set(map(registry_of, images))
    if auth.serveraddress:
        registries &= {registry_of(re.sub(r"^\w+://", "", auth.serveraddress) + "/")}
    if not registries:
        cause = "`registry_auth` is not used: the file names no image on that registry."
        findings.warn(path, cause, "Start `environment.image` with the `serveraddress`.")
    return tuple(
        RegistryLogin(registry=registry, username=auth.username, password=auth.password)
        for registry in sorted(registries)
    )


def bind_mounts_of(
    mounts: Sequence[schema.BindMountKeys], findings: Findings
) -> tuple[BindMount, ...]:
    accepted: list[BindMount] = []
    for index, keys in enumerate(mounts):
        path: KeyPath = ["bind_mounts", index]
        source, target = _normal(keys.host_path), _normal(keys.container_path)
        if not source.startswith("/"):
            cause = f"The `host_path` {source} is not absolute."
            findings.refuse([*path, "host_path"], cause, "Start it with `/`.")
        if target == "." or target.split("/")[0] == "..":
            cause = f"The `container_path` {target} is not inside the code's folder."
            findings.refuse([*path, "container_path"], cause, "Give an absolute path, like /data.")
        elif taken := overlap(target, *TAKEN_FOLDERS, *(m.container_path for m in accepted)):
            cause = f"Nothing can be mounted at {target}, as {taken} is in use."
            findings.refuse([*path, "container_path"], cause, "Choose another `container_path`.")
        if keys.propagation not in ("rprivate", "private"):
            cause = "`propagation` has no effect: a trial sees the folder's mounts as they were."
            findings.warn([*path, "propagation"], cause, "Remove it.")
        accepted.append(
            BindMount(host_path=source, container_path=target, read_only=keys.read_only)
        )
    return tuple(accepted)


def _variables(lines: Sequence[str], path: KeyPath, vault: Vault, findings: Findings) -> Variables:
    variables = []
    for index, line in enumerate(lines):
        name, has_value, value = line.partition("=")
        name = name.strip()
        if not (has_value and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)):
            fix = "Write NAME=VALUE, with letters, digits and _ in the name."
            findings.refuse([*path, index], "This is not an environment variable.", fix)
        elif environment_of({name: value}, [*path, index], findings):
            variables.append((name, vault.variable(name, value)))
    return tuple(variables)


def _normal(path: str) -> str:
    return re.sub("^//", "/", posixpath.normpath(path))
