"""Keeping one attempt's runs and its pods in step: look, judge, act."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from pai_platform.jobs.completion import Result
from pai_platform.jobs.controller import diagnosis
from pai_platform.jobs.controller.absences import Absences, fence_off
from pai_platform.jobs.controller.active_job import ActiveJob
from pai_platform.jobs.controller.cluster import Cluster
from pai_platform.jobs.controller.errands import Errands
from pai_platform.jobs.controller.full_disks import disk_ending
from pai_platform.jobs.controller.handover import send_file
from pai_platform.jobs.controller.idle_gpus import CardMeter, IdleGpuWatch
from pai_platform.jobs.controller.idleness import IdleWatch
from pai_platform.jobs.controller.kubernetes import Kubernetes
from pai_platform.jobs.controller.log_shipping import LogShipper, StoredLog
from pai_platform.jobs.controller.machines import Machines
from pai_platform.jobs.controller.starter import Starter
from pai_platform.jobs.controller.storage_watch import StorageWatch
from pai_platform.jobs.controller.views import Pod
from pai_platform.jobs.manifests import PREEMPTION_FILE
from pai_platform.jobs.states import Outcome
from pai_platform.jobs.tasks import log_key
from pai_platform.settings import Settings
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.store.job_tables import RunRow

UNKILLABLE_AFTER = timedelta(minutes=5)


@dataclass(frozen=True)
class Surroundings:
    settings: Settings
    kubernetes: Kubernetes
    artifacts: ArtifactStore
    cluster: Cluster
    machines: Machines
    errands: Errands
    storage: StorageWatch
    cards: CardMeter
    look_again: Callable[[str], None]
    """Takes a job's key. Any thread may call it."""


