"""What a task's pod mounts besides its own: the home, the data sets and the named storages."""

import hashlib
import json
from collections.abc import Collection
from functools import cache
from importlib.resources import files
from typing import Any

from pai_formats.jobs import Job
from pai_platform.settings import Settings
from pai_platform.storage.layout import DATA_SETS, DATA_SETS_IN_TASK, Owner

Manifest = dict[str, Any]

SHARED_FILES = "shared-files"
COPIES_ANNOTATION = "pai/local-copies"
_LOCAL_COPIES_IN_TASK = "/local-datasets"
_COPIER_IMAGE = "docker.io/paictl/python:bundled"
_SIZES = ("cpu", "memory")


def add_named_storages(pod: Manifest, job: Job, settings: Settings) -> None:
    for name in dict.fromkeys(mount.storage for mount in job.mounts):
        storage = settings.storage.named[name]
        _add_claim(pod, storage.claim, storage.claim, read_only=storage.read_only)
        _task(pod)["volumeMounts"] += [
            {
                "name": storage.claim,
                "mountPath": mount.folder,
                "readOnly": storage.read_only or mount.read_only,
                **({"subPath": mount.part} if mount.part else {}),
            }
            for mount in job.mounts
            if mount.storage == name
        ]


def add_shared_files(pod: Manifest, owner: Owner) -> None:
    """The task gets these folders and nothing above them, so being root leads it no further."""
    _add_claim(pod, SHARED_FILES, "pai-shared-files")
    _task(pod)["volumeMounts"] += [
        _part(SHARED_FILES, owner.home, owner.home_in_task),
        _part(SHARED_FILES, DATA_SETS, DATA_SETS_IN_TASK, read_only=True),
        _part(SHARED_FILES, owner.data_sets, owner.data_sets_in_task),
    ]
    variables = {"HOME": owner.home_in_task, "DATASETS": DATA_SETS_IN_TASK, "UID": owner.uid}
    _task(pod)["env"] += [{"name": f"PAI_{k}", "value": str(v)} for k, v in variables.items()]
    pod["spec"]["securityContext"]["supplementalGroups"] = [owner.uid]


def add_local_copies(pod: Manifest, job: Job, settings: Settings, in_use: Collection[str]) -> None:
    """Only the platform's own program writes the copies, so that users can share them."""
    wanted = {name: hashlib.sha256(name.encode()).hexdigest()[:32] for name in job.local_copies}
    if not wanted:
        return
    request = json.dumps({"wanted": wanted, "in_use": sorted(in_use)})
    copier = {
        "name": "copy-data-sets",
        "image": _COPIER_IMAGE,
        "imagePullPolicy": "Never",
        "command": ["python3", "-I", "-c", _copier(), "/datasets", "/copies", request],
        "resources": {"limits": {k: _task(pod)["resources"]["limits"][k] for k in _SIZES}},
        "securityContext": {"capabilities": {"drop": ["ALL"], "add": ["DAC_OVERRIDE"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            _part(SHARED_FILES, DATA_SETS, "/datasets", read_only=True),
            _part("copies", "copies", "/copies"),
        ],
    }
    _add_claim(pod, "copies", settings.storage.copies_claim)
    pod["spec"]["initContainers"] = [copier]
    pod["metadata"]["annotations"][COPIES_ANNOTATION] = " ".join(wanted.values())
    _task(pod)["volumeMounts"] += [
        _part("copies", f"copies/{folder}", f"{_LOCAL_COPIES_IN_TASK}/{name}", read_only=True)
        for name, folder in wanted.items()
    ]


def _task(pod: Manifest) -> Manifest:
    container: Manifest = pod["spec"]["containers"][0]
    return container


def _add_claim(pod: Manifest, name: str, claim: str, *, read_only: bool = False) -> None:
    source = {"claimName": claim, "readOnly": read_only}
    pod["spec"]["volumes"].append({"name": name, "persistentVolumeClaim": source})


def _part(volume: str, folder: object, at: object, *, read_only: bool = False) -> Manifest:
    return {"name": volume, "subPath": str(folder), "mountPath": str(at), "readOnly": read_only}


@cache
def _copier() -> str:
    return files(__package__).joinpath("copy_data_sets.py").read_text()
