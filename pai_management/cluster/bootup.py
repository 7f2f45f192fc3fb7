"""k8s-bootup: read every machine, decide what each lacks, and act."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pai_formats.problems import PaiError
from pai_management.bundle import obtain_bundle, relay_among
from pai_management.cluster.changes import Change, relayed
from pai_management.cluster.etcd import Member
from pai_management.cluster.joining import Invitation, join, withdraw_leftover_token
from pai_management.cluster.lock import cluster_lock
from pai_management.cluster.preflight import raise_or_warn, run_preflight
from pai_management.cluster.preflight.releases import (
    check_kubernetes_version,
    check_unfinished_upgrade,
)
from pai_management.cluster.promotion import promote, remove_stale_members, stale_members
from pai_management.cluster.steps.balancer import follow_api_name, run_balancer
from pai_management.cluster.steps.containerd import run_containerd
from pai_management.cluster.steps.control_plane import start_control_plane
from pai_management.cluster.steps.dns import install_dns
from pai_management.cluster.steps.enrol import enrol
from pai_management.cluster.steps.flannel import install_flannel
from pai_management.cluster.steps.images import import_images
from pai_management.cluster.steps.iptables import install_iptables
from pai_management.cluster.steps.kernel import tune_kernel
from pai_management.cluster.steps.kubectl import offer_kubectl
from pai_management.cluster.steps.kubelet import run_kubelet
from pai_management.cluster.steps.labels import label_nodes
from pai_management.cluster.steps.network import connect_pods
from pai_management.cluster.steps.programs import install_programs
from pai_management.cluster.steps.proof import prove_network
from pai_management.cluster.steps.readiness import await_nodes
from pai_management.cluster.steps.release import record_release
from pai_management.cluster.steps.renewal import schedule_renewal
from pai_management.cluster.steps.swap import turn_swap_off
from pai_management.cluster.survey import Survey, count_machines, take_survey
from pai_management.cluster.target import Host, Target, has_joined
from pai_management.config.model import Configuration
from pai_management.progress import Progress
from pai_management.remote import Fleet, connect_all, for_each
from pai_management.remote.kubeconfig import fetch_kubeconfig

# On all machines at once. Each then joins, as soon as one master is through.
MACHINE_STEPS = (
    enrol,
    record_release,
    install_iptables,
    turn_swap_off,
    tune_kernel,
    install_programs,
    run_containerd,
    import_images,
    run_balancer,
    connect_pods,
    run_kubelet,
    follow_api_name,
    start_control_plane,
    withdraw_leftover_token,
    offer_kubectl,
    schedule_renewal,
)
# Through that master, once all have joined and the further masters have their control planes.
CLUSTER_STEPS = (label_nodes, install_flannel, await_nodes, install_dns, prove_network)


@dataclass(frozen=True)
class Plan:
    target: Target
    on_machines: Mapping[Host, Sequence[Change]]
    joining: frozenset[Host]
    on_cluster: Sequence[Change]
    promoted: Sequence[Host] = ()
    stale_members: Sequence[Member] = ()

    @property
    def is_empty(self) -> bool:
        return not (any(map(self.changes_on, self.on_machines)) or self.on_cluster)

    def changes_on(self, host: Host) -> list[str]:
        """Each reads on after "would"."""
        return [change.summary for change in self.on_machines[host]] + self.admissions_of(host)

    def admissions_of(self, host: Host) -> list[str]:
        """What follows the host's changes in `on_machines`."""
        stale = self.stale_members if host is self.target.master else ()
        return [
            *(f"take the stale member {member.name} out of etcd" for member in stale),
            *["join the cluster"] * (host in self.joining),
            *["start a control plane, with a new member of etcd"] * (host in self.promoted),
        ]


def boot_up(
    config: Configuration,
    progress: Progress,
    bundle_file: Path | None = None,
    *,
    skip_unreachable: bool = False,
) -> Plan:
    """Returns what was done."""
    with (
        connect_all(machine.login for machine in config.machines) as fleet,
        lock_or_explain(config, fleet, "k8s-bootup", progress),
    ):
        target = examine(config, fleet, progress, bundle_file, skip_unreachable=skip_unreachable)
        plan = make_plan(target)
        carry_out(plan, fleet, progress)
    return plan


