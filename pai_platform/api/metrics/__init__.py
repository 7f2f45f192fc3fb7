"""The platform's own metrics, for Prometheus."""

from prometheus_client import CollectorRegistry, ProcessCollector

from pai_platform.api.metrics.health import HealthCollector
from pai_platform.api.metrics.jobs import JobCollector
from pai_platform.api.metrics.requests import RequestTimer
from pai_platform.kube.service_account import ServiceAccount
from pai_platform.settings import Settings
from pai_platform.store import Database

__all__ = ["RequestTimer", "new_registry"]


def new_registry(settings: Settings, database: Database) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(JobCollector(database))
    registry.register(HealthCollector(settings, ServiceAccount.find()))
    ProcessCollector(registry=registry)
    return registry
