"""What makes a task's pod the driver of a Spark application."""

from typing import Any

_CONFIGURATION = "/pai/spark"


def make_driver(pod: dict[str, Any]) -> None:
    """Spark's secret goes from Kubernetes to the task, so no job file or database holds it."""
    # By this label the firewall lets the task and Spark's workers reach each other.
    pod["metadata"]["labels"]["pai/spark"] = "driver"
    # Optional: if Spark has been stopped since, the task must fail, and not its machine be blamed.
    secret = {"secretName": "spark-client", "defaultMode": 0o444, "optional": True}
    pod["spec"]["volumes"].append({"name": "spark", "secret": secret})
    task = pod["spec"]["containers"][0]
    task["volumeMounts"].append({"name": "spark", "mountPath": _CONFIGURATION, "readOnly": True})
    task["env"].append({"name": "SPARK_CONF_DIR", "value": _CONFIGURATION})
