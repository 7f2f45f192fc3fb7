"""Whether tasks get the shared files, and what to tell a job when those fail it."""

import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

from sqlalchemy.orm import Session

from pai_platform.jobs import volumes
from pai_platform.jobs.completion import Result
from pai_platform.jobs.controller.active_job import ActiveJob
from pai_platform.jobs.controller.cluster import Cluster
from pai_platform.jobs.controller.diagnosis import Obstacle
from pai_platform.jobs.controller.views import Pod
from pai_platform.jobs.manifests import Manifest
from pai_platform.jobs.states import Outcome
from pai_platform.settings import Settings
from pai_platform.storage import quotas
from pai_platform.storage.layout import Owner

MOUNT_PATIENCE = timedelta(minutes=3)
PORTS = {"index": 4334, "disks": 4335}
COPYING = "Its machine is copying its data sets."
_STATUS = "`paictl service status -n storage`"


class StorageWatch:
    """The service is on while it has pods, so jobs need no word of its being stopped."""

    def __init__(self, session: Session, settings: Settings, cluster: Cluster) -> None:
        self._session, self._settings, self._cluster = session, settings, cluster
        self._parts: list[Pod] = []
        self._mounts: dict[str | None, Pod] = {}
        self._over_quota: dict[int, quotas.Usage] = {}
        self._threads = ThreadPoolExecutor(8)
        self._knocks: dict[str, Future[bool]] = {}
        self._silent: set[str] = set()

    def refresh(self) -> None:
        def is_left_behind(pod: Pod) -> bool:
            node = self._cluster.nodes.get(pod.node or "")
            return bool(pod.deleted_at) and not (node and node.is_ready)

        pods = self._cluster.other_pods.values()
        self._parts = [pod for pod in pods if pod.storage.part and not is_left_behind(pod)]
        mounts = (pod for pod in self._parts if pod.storage.part == "mount")
        self._mounts = {pod.node: pod for pod in mounts if pod.is_running}
        if self._parts:
            self._over_quota = quotas.over_quota(self._session, self._settings)
        self._knock()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def mount_on(self, node: str) -> Pod | None:
        return next((p for p in self._parts if (p.storage.part, p.node) == ("mount", node)), None)

    def silent_machines(self) -> list[str]:
        return sorted({str(part.node) for part in self._parts if part.uid in self._silent})

    def obstacle(self, job: ActiveJob, node: str) -> Obstacle | None:
        """What keeps a task's pod from being made."""
        for mount in job.spec.mounts:
            if mount.storage not in self._settings.storage.named:
                text = f"The storage {mount.storage} has been removed from the configuration."
                return Obstacle(text, Outcome.CANNOT_START, timedelta())
        if not self._parts and job.spec.local_copies:
            text = "It asks for `localCopies`, but the storage service is not running."
            return Obstacle(text, Outcome.CANNOT_START, timedelta())
        mounter = self._mounts.get(node)
        if self._parts and not (mounter and mounter.storage.is_ready and not mounter.deleted_at):
            text = f"The shared files are not mounted on {node}. An admin sees why with {_STATUS}."
            return Obstacle(text, Outcome.MACHINE_FAULT, MOUNT_PATIENCE)
        return None

    def mounter(self, job: ActiveJob, node: str) -> Callable[[Manifest], Manifest]:
        """Decides now what the pod will mount. Any thread may then add that to its manifest."""
        spec, settings, uid = job.spec, self._settings, job.row.uid
        owner = Owner(job.row.username, uid) if self._parts and uid else None
        copies_in_use = self._copies_on(node) if spec.local_copies else set()

        def mount(pod: Manifest) -> Manifest:
            volumes.add_named_storages(pod, spec, settings)
            if owner:
                volumes.add_shared_files(pod, owner)
                volumes.add_local_copies(pod, spec, settings, copies_in_use)
            return pod

        return mount

    def troubles(self, job: ActiveJob, pod: Pod) -> Iterator[tuple[str, str]]:
        """A reason and a message for each thing that is wrong with this task's shared files."""
        if not (pod.storage.has_shared_files and pod.storage.started_at):
            return
        mount = self._mounts.get(pod.node)
        if not mount or mount.storage.started_at > pod.storage.started_at:
            yield (
                "StaleMount",
                f"The mount of the shared files on {pod.node} is stale: the storage service was "
                "stopped or restarted there. Closed files are safe. Run the job again.",
            )
        elif lost := self.silent_machines():
            yield (
                "StorageMachineLost",
                f"The storage on {', '.join(lost)} does not answer, so reads or writes of shared "
                "files may fail until it is back.",
            )
        if usage := self._over_quota.get(job.row.uid or 0):
            yield "QuotaFull", f"The storage quota is full. {usage} {quotas.MAKE_ROOM}"

    def explained(self, result: Result, job: ActiveJob, pod: Pod) -> Result:
        """A program sees only an I/O error, so its task's message gets the cause."""
        if pod.storage.copy_failure:
            return Result(Outcome.CANNOT_START, pod.storage.copy_failure)
        if result.outcome is not Outcome.FAILED or not pod.storage.has_shared_files:
            return result
        self.refresh()
        causes = [message for _, message in self.troubles(job, pod)]
        return replace(result, message=" ".join([result.message, *causes]))

    def _copies_on(self, node: str) -> set[str]:
        pods = (pod for tasks in self._cluster.tasks.values() for pod in tasks.values())
        return {copy for pod in pods if pod.node == node for copy in pod.storage.local_copies}

    def _knock(self) -> None:
        """Kubernetes takes a minute to miss a machine, and a task's write fails long before."""
        knocks = {}
        for pod in self._parts:
            if pod.storage.part not in PORTS or not pod.address:
                continue
            knock = self._knocks.get(pod.uid)
            if knock and knock.done():
                (self._silent.discard if knock.result() else self._silent.add)(pod.uid)
            if not knock or knock.done():
                knock = self._threads.submit(_answers, pod.address, PORTS[pod.storage.part])
            knocks[pod.uid] = knock
        self._knocks = knocks
        self._silent &= knocks.keys()


def _answers(address: str, port: int) -> bool:
    try:
        socket.create_connection((address, port), timeout=2).close()
    except OSError:
        return False
    return True
