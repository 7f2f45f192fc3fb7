"""Read and decide: what is left to do of an upgrade, whether or not it has begun."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.bundle import BundleRequest, build_bundle
from pai_management.bundle.bundle_file import read_contents
from pai_management.bundle.kubernetes_versions import numbers
from pai_management.cluster.bootup import CLUSTER_STEPS, MACHINE_STEPS
from pai_management.cluster.changes import Change
from pai_management.cluster.preflight import raise_or_warn, run_preflight
from pai_management.cluster.preflight.releases import unfinished_upgrade
from pai_management.cluster.steps.enrol import enrol
from pai_management.cluster.steps.images import import_images
from pai_management.cluster.survey import Survey, count_machines, take_survey
from pai_management.cluster.target import Host, Target, has_joined
from pai_management.config import Configuration
from pai_management.machine_paths import BIN
from pai_management.machines.draining import DEFAULT_WAIT_SECONDS
from pai_management.progress import Progress
from pai_management.remote import Connection, Fleet, for_each
from pai_management.upgrade import steps
from pai_management.upgrade.versions import check_skew, installed_versions, resolve_version

# On all machines at once, while their jobs run: kube-proxy is replaced everywhere in one go.
STAGING_STEPS = (steps.install_kubeadm, import_images)
# On a drained machine. `enrol` comes after them, so its membership says when all is done.
DRAINED_STEPS = (*(step for step in MACHINE_STEPS if step is not enrol), steps.unpin_old_images)


@dataclass(frozen=True)
class Options:
    version: str
    bundle_file: Path | None = None
    backup: Path | None = None
    """A file or a folder. None for no backup."""
    wait_seconds: float = DEFAULT_WAIT_SECONDS
    at_once: int = 1
    skip_unreachable: bool = False


@dataclass(frozen=True)
class Plan:
    target: Target
    staging: Mapping[Host, Sequence[Change]]
    control_planes: Mapping[Host, Change]
    drained: Mapping[Host, Sequence[Change]]
    on_cluster: Sequence[Change]

    @property
    def version(self) -> str:
        return self.target.master.bundle.kubernetes_version

    @property
    def old_version(self) -> str:
        return installed_versions(self.target.survey)[0]

    @property
    def left_behind(self) -> list[str]:
        """The nodes of workers that do not answer."""
        nodes, names = self.target.survey.nodes or {}, (m.node_name for m in self.target.absent)
        return [name for name in names if numbers(nodes[name].version) != numbers(self.version)]

    @property
    def has_begun(self) -> bool:
        return unfinished_upgrade(self.target.survey) is not None

    @property
    def is_empty(self) -> bool:
        return not (self.drained or self.has_begun)


def examine(config: Configuration, fleet: Fleet, options: Options, progress: Progress) -> Target:
    """Reads the machines and gets the new bundle, or raises every reason not to go on."""
    file = options.bundle_file

    def settle(connection: Connection) -> None:
        with suppress(PaiError):  # The survey finds what is wrong, and says it better.
            steps.AWAIT_EARLIER_RUN.apply(connection, progress)

    with progress.step(f"Check {count_machines(len(config.machines))}"):
        for_each([fleet[master.login] for master in config.masters], settle)
        survey = take_survey(config, fleet)
        run_preflight(survey, progress, skip_unreachable=options.skip_unreachable)
        raise_or_warn(check_health(survey), progress)
        bundled = read_contents(file).lock.kubernetes if file else None
        version = resolve_version(survey, options.version, bundled)
        raise_or_warn(check_skew(survey, version), progress)
    bundles = {
        kind: build_bundle(BundleRequest.of(config, kind).ahead(version), progress, file=file)
        for kind in sorted({facts.architecture for facts in survey.facts.values()})
    }
    return Target(survey, bundles)


def check_health(survey: Survey) -> Iterator[Problem]:
    bootup = f"paictl cluster k8s-bootup -p {survey.config.folder}"
    for master in survey.config.masters:
        etcd = survey.etcd_member(master)
        if master in survey.unreachable or (etcd and not etcd.is_healthy):
            cause = "This master is down, and an upgrade stops each of the others in turn."
            fix = "Bring it back, or replace it with `paictl machine etcd-fix`."
            yield Problem(cause, fix, master.node_name)
    for machine, facts in survey.facts.items():
        member, name = facts.membership, machine.node_name
        if not (member and has_joined(facts) and member.is_master == machine.is_control_plane):
            cause = "It is not yet set up as the configuration says."
            yield Problem(cause, f"Take it off the list, or first run: {bootup}", name)
        elif survey.nodes is None:
            if machine.is_control_plane:
                yield Problem("Its API server does not answer.", "Run `paictl doctor`.", name)
        elif name not in survey.nodes:
            yield Problem("Kubernetes has no node of this name.", f"First run: {bootup}", name)
        elif not (survey.nodes[name].is_ready or unfinished_upgrade(survey)):
            cause = f"The node is not Ready: {survey.nodes[name].message}"
            yield Problem(cause, "Mend it first. `paictl doctor` names the cause.", name)


def make_plan(target: Target) -> Plan:
    behind = [host for host in target.hosts if _is_behind(host)]
    masters = list(target.masters)
    waiting = [m for m in masters if m in behind and not steps.has_upgraded_control_plane(m)]
    return Plan(
        target,
        staging={host: [c for step in STAGING_STEPS for c in step(host)] for host in behind},
        control_planes={
            host: steps.run_kubeadm(host, is_first=waiting == masters and host is masters[0])
            for host in waiting
        },
        drained={host: list(_while_drained(host)) for host in behind},
        on_cluster=[change for step in CLUSTER_STEPS for change in step(target)],
    )


def _is_behind(host: Host) -> bool:
    member = host.facts.membership
    return member is not None and member.kubernetes_version != host.bundle.kubernetes_version


def _while_drained(host: Host) -> Iterator[Change]:
    if not host.machine.is_control_plane:
        yield steps.run_kubeadm(host)
    staged = _after_staging(host)
    for step in DRAINED_STEPS:
        yield from step(staged)


def _after_staging(host: Host) -> Host:
    held, bundle = host.facts.inventory, host.bundle
    kubeadm = {
        f.destination: f.blob.digest for f in bundle.files if f.destination == f"{BIN}/kubeadm"
    }
    images = {name: i.manifest.digest for i in bundle.images.values() for name in i.names}
    inventory = replace(held, files={**held.files, **kubeadm}, images={**held.images, **images})
    return replace(host, facts=replace(host.facts, inventory=inventory))
