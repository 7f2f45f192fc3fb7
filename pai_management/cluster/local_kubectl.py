"""kubectl on the admin's own computer: the program, and this cluster's entry in its kubeconfig."""

import os
import platform
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from pai_formats.problems import PaiError, Problem
from pai_management.bundle import host_architecture, obtain_bundle
from pai_management.cluster.survey import Survey
from pai_management.config.model import Configuration
from pai_management.local_files import commands_folder, write_atomically
from pai_management.machine_paths import BIN
from pai_management.progress import Progress
from pai_management.remote import Fleet
from pai_management.remote.kubeconfig import context_name, fetch_kubeconfig

_SECTIONS = ("clusters", "users", "contexts")


def install_kubectl(
    config: Configuration, folder: Path | None, progress: Progress, bundle_file: Path | None
) -> Path:
    if platform.system() != "Linux":
        fix = f"Install kubectl yourself, and run it with --kubeconfig {config.kubeconfig}."
        raise PaiError(Problem("The bundle's kubectl is for Linux.", fix))
    bundle = obtain_bundle(config, host_architecture(), progress, file=bundle_file)
    blob = next(file.blob for file in bundle.files if file.destination == f"{BIN}/kubectl")

    folder = folder or commands_folder()
    folder.mkdir(parents=True, exist_ok=True)
    staged = folder / ".kubectl.new"
    shutil.copyfile(blob.path, staged)
    staged.chmod(0o755)
    return staged.replace(folder / "kubectl")


def remember_cluster(config: Configuration) -> bool:
    """Adds the cluster beside the admin's others. Returns whether kubectl now uses it."""
    name, ours = (
        context_name(config.services.cluster_id),
        yaml.safe_load(config.kubeconfig.read_bytes()),
    )
    before = _read()
    merged = _without(before, name)
    for section in _SECTIONS:
        merged[section] += ours[section]
    merged["current-context"] = merged.get("current-context") or name
    if any(_entries_of(before, section, name) != ours[section] for section in _SECTIONS):
        write_atomically(kubeconfig_path(), yaml.safe_dump(merged))
    return bool(merged["current-context"] == name)


def avoid_dead_master(survey: Survey, fleet: Fleet) -> None:
    """Points both kubeconfigs at a master that works, if theirs does not."""
    config = survey.config
    if not (survey.etcd_members and config.kubeconfig.exists()):
        return
    healthy = [member.address for member in survey.etcd_members if member.is_healthy]
    with suppress(PaiError, OSError, yaml.YAMLError, LookupError, TypeError):
        server = yaml.safe_load(config.kubeconfig.read_bytes())["clusters"][0]["cluster"]["server"]
        if urlsplit(server).hostname not in healthy:
            fetch_kubeconfig(fleet[survey.master.login], config, survey.master)
        update_cluster(config)


def update_cluster(config: Configuration) -> None:
    """Only where the admin's own kubeconfig has this cluster."""
    with suppress(PaiError):
        if _entries_of(_read(), "contexts", context_name(config.services.cluster_id)):
            remember_cluster(config)


def forget_cluster(cluster_id: str) -> None:
    try:
        name, before = context_name(cluster_id), _read()
    except PaiError:
        return  # Nothing was ever added to a file that cannot be read.
    if any(entry.get("name") == name for entry in before.get("contexts") or []):
        write_atomically(kubeconfig_path(), yaml.safe_dump(_without(before, name)))


def kubeconfig_path() -> Path:
    listed = os.environ.get("KUBECONFIG", "").split(os.pathsep)[0]
    return Path(listed or Path.home() / ".kube/config").resolve()


def _read() -> dict[str, Any]:
    try:
        contents = yaml.safe_load(kubeconfig_path().read_bytes()) or {}
    except FileNotFoundError:
        return {}
    except yaml.YAMLError:
        contents = None
    if not isinstance(contents, dict):
        fix = "Mend it or move it away, and run `paictl cluster install-kubectl`."
        raise PaiError(
            Problem("This is not a kubeconfig, so it was left alone.", fix, str(kubeconfig_path()))
        )
    return contents


def _without(kubeconfig: dict[str, Any], name: str) -> dict[str, Any]:
    rest = {"apiVersion": "v1", "kind": "Config"} | kubeconfig
    for section in _SECTIONS:
        ours = _entries_of(kubeconfig, section, name)
        rest[section] = [entry for entry in kubeconfig.get(section) or [] if entry not in ours]
    if _is_ours(rest.get("current-context"), name):
        del rest["current-context"]
    return rest


def _entries_of(kubeconfig: dict[str, Any], section: str, name: str) -> list[dict[str, Any]]:
    return [entry for entry in kubeconfig.get(section) or [] if _is_ours(entry.get("name"), name)]


def _is_ours(entry_name: object, name: str) -> bool:
    """Each of several masters has an entry of its own, `NAME@MASTER`."""
    return str(entry_name).partition("@")[0] == name
