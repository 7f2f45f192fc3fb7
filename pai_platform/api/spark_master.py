"""What Spark's master reports of its workers and applications."""

import ssl
from typing import Any

import httpx

from pai_platform.api.wire import Wire
from pai_platform.errors import NoServiceError, UnavailableError
from pai_platform.settings import Settings

# No TLS is in use, and loading the authorities would take longer than the request.
_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class SparkWorker(Wire):
    address: str
    cores: int
    used_cores: int
    memory_mib: int
    """For the executors' heaps."""
    used_memory_mib: int


class SparkApplication(Wire):
    id: str
    name: str
    user: str
    state: str
    cores: int


class SparkStatus(Wire):
    url: str
    image: str
    workers: list[SparkWorker]
    applications: list[SparkApplication]
    """Those that run or wait."""


def read_spark(settings: Settings) -> SparkStatus:
    url = f"http://127.0.0.1:{settings.spark.ui_port}/json/"
    try:
        answer = httpx.get(url, timeout=20, verify=_NO_AUTHORITIES, trust_env=False)
        report = answer.raise_for_status().json()
        return SparkStatus(
            url=report["url"],
            image=settings.spark.image,
            workers=[_worker(each) for each in report["workers"] if each["state"] == "ALIVE"],
            applications=report["activeapps"],
        )
    except httpx.ConnectError:
        raise NoServiceError(
            "Spark is off. An admin starts it with `paictl service start -p DIR -n spark`."
        ) from None
    except (httpx.HTTPError, ValueError, LookupError, TypeError):
        raise UnavailableError(
            "Spark's master does not answer as it should. It may be starting. "
            "An admin can see why with `paictl service logs -p DIR -n spark`."
        ) from None


def _worker(report: dict[str, Any]) -> SparkWorker:
    return SparkWorker(
        address=report["host"],
        cores=report["cores"],
        used_cores=report["coresused"],
        memory_mib=report["memory"],
        used_memory_mib=report["memoryused"],
    )
