"""Backups on S3."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from obstore.exceptions import BaseError
from obstore.store import S3Store

from pai_formats.problems import PaiError, Problem
from pai_platform.backups.settings import S3
from pai_platform.store.bucket import fault_of

# S3 takes 10,000 parts, so an archive may have 312 GiB.
_PART_BYTES = 32 * 2**20


class InBucket:
    def __init__(self, s3: S3) -> None:
        endpoint, prefix = s3.endpoint.rstrip("/"), (s3.prefix or "").rstrip("/")
        self.address = f"{endpoint}/{s3.bucket}/{prefix}".rstrip("/")
        self._s3 = S3Store(
            s3.bucket,
            prefix=prefix or None,
            endpoint=endpoint,
            region=s3.region,
            access_key_id=s3.access_key,
            secret_access_key=s3.secret_key.get_secret_value(),
            client_options={"allow_http": True, "connect_timeout": "10s", "timeout": "10m"},
            retry_config={"max_retries": 3, "retry_timeout": timedelta(minutes=3)},
        )

    def put(self, name: str, chunks: Iterable[bytes]) -> None:
        with self._reaching():
            self._s3.put(name, iter(chunks), chunk_size=_PART_BYTES, max_concurrency=2)

    def sha256(self, name: str) -> bytes:
        digest = hashlib.sha256()
        with self._reaching():
            size = self._s3.head(name)["size"]
            # In parts, since the time limit is for a whole request.
            for start in range(0, size, _PART_BYTES):
                end = min(start + _PART_BYTES, size)
                digest.update(memoryview(self._s3.get_range(name, start=start, end=end)))
        return digest.digest()

    def names(self) -> list[str]:
        with self._reaching():
            return [each["path"] for each in self._s3.list_with_delimiter()["objects"]]

    def delete(self, name: str) -> None:
        with self._reaching():
            self._s3.delete(name)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            fix = "Check that it runs, and `backup.s3` in services-configuration.yaml."
            raise PaiError(Problem(f"The bucket {fault_of(error)}.", fix, self.address)) from None
