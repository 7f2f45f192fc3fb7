"""The section `artifacts` of services-configuration.yaml: where jobs' logs and code are kept."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pai_formats.documents import Document
from pai_management.config.findings import Findings
from pai_management.config.model import ArtifactSettings
from pai_management.config.storage_keys import StorageKeys
from pai_management.config.values import Choice, Keys, Secret, Word, matching

_NAME = r"\w[\w.-]*"
_OF_A_BUCKET = ("endpoint", "bucket", "access_key", "secret_key")

Endpoint = Annotated[
    Word,
    matching(
        r"https?://\w[\w.-]*(:\d{1,5})?/?",
        "the address of an S3 server",
        "Write it like `https://s3.example.org`, with no path.",
    ),
]
Name = Annotated[Word, matching(_NAME, "a name", "Use letters, digits, `-`, `_` and `.`.")]
Prefix = Annotated[
    Word, matching(rf"({_NAME}/)*{_NAME}/?", "a folder in a bucket", "Write it like `lab/pai`.")
]
AccessKey = Annotated[Word, matching(r"[!-~]+", "an access key", "Copy it again.")]


class ArtifactsKeys(Keys):
    store: Annotated[Literal["master", "storage", "s3"], Choice] = Field(
        "master", description="A folder on the master, the storage service's S3, or another S3."
    )
    endpoint: Endpoint | None = None
    bucket: Name | None = None
    prefix: Prefix | None = None
    region: Name = "us-east-1"
    access_key: AccessKey | None = None
    secret_key: Secret | None = None

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        lacking = [key.replace("_", "-") for key in _OF_A_BUCKET if not getattr(self, key)]
        if self.store == "s3" and lacking:
            raise ValueError(f"`store: s3` needs `{'`, `'.join(lacking)}` too.", "Add that.")
        if self.store != "s3" and self.model_fields_set - {"store"}:
            raise ValueError("only `store: s3` takes other keys.", "Set that, or remove them.")
        return self


def artifact_settings(
    keys: ArtifactsKeys, storage: StorageKeys, document: Document, findings: Findings
) -> ArtifactSettings:
    if keys.store == "storage" and storage.existing:
        cause = "With `storage.existing`, the storage service has no S3."
        findings.refuse(document.where(["artifacts", "store"]), cause, "Write `master` or `s3`.")
    if keys.store != "s3":
        return ArtifactSettings(keys.store)
    bucket = {
        "endpoint": str(keys.endpoint).removesuffix("/"),
        "name": keys.bucket,
        "prefix": keys.prefix or "",
        "region": keys.region,
        "access_key": keys.access_key,
        "secret_key": keys.secret_key,
    }
    return ArtifactSettings(keys.store, bucket)
