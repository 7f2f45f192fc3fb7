"""Taking a placed run to its first instruction: its pod, the barrier, and what goes wrong there."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property, partial

from pai_formats.jobs.prerequisites import uses_a_login
from pai_platform.jobs import manifests
from pai_platform.jobs.completion import Result
from pai_platform.jobs.controller import diagnosis
from pai_platform.jobs.controller.active_job import ActiveJob
from pai_platform.jobs.controller.cluster import Cluster
from pai_platform.jobs.controller.diagnosis import Obstacle
from pai_platform.jobs.controller.errands import Action, Errands
from pai_platform.jobs.controller.handover import Release
from pai_platform.jobs.controller.kubernetes import Kubernetes
from pai_platform.jobs.controller.pulls import Pulls
from pai_platform.jobs.controller.storage_watch import COPYING, StorageWatch
from pai_platform.jobs.controller.views import GPU_RESOURCES, Pod
from pai_platform.jobs.states import Outcome
from pai_platform.jobs.variables import Peer
from pai_platform.settings import JobTimeouts
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.store.job_tables import RunRow

ASK_WHY_AFTER = timedelta(seconds=15)
AT_BARRIER = "It is waiting at the start barrier."


@dataclass
class Starter:
    """For one attempt. It remembers nothing that a restart of the controller could not redo."""

    job: ActiveJob
    kubernetes: Kubernetes
    artifacts: ArtifactStore
    cluster: Cluster
    errands: Errands
    storage: StorageWatch
    timeouts: JobTimeouts
    _obstacles: dict[tuple[str, Outcome], datetime] = field(default_factory=dict)
    _release: Release | None = None

    def advance(self, runs: list[RunRow], now: datetime) -> None:
        """Takes the next step for runs that have neither started nor been condemned."""
        pods = self.cluster.pods_of(self.job.key)
        plan = self.job.plan
        all_are_there = not plan.has_peers or all(
            run.address or run.outcome for run in self.job.attempt.runs
        )
        for run in runs:
            pod = pods.get(self.job.pod_name(run))
            obstacle = None
            if pod is None:
                obstacle = self.storage.obstacle(self.job, run.node) or self._create(run, now)
            elif pod.storage.is_copying:
                run.message = COPYING
                continue  # A large data set may take longer than a start may.
            elif not run.address:
                obstacle = self._await_container(run, pod, now)
            elif not plan.arrivals:
                run.started_at, run.message = now, ""
            elif all_are_there:
                obstacle = self._let_through(run, now)
            else:
                run.message = AT_BARRIER
            if obstacle:
                self._endure(run, obstacle, now)
            self._check_deadline(run, now)

    def may_yet_appear(self, run: RunRow, now: datetime) -> bool:
        """Whether a pod that has not been seen was asked for a moment ago."""
        errand = self.errands.find(self.job.key, ("create", self.job.pod_name(run)))
        if errand is None or run.pod_uid:
            return False
        since = now - (errand.finished_at or now)
        return errand.is_under_way or (errand.succeeded and since < diagnosis.PLACE_PATIENCE)

    def _create(self, run: RunRow, now: datetime) -> Obstacle | None:
        job = self.job
        name = ("create", job.pod_name(run))
        # The Secret comes first: kubelet is slow to try again if it finds none.
        if len(job.tasks) == 1:
            errand = self.errands.ensure(job.key, name, partial(self._secrets_and_pod, run))
        else:
            errand = self.errands.ensure(job.key, ("secrets", job.attempt.number), self._secrets)
            if errand.succeeded:
                errand = self.errands.ensure(job.key, name, partial(self._pod, run))
        if errand.succeeded and not self.may_yet_appear(run, now):
            return Obstacle("Its pod vanished as it was made.", Outcome.LOST, timedelta())
        return diagnosis.refusal(errand.error, self.timeouts) if errand.error else None

    def _secrets_and_pod(self, run: RunRow) -> Action:
        """With no other task to share the Secret, no pass need come between the two."""
        make_secrets, make_pod = self._secrets(), self._pod(run)
        return lambda: (make_secrets(), make_pod())

    def _secrets(self) -> Action:
        secrets = manifests.secret_manifests(self.job.plan, self.job.secrets)
        return lambda: list(map(self.kubernetes.create, secrets))

    def _pod(self, run: RunRow) -> Action:
        node = self.cluster.nodes.get(run.node)
        agent = self.job.plan.settings.agents.get(run.agent)
        whole = node.gpu_resource if node else GPU_RESOURCES[0]
        build = partial(
            manifests.pod_manifest,
            self.job.plan,
            self.job.tasks[run.rank],
            retry=run.retry,
            node=run.node,
            ports=run.ports,
            agent=run.agent,
            gpu_resource=(agent and agent.gpu_resource) or whole,
            has_registry_login=uses_a_login(self.job.tasks[run.rank].role.image, self.job.secrets),
        )
        mount = self.storage.mounter(self.job, run.node)
        return lambda: self.kubernetes.create(mount(build()))

    def _await_container(self, run: RunRow, pod: Pod, now: datetime) -> Obstacle | None:
        role = self.job.tasks[run.rank].role
        if obstacle := diagnosis.obstacle(pod, role, self.timeouts):
            return obstacle
        message = f"{run.node} is preparing its container, and pulling {role.image} if need be."
        # A volume or a network that fails shows only in the pod's events.
        if asking := ((now - run.placed_at) // ASK_WHY_AFTER).bit_length():
            ask = partial(self.kubernetes.last_warning, pod.name)
            errand = self.errands.ensure(self.job.key, ("why", pod.name, asking), lambda: ask)
            if not errand.succeeded:
                return None
            if errand.result:
                # It may quote a registry or an image, and PostgreSQL cannot store a NUL.
                message += f" Kubernetes last warned: {errand.result}".replace("\0", "")
        if run.message != message:
            run.message = message
        return None

    def _let_through(self, run: RunRow, now: datetime) -> Obstacle | None:
        pod = self.job.pod_name(run)
        errand = self.errands.ensure(
            self.job.key,
            ("release", pod),
            lambda: partial(self._prepared_release().send, pod, run.rank),
            slow=True,
        )
        if errand.succeeded:
            run.started_at, run.message = errand.finished_at, ""
        elif errand.error and errand.error.is_refusal:
            return Obstacle(str(errand.error), Outcome.CANNOT_START, timedelta())
        elif errand.error:
            text = f"Its code and its peers' addresses cannot be handed to it. {errand.error}"
            return Obstacle(text, Outcome.LOST, diagnosis.PLACE_PATIENCE)
        else:
            run.message = AT_BARRIER
        return None

    def _prepared_release(self) -> Release:
        if self._release is None:
            job, plan = self.job, self.job.plan
            runs = sorted(job.attempt.runs, key=lambda run: run.rank) if plan.has_peers else []
            peers = [Peer(job.tasks[run.rank], run.address or "", run.ports) for run in runs]
            self._release = Release(self.kubernetes, self.artifacts, plan, peers)
        return self._release

    def _endure(self, run: RunRow, obstacle: Obstacle, now: datetime) -> None:
        run.message = obstacle.message
        since = self._obstacles.setdefault((self.job.pod_name(run), obstacle.outcome), now)
        # While kubelet tries a pull again, the pod goes on showing the last failure.
        if now - since >= obstacle.patience and not (
            obstacle.is_about_a_pull and self._is_pulling(run, now)
        ):
            self.job.condemn(run, Result(obstacle.outcome, obstacle.message), now)

    def _check_deadline(self, run: RunRow, now: datetime) -> None:
        seconds = self.timeouts.start_seconds
        is_late = not run.address and (now - run.placed_at).total_seconds() > seconds
        if is_late and not self._is_pulling(run, now):
            message = f"It did not start within {seconds} seconds. {run.message}"
            self.job.condemn(run, Result(Outcome.MACHINE_FAULT, message), now)

    def _is_pulling(self, run: RunRow, now: datetime) -> bool:
        has_time = (now - run.placed_at).total_seconds() < self.timeouts.pull_seconds
        return has_time and self._pulls.may_be_under_way(self.job.pod_name(run), now)

    @cached_property
    def _pulls(self) -> Pulls:
        return Pulls(self.job.key, self.kubernetes, self.errands)
