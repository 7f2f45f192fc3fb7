"""An artifact store on S3.

S3 cannot append, and may be away. So everything is written to the master's folder, and is moved to
the bucket once it is complete: an outage then neither holds up a job nor loses its output.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import BinaryIO

from obstore.exceptions import BaseError
from obstore.store import S3Store

from pai_platform.errors import UnavailableError
from pai_platform.settings import Bucket
from pai_platform.store.artifacts import Artifact, FolderStore

_REFUSAL = re.compile(r"<Code>(\w+)</Code>|(\b[45]\d\d [A-Z][A-Za-z ]+)")


class BucketStore:
    def __init__(self, local: FolderStore, bucket: Bucket) -> None:
        self.local, self._bucket = local, bucket
        self._s3 = S3Store(
            bucket.name,
            prefix=bucket.prefix or None,
            endpoint=bucket.endpoint,
            region=bucket.region,
            access_key_id=bucket.access_key,
            secret_access_key=bucket.secret_key.get_secret_value(),
            client_options={"allow_http": True, "connect_timeout": "3s", "timeout": "30s"},
            retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
        )

    def put(self, key: str, content: BinaryIO) -> None:
        self.local.put(key, content)

    def append(self, key: str, content: bytes) -> None:
        self.local.append(key, content)

    def read(self, key: str, offset: int, limit: int) -> bytes:
        if (content := self.local.read(key, offset, limit)) or self.local.size(key) is not None:
            return content
        if (end := min(offset + limit, self._size_in_bucket(key) or 0)) <= offset:
            return b""
        with self._reaching():
            return bytes(self._s3.get_range(key, start=offset, end=end))

    def size(self, key: str) -> int | None:
        size = self.local.size(key)
        return self._size_in_bucket(key) if size is None else size

    def under(self, prefix: str) -> Iterator[Artifact]:
        here = {artifact.key: artifact for artifact in self.local.under(prefix)}
        yield from here.values()
        yield from (found for found in self._in_bucket(prefix) if found.key not in here)

    def delete(self, prefix: str) -> None:
        self.local.delete(prefix)
        keys = [found.key for found in self._in_bucket(prefix)]
        if self._size_in_bucket(prefix) is not None:
            keys.append(prefix)
        with self._reaching():
            self._s3.delete(keys)

    def move_to_bucket(self, key: str) -> None:
        """Of an artifact that will not change. Readers find it in one place or the other."""
        try:
            file = self.local.open(key)
        except FileNotFoundError:
            return
        with file, self._reaching():
            self._s3.put(key, file, max_concurrency=2)
            if self.local.size(key) is None:  # It was deleted meanwhile.
                self._s3.delete(key)
        self.local.delete(key)

    def _size_in_bucket(self, key: str) -> int | None:
        with self._reaching():
            try:
                return self._s3.head(key)["size"]
            except FileNotFoundError:
                return None

    def _in_bucket(self, prefix: str) -> Iterator[Artifact]:
        with self._reaching():
            for page in self._s3.list(prefix):
                yield from (Artifact(o["path"], o["size"], o["last_modified"]) for o in page)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            fault = fault_of(error)
            raise UnavailableError(
                f"The artifact store's bucket {self._bucket.name} {fault}. An admin should check "
                "that it runs, and `artifacts` in services-configuration.yaml."
            ) from None


def fault_of(error: Exception) -> str:
    """Reads on after "the bucket". The library's own text may quote the request's credentials."""
    refusals = [code or status.strip() for code, status in _REFUSAL.findall(str(error))]
    return f"answers {refusals[-1]}" if refusals else "cannot be reached"
