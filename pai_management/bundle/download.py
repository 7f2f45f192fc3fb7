"""HTTP downloads that retry, resume, and enter the cache only with the expected digest."""

import os
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import httpx

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.mirrors import Mirror, without_credentials
from pai_management.bundle.model import Blob
from pai_management.bundle.store import Store, sha256_of

T = TypeVar("T")

_PAUSES = (0.2, 1, 3)
"""Seconds before each further attempt."""
_TIMEOUT = httpx.Timeout(120, connect=10, pool=None)
_MAX_DOCUMENT_BYTES = 8_000_000


class NotOnMirrorError(PaiError):
    """The server answers, but has no such file."""


class Server:
    """One mirror. Any thread may call any method."""

    def __init__(self, mirror: Mirror, store: Store, auth: httpx.Auth | None = None) -> None:
        self.mirror = mirror
        self._store = store
        self._auth = auth
        self._slots = threading.Semaphore(6)
        self._outage: PaiError | None = None

    def read(self, path: str, headers: Mapping[str, str] | None = None) -> bytes:
        """A small document, such as an index's signature or an image's manifest."""

        def whole(chunks: Iterator[bytes]) -> bytes:
            content = bytearray()
            for chunk in chunks:
                content += chunk
                if len(content) > _MAX_DOCUMENT_BYTES:
                    raise self._error(f"{path} is far larger than it should be.")
            return bytes(content)

        return self.scan(path, whole, headers)

    def scan(
        self,
        path: str,
        consume: Callable[[Iterator[bytes]], T],
        headers: Mapping[str, str] | None = None,
    ) -> T:
        """Streams a document to `consume`, which starts over if the connection breaks."""

        def attempt() -> T:
            with self._get(path, headers or {}) as response:
                return consume(response.iter_bytes())

        return self._retrying(path, attempt)

    def fetch(
        self, path: str, sha256: str, size: int | None, advance: Callable[[int], None]
    ) -> Blob:
        with self._store.exclusive(sha256):
            if blob := self._store.find(sha256, size):
                advance(blob.size)
                return blob
            partial = self._store.partial_path(sha256)
            partial.touch()
            advance(partial.stat().st_size)
            # A second try, since the beginning left by an earlier run may be the damaged part.
            for _ in range(2):
                self._retrying(path, lambda: self._complete(path, partial, size, advance))
                if (actual := sha256_of(partial)) == sha256:
                    return self._store.adopt(partial, sha256)
                advance(-partial.stat().st_size)
                partial.write_bytes(b"")
        cause = f"{path} is not the file that was expected, so it was thrown away."
        raise self._error(cause, f"expected SHA-256 {sha256}\nreceived SHA-256 {actual}")

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    @cached_property
    def _client(self) -> httpx.Client:
        trust = httpx.create_ssl_context()
        trust.load_default_certs()
        variables = map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))
        for ca_file in filter(None, (*variables, self.mirror.ca_file)):
            try:
                trust.load_verify_locations(ca_file)
            except OSError as error:
                cause = f"These CA certificates cannot be read: {error.strerror}."
                raise PaiError(Problem(cause, "Name a file in PEM form.", ca_file)) from None
        login = {"Authorization": f"Bearer {self.mirror.token}"} if self.mirror.token else {}
        return httpx.Client(
            auth=self._auth,
            verify=trust,
            proxy=self.mirror.proxy,
            timeout=_TIMEOUT,
            follow_redirects=True,
            headers={"User-Agent": "paictl", "Accept-Encoding": "identity", **login},
        )

    def _complete(
        self, path: str, partial: Path, size: int | None, advance: Callable[[int], None]
    ) -> None:
        have = partial.stat().st_size
        if size is not None and have >= size:
            return
        headers = {"Range": f"bytes={have}-"} if have else {}
        with self._get(path, headers) as response, partial.open("ab") as file:
            if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
                return
            if have and response.status_code != httpx.codes.PARTIAL_CONTENT:
                advance(-have)
                have = file.truncate(0)
            for chunk in response.iter_raw():
                have += file.write(chunk)
                advance(len(chunk))
                if size is not None and have > size:
                    return

    @contextmanager
    def _get(self, path: str, headers: Mapping[str, str]) -> Iterator[httpx.Response]:
        with self._client.stream("GET", f"{self.mirror.url}/{path}", headers=headers) as response:
            status = response.status_code
            if status in (httpx.codes.NOT_FOUND, httpx.codes.GONE):
                raise NotOnMirrorError(*self._error(f"It has no {path}.").problems)
            if status == httpx.codes.TOO_MANY_REQUESTS or response.is_server_error:
                raise httpx.RemoteProtocolError(f"it answers {status} {response.reason_phrase}")
            if response.is_error and status != httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
                cause = f"It refuses {path}: {status} {response.reason_phrase}."
                fix = f"If it wants a login, {self.mirror.login_hint}. Else name another in "
                raise PaiError(Problem(cause, f"{fix}{self.mirror.setting}.", str(self.mirror)))
            yield response

    def _retrying(self, path: str, attempt: Callable[[], T]) -> T:
        pauses = iter(_PAUSES)
        with self._slots:
            # Once one download has given up on the server, those queued behind it do not try.
            while self._outage is None:
                try:
                    return attempt()
                except (httpx.RequestError, httpx.InvalidURL) as error:
                    if _is_lasting(error) or (pause := next(pauses, None)) is None:
                        self._outage = self._outage or self._unreachable(path, error)
                    else:
                        time.sleep(pause)
            raise PaiError(*self._outage.problems)

    def _unreachable(self, path: str, error: Exception) -> PaiError:
        reason = without_credentials(str(error) or type(error).__name__).rstrip(".")
        fix = (
            f"Check the network and the proxy variables, or name a mirror in {self.mirror.setting}."
            " With no network here, use --bundle FILE."
        )
        if _is_certificate_error(error):
            fix = "If this network has a CA of its own, set SSL_CERT_FILE to its certificates."
        return PaiError(Problem(f"Cannot download {path}: {reason}.", fix, str(self.mirror)))

    def _error(self, cause: str, detail: str = "") -> PaiError:
        fix = f"Check this mirror, or name another in {self.mirror.setting}."
        return PaiError(Problem(cause, fix, str(self.mirror), detail))


def _is_lasting(error: Exception) -> bool:
    mistakes = (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects)
    return isinstance(error, mistakes) or _is_certificate_error(error)


def _is_certificate_error(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
