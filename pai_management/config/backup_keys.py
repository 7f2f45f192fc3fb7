"""The section `backup` of services-configuration.yaml: when backups are taken, and where to."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_key
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pai_formats.backups.encryption import check_public_key
from pai_formats.documents import Document
from pai_management.config.addresses import Host
from pai_management.config.artifact_keys import AccessKey, Endpoint, Name, Prefix
from pai_management.config.findings import Findings
from pai_management.config.logins import local_path
from pai_management.config.model import BackupSettings, Machine
from pai_management.config.values import Count, Keys, Period, Port, Secret, Switch, Word, matching


def _host_key(text: str) -> str:
    """ssh-keyscan puts the host before the key, and a .pub file a comment after it."""
    found = re.search(r"(?:^|\s)((?:ssh|ecdsa)-\S+)\s+(AAAA\S+)", text)
    key = " ".join(found.groups()) if found else ""
    try:
        load_ssh_public_key(key.encode())
    except (ValueError, UnsupportedAlgorithm):
        fix = "Copy the line in that machine's /etc/ssh/ssh_host_ed25519_key.pub."
        raise ValueError("this is no public key of SSH.", fix) from None
    return key


def _one_to_a_line(value: object) -> object:
    """An SSH key has spaces in it, so they set no keys apart."""
    return (
        [line for line in value.splitlines() if line] or [""] if isinstance(value, str) else value
    )


TimeOfDay = Annotated[
    Word, matching(r"([01]?\d|2[0-3]):[0-5]\d", "a time of day", "Write it like `03:00`, in UTC.")
]
PublicKeys = Annotated[
    tuple[Annotated[Word, AfterValidator(check_public_key)], ...],
    BeforeValidator(_one_to_a_line, json_schema_input_type=str | list[str]),
]


class SshKeys(Keys):
    host: Host
    port: Port = 22
    username: Word
    password: Secret | None = None
    key_file: Word | None = Field(None, description="A private key with no passphrase.")
    host_key: Annotated[Word, AfterValidator(_host_key)] = Field(
        description="That machine's public key. No other is accepted."
    )
    folder: Word = Field(description="There. A relative one starts at the user's home.")

    @model_validator(mode="after")
    def _has_one_login(self) -> Self:
        if bool(self.password) == bool(self.key_file):
            raise ValueError("this needs either `key-file` or `password`.", "Give one of them.")
        return self


class S3Keys(Keys):
    endpoint: Endpoint
    bucket: Name
    prefix: Prefix | None = None
    region: Name = "us-east-1"
    access_key: AccessKey
    secret_key: Secret


class BackupKeys(Keys):
    enabled: Switch = True
    every: Period = Field("1d", validate_default=True)
    at: TimeOfDay = Field("03:00", description="In UTC. `every` is counted from this.")
    keep: Annotated[Count, Field(ge=1)] = Field(7, description="Older backups are deleted.")
    encrypt_to: PublicKeys = Field((), description="Public keys of age or SSH.")
    ssh: SshKeys | None = None
    s3: S3Keys | None = None

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if self.enabled and bool(self.ssh) == bool(self.s3):
            cause = "backups go to one place: `ssh` for another machine, or `s3`."
            raise ValueError(cause, "Give one of them, as docs/backup.md shows.")
        return self


def backup_settings(
    keys: BackupKeys | None, machines: Sequence[Machine], document: Document, findings: Findings
) -> BackupSettings | None:
    if not (keys and keys.enabled):
        return None
    for holder in (machine for machine in machines if machine.is_platform_master):
        if not holder.is_control_plane:
            cause = f"The schedule runs on {holder.hostname}, the `pai-master`, which has no etcd."
            fix = "Make it a `k8s-role: master`, or run `paictl cluster backup` from cron instead."
            findings.refuse(document.where(["backup"]), cause, fix)
        if keys.ssh and keys.ssh.host in (holder.address, holder.hostname, "localhost"):
            cause = "This is the master itself, so its backups would be lost with it."
            findings.warn(document.where(["backup", "ssh", "host"]), cause, "Name another machine.")
    hours, minutes = map(int, keys.at.split(":"))
    schedule = {
        "every_seconds": keys.every,
        "offset_seconds": (hours * 60 + minutes) * 60,
        "keep": keys.keep,
        "recipients": keys.encrypt_to,
        "ssh": keys.ssh and keys.ssh.model_dump(exclude={"key_file"}),
        "s3": keys.s3 and keys.s3.model_dump(),
    }
    folder = Path(document.source).parent
    return BackupSettings(schedule, local_path(keys.ssh.key_file if keys.ssh else None, folder))
