"""The Spark service: what its master reports, and what makes a job's tasks drivers."""

import ssl
from dataclasses import dataclass
from typing import Any

import httpx

from pai_platform.errors import NoServiceError, UnavailableError
from pai_platform.settings import Settings

Manifest = dict[str, Any]

_CONFIGURATION = "/pai/spark"
# No TLS is in use, and loading the authorities would take longer than the request.
_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_OFF = "Spark is off. An admin starts it with `paictl service start -p DIR -n spark`."


@dataclass(frozen=True)
class Worker:
    address: str
    cores: int
    used_cores: int
    memory_mib: int
    """For the executors' heaps."""
    used_memory_mib: int


@dataclass(frozen=True)
class Application:
    id: str
    name: str
    user: str
    state: str
    cores: int


@dataclass(frozen=True)
class SparkCluster:
    url: str
    workers: list[Worker]
    applications: list[Application]
    """Those that run or wait."""


def read_spark(settings: Settings) -> SparkCluster:
    url = f"http://127.0.0.1:{settings.spark.ui_port}/json/"
    try:
        answer = httpx.get(url, timeout=20, verify=_NO_AUTHORITIES, trust_env=False)
        return _cluster(answer.raise_for_status().json())
    except httpx.ConnectError:
        raise NoServiceError(_OFF) from None
    except (httpx.HTTPError, ValueError, LookupError, TypeError):
        raise UnavailableError(
            "Spark's master does not answer as it should. It may be starting. "
            "An admin can see why with `paictl service logs -p DIR -n spark`."
        ) from None


def make_driver(pod: Manifest) -> None:
    """Spark's secret goes from Kubernetes to the task, so no job file or database holds it."""
    # By this label the firewall lets the task and Spark's workers reach each other.
    pod["metadata"]["labels"]["pai/spark"] = "driver"
    # Optional: if Spark has been stopped since, the task must fail, and not its machine be blamed.
    secret = {"secretName": "spark-client", "defaultMode": 0o444, "optional": True}
    pod["spec"]["volumes"].append({"name": "spark", "secret": secret})
    task = pod["spec"]["containers"][0]
    task["volumeMounts"].append({"name": "spark", "mountPath": _CONFIGURATION, "readOnly": True})
    task["env"].append({"name": "SPARK_CONF_DIR", "value": _CONFIGURATION})


def _cluster(report: dict[str, Any]) -> SparkCluster:
    return SparkCluster(
        report["url"],
        [
            Worker(
                each["host"], each["cores"], each["coresused"], each["memory"], each["memoryused"]
            )
            for each in report["workers"]
            if each["state"] == "ALIVE"
        ],
        [
            Application(each["id"], each["name"], each["user"], each["state"], each["cores"])
            for each in report["activeapps"]
        ],
    )
