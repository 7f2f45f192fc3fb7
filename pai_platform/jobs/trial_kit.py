"""What a trial's tasks get beyond any job's: a description, the SDK, and whom to trust."""

import io
import json
import ssl
import zipfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import pai_client
import pai_formats
from pai_client.tracking.ranks import PORT_LABEL
from pai_formats.jobs import Job, JobSecrets
from pai_formats.jobs.model import Port
from pai_platform.settings import Settings

_DESCRIPTION, _SDK, _CERTIFICATE = "trial.json", "pai_client.zip", "master.pem"


def equip(job: Job, description: Mapping[str, object]) -> Job:
    """Makes a job a trial's. The description's strings may hold the marks of its secrets."""
    text = json.dumps(description, ensure_ascii=False, allow_nan=False)
    port = Port(label=PORT_LABEL)
    roles = tuple(role.model_copy(update={"ports": (*role.ports, port)}) for role in job.roles)
    return job.model_copy(update={"trial": text, "roles": roles})


def kit_files(description: str, secrets: JobSecrets, settings: Settings) -> dict[str, bytes]:
    as_json = {path: json.dumps(value)[1:-1] for path, value in secrets.values.items()}
    files = {_DESCRIPTION: JobSecrets(values=as_json).reveal(description).encode(), _SDK: _sdk()}
    if settings.tls:
        first, end, _ = settings.tls.certificate_file.read_text().partition(ssl.PEM_FOOTER)
        files[_CERTIFICATE] = (first[first.index(ssl.PEM_HEADER) :] + end).encode()
    return files


def kit_exports(folder: str, settings: Settings) -> str:
    """For a shell, given where `kit_files` lie. The image's and the job's PYTHONPATH come first."""
    lines = [
        f"PAI_TRIAL_FILE={folder}/{_DESCRIPTION}",
        f'PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}{folder}/{_SDK}"',
        *[f"PAI_MASTER_CERTIFICATE={folder}/{_CERTIFICATE}"] * bool(settings.tls),
    ]
    return "".join(f"export {line}\n" for line in lines)


@cache
def _sdk() -> bytes:
    """Both packages whole, since these hide any that the image has installed."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for package in (pai_client, pai_formats):
            root = Path(package.__path__[0])
            for path in sorted(root.rglob("*.py")):
                member = zipfile.ZipInfo(path.relative_to(root.parent).as_posix())
                archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return packed.getvalue()
