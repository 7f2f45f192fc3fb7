"""Finding out where the script runs, and as which trial."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, Mapping

from pai_client.tracking.folder_record import FolderRecord
from pai_client.tracking.ranks import Ranks
from pai_client.tracking.record import Record
from pai_client.tracking.server_record import ServerRecord
from pai_client.tracking.task_server import TaskServer
from pai_client.tracking.trial import Trial
from pai_formats.problems import PaiError, Problem


def start(
    defaults: Mapping[str, Any] | None = None,
    *,
    folder: str | Path | None = None,
    rank: int | None = None,
    world_size: int | None = None,
) -> Trial:
    """Use the result in a `with` statement.

    `defaults` are the hyperparameters that the experiment does not set. Off the cluster, results go
    to `folder`, and a second run there resumes; without one, to a new folder in `pai-runs`. `rank`
    and `world_size` default to $RANK and $WORLD_SIZE.
    """
    ranks = Ranks(rank, world_size)
    file, token = os.environ.get("PAI_TRIAL_FILE"), os.environ.get("PAI_TASK_TOKEN")
    description = _read(Path(file)) if file else {}
    hyperparameters = _merged(defaults or {}, description.get("hyperparameters", {}))
    record: Record
    if token and "trial_id" in description:
        certificate = os.environ.get("PAI_MASTER_CERTIFICATE")
        record = ServerRecord(TaskServer(os.environ["PAI_MASTER"], token, certificate))
    else:
        record = FolderRecord(folder, hyperparameters, is_chief=ranks.is_chief)
    return Trial({**description, "hyperparameters": hyperparameters}, record, ranks)


def _read(file: Path) -> dict[str, Any]:
    try:
        description = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        cause = f"It cannot be read as JSON: {error}."
    else:
        if isinstance(description, dict) and isinstance(
            description.get("hyperparameters", {}), dict
        ):
            return description
        cause = "It does not describe a trial."
    fix = 'Unset PAI_TRIAL_FILE, or have it name a file like {"hyperparameters": {"lr": 0.1}}.'
    raise PaiError(Problem(cause, fix, str(file)))


def _merged(defaults: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**defaults, **chosen}
    for name in defaults.keys() & chosen.keys():
        if isinstance(defaults[name], Mapping) and isinstance(chosen[name], Mapping):
            merged[name] = _merged(defaults[name], chosen[name])
    return merged
