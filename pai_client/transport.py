"""HTTP to the REST server, with every failure put in words."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx

from pai_client.addresses import API_PORT, GATEWAY_PATH
from pai_formats.problems import PaiError, Problem

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

_TIMEOUT = httpx.Timeout(60, connect=5)
UNHURRIED = httpx.Timeout(60, connect=5, read=3600)
"""For an answer that waits for long work, such as reading a large file through."""
_PASSING = (429, 502, 503, 504)
_FIXES = {
    "UnauthorizedUserError": "Run `pai login`, or set PAI_TOKEN to an application token.",
    "NoExperimentError": "`pai experiment list` shows your experiments.",
    "NoJobError": "`pai job list` shows your jobs. Another user's job is named USER~NAME.",
}


class RefusedError(PaiError):
    """The server said no. `code` is its name for the reason, such as `NoJobError`."""

    def __init__(self, code: str, *problems: Problem) -> None:
        super().__init__(*problems)
        self.code = code


class UnavailableError(PaiError):
    """The server is away or busy. The same request may work later."""


class Transport:
    def __init__(self, url: str, trust: Path | ssl.SSLContext | None) -> None:
        self.url = url
        # Loading authorities is slow, so with no TLS in use the context trusts none.
        self._tls = _context(trust) if url.startswith("https:") else None
        self._http = httpx.Client(
            base_url=f"{url}/api/v2",
            timeout=_TIMEOUT,
            verify=self._tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # A proxy would take loopback for its own.
            trust_env=httpx.URL(url).host not in ("localhost", "127.0.0.1", "::1"),
        )

    def use_token(self, token: str | None) -> None:
        self._http.headers.pop("Authorization", None)
        if token is None:
            return
        if not re.fullmatch(r"[!-~]+", token.strip()):
            raise PaiError(Problem("The token has a space or an odd character.", "Copy it again."))
        self._http.headers["Authorization"] = f"Bearer {token.strip()}"

    def json(self, method: str, path: str, **request: Any) -> Any:
        with self.open(method, path, **request) as response:
            response.read()
        try:
            return response.json()
        except ValueError:
            raise self._wrong_server(response) from None

    def post_file(self, path: str, source: str, **request: Any) -> tuple[Any, tuple[Problem, ...]]:
        """The answer and its warnings. They, and any faults, name the file `source`."""
        try:
            answer = self.json("POST", path, **request)
        except RefusedError as error:
            problems = (_located(problem, source) for problem in error.problems)
            raise RefusedError(error.code, *problems) from None
        warnings = map(problem_from_json, answer["warnings"])
        return answer, tuple(_located(warning, source) for warning in warnings)

    @contextmanager
    def open(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        """A successful response, whose body is yet to be read."""
        try:
            with self._http.stream(method, path, **request) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response)
                yield response
        except httpx.TransportError as error:
            raise self._failure(method, error) from error

    async def open_socket(self, path: str, params: dict[str, Any]) -> "ClientConnection":
        import websockets

        request = self._http.build_request("GET", path, params=params)
        try:
            return await websockets.connect(
                str(request.url).replace("http", "ws", 1),
                ssl=self._tls,
                additional_headers={"Authorization": request.headers.get("Authorization", "")},
                proxy=True if self._http.trust_env else None,
                compression=None,
                open_timeout=30,
                # A pong may queue behind a stream that is slow on purpose.
                ping_timeout=None,
                close_timeout=1,
            )
        except websockets.InvalidStatus as error:
            status, body = error.response.status_code, bytes(error.response.body)
            raise self._refusal(httpx.Response(status, content=body, request=request)) from None
        except (OSError, websockets.WebSocketException) as error:
            raise self._failure("GET", httpx.ConnectError(str(error))) from error

    def other_client(self, url: str, timeout: httpx.Timeout) -> httpx.Client:
        """For another service of the same host. It is trusted alike, and gets no token."""
        trust = self._tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return httpx.Client(
            base_url=url, timeout=timeout, verify=trust, trust_env=self._http.trust_env
        )

    def close(self) -> None:
        self._http.close()

    def _refusal(self, response: httpx.Response) -> PaiError:
        try:
            body = response.json()
            code, message = body["code"], body["message"]
        except (ValueError, LookupError, TypeError):
            body, code, message = {}, "", f"The server answers {response.status_code}."
        if response.status_code in _PASSING:
            return UnavailableError(Problem(message, "" if code else "Try again soon.", self.url))
        if response.request.method == "HEAD":  # Its answer has no body to explain it.
            return RefusedError(code, Problem(message, ""))
        if code in ("", "NoApiError"):
            return self._wrong_server(response)
        problems = [problem_from_json(problem) for problem in body.get("problems") or ()]
        return RefusedError(code, *problems or [Problem(message, _FIXES.get(code, ""))])

    def _wrong_server(self, response: httpx.Response) -> PaiError:
        cause = f"This is not paictl's REST server: it answers {response.status_code}."
        fix = (
            f"The server is on port {API_PORT} of the master, and at {GATEWAY_PATH} of its gateway."
        )
        if response.is_redirect and response.headers["Location"].startswith("https:"):
            cause, fix = "This server speaks only TLS.", "Start its address with https://."
        return PaiError(Problem(cause, fix, self.url))

    def _failure(self, method: str, error: httpx.TransportError) -> PaiError:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            fix = "Give the cluster's CA certificate: `pai login --ca-file FILE`, or PAI_CA_FILE."
            cause = "The server's certificate is not trusted."
            return PaiError(Problem(cause, fix, self.url, detail=str(error)))
        if re.search("WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE", str(error)):
            fix = "Start its address with http://."
            return PaiError(Problem("This server does not speak TLS.", fix, self.url))
        reason = re.sub(r"^\[.*?\] |\.$", "", str(error)) or "timed out"
        fix = "Check the address, and that the platform runs."
        if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            if self.url.startswith("http:"):
                fix += " If it has TLS on, start the address with https://."
            if method != "GET":
                fix += " The request may have been carried out, so look before you repeat it."
        return UnavailableError(Problem(f"The server does not answer ({reason}).", fix, self.url))


def problem_from_json(problem: dict[str, str]) -> Problem:
    return Problem(problem["cause"], problem["fix"], problem["where"])


def _located(problem: Problem, source: str) -> Problem:
    """The server knows the line, and only we know the file's name."""
    if not problem.where:
        return problem
    line = re.search(r":\d+$", problem.where)
    return replace(problem, where=source + (line[0] if line else ""))


def _context(trust: Path | ssl.SSLContext | None) -> ssl.SSLContext:
    if isinstance(trust, ssl.SSLContext):
        return trust
    try:
        return ssl.create_default_context(cafile=trust)
    except OSError as error:
        reason = "it is not PEM" if isinstance(error, ssl.SSLError) else error.strerror
        cause = f"The CA certificate cannot be read: {reason}."
        raise PaiError(Problem(cause, "Ask an admin for the file.", str(trust))) from None