@contextmanager
def lock_or_explain(
    config: Configuration, fleet: Fleet, command: str, progress: Progress
) -> Iterator[None]:
    """If it is the master's login that fails, the other machines' faults are wanted too."""
    with ExitStack() as held:
        try:
            held.enter_context(cluster_lock(config, fleet, command))
        except PaiError:
            survey = take_survey(config, fleet)
            if survey.master in survey.unreachable:
                run_preflight(survey, progress)
            raise
        yield


def examine(
    config: Configuration,
    fleet: Fleet,
    progress: Progress,
    bundle_file: Path | None = None,
    *,
    skip_unreachable: bool = False,
) -> Target:
    """Reads the machines and gets the bundle, or raises every reason not to go on."""
    with progress.step(f"Check {count_machines(len(config.machines))}"):
        survey = take_survey(config, fleet)
        check(survey, progress, skip_unreachable=skip_unreachable)
    return aim(survey, progress, bundle_file)


def check(survey: Survey, progress: Progress, *, skip_unreachable: bool) -> None:
    raise_or_warn(check_unfinished_upgrade(survey), progress)
    run_preflight(survey, progress, skip_unreachable=skip_unreachable)


def aim(survey: Survey, progress: Progress, bundle_file: Path | None) -> Target:
    config = survey.config
    # Before the bundle is fetched, which would also move the lock file to that version.
    if named := config.kubernetes.bundle.kubernetes_version:
        raise_or_warn(check_kubernetes_version(survey, named), progress)
    architectures = sorted({facts.architecture for facts in survey.facts.values()})
    bundles = {a: obtain_bundle(config, a, progress, file=bundle_file) for a in architectures}
    target = Target(survey, bundles)
    version = target.master.bundle.kubernetes_version
    raise_or_warn(check_kubernetes_version(survey, version), progress)
    return target


def make_plan(target: Target) -> Plan:
    return Plan(
        target,
        on_machines={
            host: [change for step in MACHINE_STEPS for change in step(host)]
            for host in target.hosts
        },
        joining=frozenset(host for host in target.hosts[1:] if not has_joined(host.facts)),
        on_cluster=[change for step in CLUSTER_STEPS for change in step(target)],
        promoted=[host for host in target.masters if host.awaits_promotion],
        stale_members=stale_members(target, target.survey.etcd_members or ()),
    )


def carry_out(plan: Plan, fleet: Fleet, progress: Progress) -> None:
    master = fleet[plan.target.master.machine.login]
    invitation = Invitation(master)
    relay = relay_among((host.machine for host in plan.target.hosts), fleet, progress)

    def prepare(host: Host, title: str) -> None:
        if changes := plan.on_machines[host]:
            with progress.step(title):
                for change in changes:
                    relayed(change, relay).apply(fleet[host.machine.login], progress)

    def advance_master(host: Host) -> None:
        try:
            prepare(host, f"Prepare {host.name} and its control plane")
            if plan.joining or plan.promoted:
                invitation.issue()
        finally:
            invitation.cancel_if_not_issued()

    def advance_follower(host: Host) -> None:
        prepare(host, f"Prepare {host.name}")
        if host in plan.joining and (discovery := invitation.wait()):
            with progress.step(f"Join {host.name}"):
                join(host, discovery, fleet, progress)

    def advance(host: Host) -> None:
        (advance_master if host is plan.target.master else advance_follower)(host)

    def complete_etcd() -> None:
        if plan.promoted or plan.stale_members:
            remove_stale_members(plan.target, fleet, progress)
        for host in plan.promoted:
            with progress.step(f"Make {host.name} a master"):
                promote(host, invitation.wait() or "", fleet, progress)

    try:
        with closing(relay):
            for_each(plan.target.hosts, advance)
        complete_etcd()
    except PaiError:
        invitation.withdraw()
        raise
    invitation.withdraw()

    for change in plan.on_cluster:
        with progress.step(change.summary[0].upper() + change.summary[1:]):
            change.apply(master, progress)
    fetch_kubeconfig(master, plan.target.config, plan.target.master.machine)
