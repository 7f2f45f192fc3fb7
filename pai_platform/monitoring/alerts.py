"""The alerts that are firing."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pai_platform.monitoring.prometheus import Prometheus

HEARTBEAT = "MasterHeartbeat"
"""It always fires: only its silence is news."""


@dataclass(frozen=True)
class Alert:
    name: str
    severity: str
    machine: str | None
    summary: str
    fix: str
    starts_at: datetime
    labels: dict[str, str]


def firing_alerts(prometheus: Prometheus) -> list[Alert]:
    """The critical ones first, and then the newest."""
    alerts = [_read(alert) for alert in prometheus.alerts() if alert["state"] == "firing"]
    alerts = [alert for alert in alerts if alert.name != HEARTBEAT]
    return sorted(alerts, key=lambda a: (a.severity != "critical", -a.starts_at.timestamp()))


def _read(alert: dict[str, Any]) -> Alert:
    # An admin's own rule may lack any of these but the name.
    labels, annotations = alert["labels"], alert["annotations"]
    return Alert(
        name=labels["alertname"],
        severity="critical" if labels.get("severity") in ("critical", "fatal") else "warning",
        machine=labels.get("machine"),
        summary=annotations.get("summary") or annotations.get("description", ""),
        fix=annotations.get("fix", ""),
        starts_at=datetime.fromisoformat(alert["activeAt"]),
        labels=labels,
    )
