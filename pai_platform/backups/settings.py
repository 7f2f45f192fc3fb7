"""schedule.json, which paictl writes from the section `backup`."""

from pydantic import BaseModel, ConfigDict, SecretStr


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Ssh(_Part):
    host: str
    port: int
    username: str
    password: SecretStr | None = None
    private_key: SecretStr | None = None
    host_key: str
    folder: str


class S3(_Part):
    endpoint: str
    bucket: str
    prefix: str | None = None
    region: str
    access_key: str
    secret_key: SecretStr


class Schedule(_Part):
    cluster_id: str
    paictl_version: str
    left_out: list[str]
    command: list[str]
    """Writes the master's parts to stdout."""
    every_seconds: int
    offset_seconds: int
    keep: int
    recipients: list[str]
    ssh: Ssh | None = None
    s3: S3 | None = None

    def latest_turn(self, now: float) -> float:
        """When a backup last fell due. Turns do not drift, however long each backup takes."""
        return now - (now - self.offset_seconds) % self.every_seconds