class Supervisor:
    def __init__(self, job: ActiveJob, world: Surroundings) -> None:
        self._job, self._world = job, world
        self._timeouts = world.settings.job_timeouts
        self._shippers: dict[str, LogShipper] = {}
        self._troubles_told: set[str] = set()
        self._absences = Absences(world.cluster)
        self._idle_watch = IdleWatch(job, world.kubernetes, world.errands)
        self._gpu_watch = IdleGpuWatch(job, world.cards, world.kubernetes, world.errands)
        self._starter = Starter(
            job,
            world.kubernetes,
            world.artifacts,
            world.cluster,
            world.errands,
            world.storage,
            self._timeouts,
        )

    def step(self, now: datetime) -> None:
        job = self._job
        pods = self._world.cluster.pods_of(job.key)
        for run in job.live_runs:
            self._look(run, pods.get(job.pod_name(run)), now)
        self._idle_watch.step(now)
        job.judge(now)
        self._gpu_watch.step(now)
        starting = [run for run in job.live_runs if not (run.started_at or run.outcome)]
        if starting:
            self._starter.advance(starting, now)
            job.judge(now)
        for run in job.live_runs:
            if run.outcome:
                self._wind_up(run, pods.get(job.pod_name(run)), now)

    def close(self) -> None:
        for shipper in self._shippers.values():
            shipper.abandon()

    def _look(self, run: RunRow, pod: Pod | None, now: datetime) -> None:
        job, role = self._job, self._job.tasks[run.rank].role
        absence = self._absences.recent(run.node, now)
        if absence and run.outcome == Outcome.STOPPED and job.attempt.outcome == Outcome.FAILED:
            # It was being stopped for a peer's failure, which this explains.
            run.outcome, run.message = Outcome.LOST, absence
        if self._machine_is_lost(run, now) and not (pod and pod.is_over):
            self._give_up(run, pod, now)
            return
        if pod is None:
            if run.pod_uid:
                job.record(
                    run, Result(Outcome.LOST, "Its pod was deleted from outside the platform.")
                )
            return
        if not run.pod_uid:
            run.pod_uid = pod.uid
        if (pod.is_running or pod.exit) and pod.name not in self._shippers:
            self._ship_log(run, pod.name)
        if (pod.is_running or pod.exit) and pod.address and not run.address:
            run.address = pod.address
            self._world.machines.acquit(run.agent, role.resources.gpus, now)
        if pod.is_running:
            self._tell_of_storage(pod)
        if result := disk_ending(job, run, pod):
            # An event as well, since a peer that crashed first may have given the job its reason.
            self._tell_once("OutOfDisk", f"Task {job.tasks[run.rank]}: {result.message}")
            job.record(run, result)
        if not run.outcome and (result := diagnosis.ending(pod, role)):
            if absence and result.outcome is Outcome.FAILED:
                result = Result(Outcome.LOST, f"{absence} {result.message}", result.exit_code)
            job.record(run, self._world.storage.explained(result, job, pod))
            if result.exit_code is not None and not run.started_at:
                run.started_at = max(run.placed_at, _exit_time(pod, now) - timedelta(seconds=1))

    def _tell_of_storage(self, pod: Pod) -> None:
        for reason, message in self._world.storage.troubles(self._job, pod):
            self._tell_once(reason, message)

    def _tell_once(self, reason: str, message: str) -> None:
        if reason not in self._troubles_told:
            self._troubles_told.add(reason)
            self._job.event(reason, message, warning=True)

    def _wind_up(self, run: RunRow, pod: Pod | None, now: datetime) -> None:
        job, world = self._job, self._world
        if pod and not pod.is_over:
            self._end_pod(run, pod, now)
            return
        if pod is None and self._starter.may_yet_appear(run, now):
            return
        if shipper := self._shippers.get(job.pod_name(run)):
            shipper.finish()
            if not shipper.is_done:
                return
            if shipper.trouble:
                message = f"The log of task {job.tasks[run.rank]} may lack its end."
                job.event("LogIncomplete", f"{message} {shipper.trouble}", warning=True)
        if run.outcome == Outcome.MACHINE_FAULT:
            world.machines.blame(run.agent, run.message, now)
            job.event("MachineFault", f"{run.message} {run.agent} is in quarantine.", warning=True)
        self._release(run, _exit_time(pod, now))

    def _end_pod(self, run: RunRow, pod: Pod, now: datetime) -> None:
        kubernetes, key = self._world.kubernetes, self._job.key
        if pod.deleted_at:
            is_away = self._world.cluster.absent_since(run.node, now)
            if now - pod.deleted_at > UNKILLABLE_AFTER and not is_away:
                self._release(run, now)  # Its machine takes no tasks until the pod is gone.
        elif run.end_after and now < run.end_after:
            notice = f"{run.end_after:%Y-%m-%dT%H:%M:%SZ}\n".encode()
            warn = partial(send_file, kubernetes, pod.name, PREEMPTION_FILE, [notice], len(notice))
            if pod.is_running:
                self._world.errands.ensure(key, ("warn", pod.name), lambda: warn, slow=True)
        else:
            delete = partial(kubernetes.delete_pod, pod.name)
            self._world.errands.ensure(key, ("delete", pod.name), lambda: delete)

    def _machine_is_lost(self, run: RunRow, now: datetime) -> bool:
        since = self._world.cluster.absent_since(run.node, now)
        return bool(since and (now - since).total_seconds() >= self._timeouts.machine_lost_seconds)

    def _give_up(self, run: RunRow, pod: Pod | None, now: datetime) -> None:
        """It may still be running, so nothing takes its place before it is fenced off."""
        job, world = self._job, self._world
        job.record(run, Result(Outcome.LOST, f"Machine {run.node} stopped answering."))
        if pod:
            fence = partial(fence_off, world.kubernetes, pod, world.storage.mount_on(run.node))
            if not world.errands.ensure(job.key, ("fence", pod.name), lambda: fence).succeeded:
                return
        self._release(run, now)

    def _release(self, run: RunRow, at: datetime) -> None:
        if shipper := self._shippers.pop(self._job.pod_name(run), None):
            shipper.abandon()
        self._job.release(run, at)

    def _ship_log(self, run: RunRow, pod: str) -> None:
        job, world = self._job, self._world
        key = log_key(job.key, job.attempt.number, run.rank, run.retry)
        log = StoredLog(world.artifacts.local, key, world.settings.log_limit_bytes)
        on_done = partial(world.look_again, job.key)
        self._shippers[pod] = LogShipper(world.kubernetes, pod, log, on_done)


def _exit_time(pod: Pod | None, now: datetime) -> datetime:
    """Nobody is billed for the time that the controller was away. Kubernetes drops fractions."""
    if pod and pod.exit and pod.exit.at:
        return min(pod.exit.at + timedelta(seconds=1), now)
    return now
