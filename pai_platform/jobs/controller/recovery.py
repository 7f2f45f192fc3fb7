"""After a power cut the scheduler is back before the services that tasks need. Tasks then wait."""

from datetime import datetime, timedelta

import httpx

from pai_platform.jobs.controller.cluster import Cluster
from pai_platform.jobs.controller.storage_watch import StorageWatch
from pai_platform.jobs.controller.views import Pod
from pai_platform.settings import Settings

LONGEST_WAIT = timedelta(minutes=5)
"""A machine or a service may never come back."""

_SAFE_MODE = {"get": "Hadoop:service=NameNode,name=NameNodeInfo::Safemode"}


class Recovery:
    def __init__(self, settings: Settings, cluster: Cluster, storage: StorageWatch) -> None:
        self._settings, self._cluster, self._storage = settings, cluster, storage
        self._is_over = False

    def hindrance(self, now: datetime) -> str:
        """Why no machine takes tasks yet, if that is so."""
        if self._is_over:
            return ""
        services = self._services()
        # An update makes a new pod. One that starts again in place has died, as with its machine.
        restarts = (pod.restarted_at for pod in services if pod.app == "scheduler")
        if not any(at and now - at < LONGEST_WAIT for at in restarts):
            return ""
        if awaited := self._awaited(services):
            return f"waiting for {awaited} after the master's restart"
        self._is_over = True
        return ""

    def _services(self) -> list[Pod]:
        return [
            pod
            for pod in self._cluster.other_pods.values()
            if pod.namespace in (self._settings.namespace, "kube-system")
            and pod.node
            and not (pod.is_over or pod.deleted_at)
        ]

    def _awaited(self, services: list[Pod]) -> str | None:
        if starting := [pod.app for pod in services if not pod.is_ready]:
            return min(starting)
        # The pods of a machine that is still booting look ready until Kubernetes misses it.
        if self._storage.silent_machines():
            return "storage-disks"
        if any(pod.app == "hadoop-name-node" for pod in services) and not self._hdfs_takes_writes():
            return "HDFS to leave safe mode"
        return None

    def _hdfs_takes_writes(self) -> bool:
        url = f"{self._settings.hdfs.webhdfs_url}/jmx"
        try:
            [about] = httpx.get(url, params=_SAFE_MODE, timeout=2, trust_env=False).json()["beans"]
        except (httpx.HTTPError, ValueError, KeyError):
            return False
        return not about.get("Safemode")
