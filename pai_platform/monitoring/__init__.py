"""What Prometheus knows of the cluster. A value that was not measured is None, never 0."""

from pai_platform.monitoring.alerts import Alert, firing_alerts
from pai_platform.monitoring.machines import MachineLoad, machine_loads
from pai_platform.monitoring.prometheus import MonitoringOffError, Prometheus
from pai_platform.monitoring.tasks import CardActivity, TaskLoad, card_activity, task_loads

__all__ = [
    "Alert",
    "CardActivity",
    "MachineLoad",
    "MonitoringOffError",
    "Prometheus",
    "TaskLoad",
    "card_activity",
    "firing_alerts",
    "machine_loads",
    "task_loads",
]
