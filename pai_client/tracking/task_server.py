"""HTTP to the REST server's routes for tasks, with the standard library alone."""

from __future__ import annotations

import http.client
import json
import logging
import ssl
import time
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pai_formats.problems import PaiError, Problem

logger = logging.getLogger("pai_client")

LONGEST_OUTAGE_SECONDS = 900
_CONNECT_SECONDS, _ANSWER_SECONDS = 5, 60
_PARTIAL_CHAIN = 0x80000  # OpenSSL's flag, which `ssl` names only from Python 3.10.


class OutageError(PaiError):
    """The server is away or busy. The same request may work later."""


class ReplacedError(PaiError):
    """This attempt is over, and the server takes nothing more from it."""


class TaskServer:
    def __init__(self, url: str, token: str, certificate_file: str | None) -> None:
        self._url, self._token = urlsplit(url), token
        self._tls = _trusting(certificate_file) if self._url.scheme == "https" else None
        self._is_away = False

    def ask(self, method: str, path: str, body: object = None) -> bytes:
        """Tries once. A body that is not bytes goes as JSON. Any thread may call this."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        try:
            answer = self._exchange(method, path, body)
        except OutageError as error:
            if not self._is_away:
                logger.warning("pai: %s Trying again; nothing is lost.", error)
            self._is_away = True
            raise
        self._is_away = False
        return answer

    def insist(self, method: str, path: str, body: object = None) -> bytes:
        """Rides out an outage. Every route for tasks is safe to repeat."""
        deadline, pause = time.monotonic() + LONGEST_OUTAGE_SECONDS, 0.1
        while True:
            try:
                return self.ask(method, path, body)
            except OutageError:
                if time.monotonic() > deadline:
                    raise
            time.sleep(pause)
            pause = min(pause * 1.5, 3)

    def _exchange(self, method: str, path: str, body: bytes | None) -> bytes:
        headers = {"Authorization": f"Bearer {self._token}"}
        try:
            with closing(self._connect()) as connection:
                connection.request(method, f"{self._url.path}/api/v2/task{path}", body, headers)
                response = connection.getresponse()
                answer = response.read()
        except ssl.SSLCertVerificationError as error:
            cause = f"The server's certificate is not trusted: {error.verify_message}."
            # It has been replaced, and a new attempt gets the new one.
            raise ReplacedError(Problem(cause, "The trial must start again.")) from None
        except (OSError, http.client.HTTPException) as error:
            cause = f"The server does not answer ({error})."
            raise OutageError(Problem(cause, "Ask an admin whether the platform runs.")) from None
        if response.status >= 300:
            raise _refusal(response.status, answer)
        return answer

    def _connect(self) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection(self._url.netloc, timeout=_CONNECT_SECONDS)
        if self._tls:
            connection = http.client.HTTPSConnection(
                self._url.netloc, timeout=_CONNECT_SECONDS, context=self._tls
            )
        connection.connect()
        connection.sock.settimeout(_ANSWER_SECONDS)
        return connection


def _trusting(certificate_file: str | None) -> ssl.SSLContext:
    """That very certificate, as the platform's own clients do: it seldom names this address."""
    if certificate_file is None:
        return ssl.create_default_context()
    context = ssl.create_default_context(cadata=Path(certificate_file).read_text())
    context.check_hostname = False
    context.verify_flags = ssl.VerifyFlags(_PARTIAL_CHAIN)
    return context


def _refusal(status: int, answer: bytes) -> PaiError:
    try:
        message: Any = json.loads(answer)["message"]
    except (ValueError, LookupError, TypeError):
        message = f"The server answers {status}."
    if status == 429 or status >= 500:
        return OutageError(Problem(message, ""))
    return (ReplacedError if status == 401 else PaiError)(Problem(message, ""))
