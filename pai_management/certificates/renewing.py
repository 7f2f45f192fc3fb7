"""`cluster certs renew`. It runs the timer's own script, and adds what only the dev-box can do."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from pai_formats.problems import PaiError
from pai_management.certificates.judging import certificate_problems, require_a_master, state_of
from pai_management.certificates.reading import HERE, Held, Kind, Reading, read_certificates
from pai_management.cluster import local_kubectl
from pai_management.cluster.changes import Run
from pai_management.cluster.shell import assignments
from pai_management.cluster.steps.readiness import AwaitNodes
from pai_management.cluster.steps.renewal import renewal_script
from pai_management.config import Configuration, Machine, resolve_certificate
from pai_management.images import provide_job_image
from pai_management.progress import Progress
from pai_management.remote import Fleet, for_each
from pai_management.remote.kubeconfig import fetch_kubeconfig
from pai_management.services import Selection, load_catalog, open_cluster, start_services

_FIX = "Read `journalctl -u kubelet` on the machine, mend the cause, and run this again."
_TIMEOUT = 900


def renew_certificates(
    config: Configuration, fleet: Fleet, progress: Progress, bundle_file: Path | None = None
) -> None:
    """The caller holds the cluster's lock."""
    plan_renewal(read_certificates(config, fleet)).carry_out(fleet, progress, bundle_file)


def plan_renewal(reading: Reading) -> "Renewal":
    require_a_master(reading)
    config, now = reading.config, datetime.now(UTC)
    authorities = [held for held in reading.certificates if held.kind == "authority"]
    if unusable := [held for held in authorities if state_of(held, now) in ("expired", "damaged")]:
        raise PaiError(*certificate_problems(Reading(config, unusable), now))
    signers = {held.machine for held in authorities}
    joined = [machine for machine in config.machines if machine.node_name in reading.timers]
    return Renewal(
        reading,
        masters=[machine for machine in joined if machine.node_name in signers],
        workers=[machine for machine in joined if machine.node_name not in signers],
    )


@dataclass(frozen=True)
class Renewal:
    reading: Reading
    masters: list[Machine]
    workers: list[Machine]

    @property
    def config(self) -> Configuration:
        return self.reading.config

    def intentions(self) -> dict[str, list[str]]:
        """By machine. Each reads on after "would"."""
        restart = "restart the API server, the controller manager, the scheduler and kubelet"
        return {
            **{m.node_name: [self._renews(m), restart] for m in self.masters},
            **{m.node_name: [self._renews(m), "restart kubelet"] for m in self.workers},
            HERE.capitalize(): list(self._local_intentions()),
        }

    def carry_out(self, fleet: Fleet, progress: Progress, bundle_file: Path | None = None) -> None:
        """Renews every machine that answered, and then reports those that did not."""

        def run(machine: Machine, summary: str, commands: str) -> None:
            change = Run(summary, renewal_script(machine, commands), _FIX, _TIMEOUT)
            change.apply(fleet[machine.login], progress)

        signer = fleet[self.masters[0].login]

        def renew_worker(worker: Machine) -> None:
            with progress.step(f"Renew {worker.node_name}"):
                issue = assignments(worker=worker.node_name) + 'issue_for_kubelet "$worker"'
                issued = signer.run(
                    renewal_script(self.masters[0], issue), doing="signing a kubelet's certificate"
                )
                commands = assignments(pem=issued.stdout) + "renew_worker"
                run(worker, "renew its certificates", commands)

        for master in self.masters:
            with progress.step(f"Renew {master.node_name} and restart its control plane"):
                run(master, "renew its certificates", "renew_master")
        self._renew_kubeconfigs(fleet)
        for_each(self.workers, renew_worker)
        with progress.step("Wait until Kubernetes is ready"):
            for_each(self.masters, lambda m: run(m, "start its control plane", "await_master"))
            if self.config.kubernetes.pod_network != "none":
                AwaitNodes(list(self.reading.timers)).apply(signer, progress)
        if self._gateway_needs_another():
            self._renew_platform(progress, bundle_file)
        if self.reading.unreachable:
            raise PaiError(*self.reading.unreachable)

    def _held(self, machine: str, *kinds: Kind) -> list[Held]:
        return [h for h in self.reading.certificates if h.machine == machine and h.kind in kinds]

    def _renews(self, machine: Machine) -> str:
        held = self._held(machine.node_name, "control-plane", "kubelet")
        return f"renew {', '.join(each.name for each in held)}"

    def _local_intentions(self) -> Iterator[str]:
        files = [str(self.config.kubeconfig), *(h.name for h in self._held(HERE, "kubeconfig"))]
        yield f"put the admin's new certificate into {' and '.join(dict.fromkeys(files))}"
        if self._generated_one_is_ending():
            yield "generate another certificate for the platform, which its users must trust anew"
        if self._gateway_needs_another():
            yield "refresh the running services, so that they serve the platform's new certificate"

    def _renew_kubeconfigs(self, fleet: Fleet) -> None:
        fetch_kubeconfig(fleet[self.masters[0].login], self.config, self.masters[0])
        if str(local_kubectl.kubeconfig_path()) in (h.name for h in self._held(HERE, "kubeconfig")):
            local_kubectl.remember_cluster(self.config)

    def _generated_one_is_ending(self) -> bool:
        tls, now = self.config.services.tls, datetime.now(UTC)
        is_ending = any(state_of(held, now) != "valid" for held in self._platform_certificates())
        return is_ending and tls is not None and not tls.certificate_file

    def _gateway_needs_another(self) -> bool:
        ends = {held.ends_at for held in self._platform_certificates()}
        return len(ends) > 1 or self._generated_one_is_ending()

    def _platform_certificates(self) -> list[Held]:
        return [held for held in self.reading.certificates if held.kind == "platform"]

    def _renew_platform(self, progress: Progress, bundle_file: Path | None) -> None:
        resolve_certificate(self.config, progress)
        with open_cluster(self.config) as cluster:
            start_services(
                cluster,
                load_catalog(self.config.folder),
                Selection(),
                progress,
                bundle_file=bundle_file,
                only_running=True,
                before_each=partial(provide_job_image, cluster, progress, not bundle_file),
            )
