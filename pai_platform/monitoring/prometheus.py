"""Asking Prometheus, and failing at once while it is away."""

import math
import ssl
import time
from collections.abc import Mapping
from typing import Any

import httpx

from pai_platform.errors import UnavailableError
from pai_platform.settings import Monitoring

Labels = Mapping[str, str]

PATIENCE_SECONDS = 3
PAUSE_SECONDS = 10

_OFF = "Prometheus is not running. An admin starts it with `paictl service start -n prometheus`."
_TROUBLED = (
    "Prometheus does not answer as it should. It may be starting. "
    "An admin can see why with `paictl service logs -n prometheus`."
)
# No TLS is in use, and loading the authorities would take longer than a request.
_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class MonitoringOffError(UnavailableError): ...


class Prometheus:
    """Any thread may call any method."""

    def __init__(self, settings: Monitoring) -> None:
        self.settings = settings
        self._paused_until = 0.0

    def now(self, query: str) -> list[tuple[Labels, float]]:
        found = self._ask("POST", "query", {"query": query})["result"]
        values = ((series["metric"], float(series["value"][1])) for series in found)
        return [(labels, value) for labels, value in values if math.isfinite(value)]

    def over(self, query: str, times: range) -> list[tuple[Labels, dict[int, float]]]:
        """Each series' values, by those of the times, in seconds, at which it has one."""
        asked = {"query": query, "start": times[0], "end": times[-1], "step": times.step}
        return [
            (series["metric"], _finite(series["values"]))
            for series in self._ask("POST", "query_range", asked)["result"]
        ]

    def alerts(self) -> list[dict[str, Any]]:
        return list(self._ask("GET", "alerts")["alerts"])

    def _ask(self, method: str, route: str, form: Mapping[str, object] | None = None) -> Any:
        password = self.settings.password.get_secret_value()
        if not password:
            raise MonitoringOffError(_OFF)
        if time.monotonic() < self._paused_until:
            raise MonitoringOffError(_TROUBLED)
        try:
            answer = httpx.request(
                method,
                f"{self.settings.url}/api/v1/{route}",
                data=form,
                auth=(self.settings.username, password),
                timeout=PATIENCE_SECONDS,
                verify=_NO_AUTHORITIES,
                trust_env=False,
            )
            return answer.raise_for_status().json()["data"]
        except httpx.ConnectError:
            raise MonitoringOffError(_OFF) from None
        except httpx.TimeoutException:
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            raise MonitoringOffError(_TROUBLED) from None
        except (httpx.HTTPError, ValueError, KeyError):
            raise MonitoringOffError(_TROUBLED) from None


def _finite(samples: list[tuple[float, str]]) -> dict[int, float]:
    values = ((int(at), float(text)) for at, text in samples)
    return {at: value for at, value in values if math.isfinite(value)}
