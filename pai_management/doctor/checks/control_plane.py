"""etcd, the API server, the controller manager and the scheduler, on each master."""

from collections.abc import Iterator
from dataclasses import replace

import yaml

from pai_management.cluster import kubeadm
from pai_management.cluster.etcd import ETCDCTL
from pai_management.cluster.facts import Facts
from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT, assignments
from pai_management.config import Machine
from pai_management.doctor.checks.drift import FIX, target_of
from pai_management.doctor.findings import API, Finding, Part, Remedy, all_of
from pai_management.doctor.reading.observations import Observations
from pai_management.doctor.reading.vitals import COMPONENTS, Vitals
from pai_management.machine_paths import API_PORT, CONTAINERD_SOCKET

_PORTS = {"kube-apiserver": API_PORT, "kube-controller-manager": 10257, "kube-scheduler": 10259}


def check_control_plane(seen: Observations) -> Iterator[Finding]:
    masters = [master.node_name for master in seen.config.masters]
    # With several masters, the others stand in.
    outage = API if len(masters) == 1 or seen.survey.nodes is None else frozenset()
    members = [member for member in seen.members() if member[0] in seen.survey.control_planes]
    for component in COMPONENTS:
        for machine, facts, vitals in members:
            if finding := _judge(seen, machine, facts, vitals, component):
                name = machine.node_name
                own = Part.ETCD.of(name) if component in ("etcd", "kube-apiserver") else frozenset()
                yield replace(finding, breaks=outage | own)
        if component == "etcd":
            yield from _check_store(masters, {m: v for m, _, v in members})
    if seen.survey.nodes is None:
        cause = "The API server does not answer the admin's kubectl on any master."
        fix = "See what `sudo kubectl get nodes` says there."
        needs = API | all_of(*masters)
        yield Finding(
            "api-silent", seen.survey.master.node_name, cause, fix, breaks=API, needs=needs
        )


def check_members(seen: Observations) -> Iterator[Finding]:
    survey = seen.survey
    if survey.etcd_members is None:
        return
    for master in survey.control_planes:
        name, member = master.node_name, survey.etcd_member(master)
        if not member or member.is_learner:
            cause = "It has no vote in etcd, so the cluster can lose fewer masters than it seems."
            fix = f"Run {_last_resort(seen, master)}."
            yield Finding("etcd-member-missing", name, cause, fix, needs=Part.SYSTEM.of(name))
    addresses = {master.address for master in seen.config.masters}
    for member in (each for each in survey.etcd_members if each.address not in addresses):
        cause = "etcd counts it as a member, but it is none of the configuration's masters."
        fix = "Run `paictl machine etcd-fix -p DIR`."
        yield Finding("etcd-member-unlisted", member.name, cause, fix)


def _judge(
    seen: Observations, machine: Machine, facts: Facts, vitals: Vitals, component: str
) -> Finding | None:
    name, manifest = machine.node_name, f"/etc/kubernetes/manifests/{component}.yaml"
    if manifest not in facts.paths:
        cause = f"{manifest} is gone, so {component} does not run."
        remedy = _rewrite_manifest(seen, machine, component)
        fix = FIX if remedy else f"Put it back. Otherwise: {_last_resort(seen, machine)}."
        return Finding("manifest-missing", name, cause, fix, remedy=remedy)
    is_listening = any(listener.port == _PORTS.get(component) for listener in facts.listeners)
    sign = {"etcd": "etcd-runs", "kube-apiserver": "api-is-ready"}.get(component)
    if sign in vitals.signs if sign else is_listening:
        return None
    fix = f"Mend what these last lines of its log name. Its settings are in {manifest}."
    if component == "etcd":
        fix += f" If its data is damaged: {_last_resort(seen, machine)}."
    return Finding(
        "etcd-down" if component == "etcd" else "control-plane-down",
        name,
        f"{component} {'is not ready' if is_listening else 'does not run'}.",
        fix,
        vitals.logs.get(component, ""),
        needs=all_of(name) - Part.DATA.of(name) - Part.NETWORK.of(name),
    )


def _check_store(masters: list[str], vitals: dict[Machine, Vitals]) -> Iterator[Finding]:
    running = {machine: each for machine, each in vitals.items() if "etcd-runs" in each.signs}
    for machine, each in running.items():
        name = machine.node_name
        if "etcd-has-quorum" not in each.signs:
            yield Finding(
                "etcd-without-quorum",
                name,
                "Its etcd does not reach most of the members, so its API server cannot work.",
                "Bring the other masters back. If most are lost: `paictl cluster restore FILE`.",
                each.logs.get("etcd", ""),
                breaks=Part.ETCD.of(name) | API,
                needs=Part.ETCD.of(*masters) | Part.NETWORK.of(*masters),
            )
    voting = {m: each.signs for m, each in running.items() if "etcd-has-quorum" in each.signs}
    # The alarm is the whole cluster's, so one member's slow answer is not mistaken for it.
    if voting and not any("etcd-has-room" in signs for signs in voting.values()):
        yield _full_store(next(iter(voting)), masters)


def _full_store(machine: Machine, masters: list[str]) -> Finding:
    script = f"""
        revision=$({ETCDCTL} endpoint status -w fields | awk '/^"Revision"/ {{ print $3 }}')
        {ETCDCTL} compact --physical "$revision" || true  # It may be compacted that far already.
        {ETCDCTL} defrag --cluster --command-timeout=100s
        {ETCDCTL} alarm disarm
    """
    return Finding(
        "etcd-full",
        machine.node_name,
        "etcd has reached its quota, and refuses every change.",
        f"{FIX} It drops the objects' old versions, and lifts the alarm.",
        remedy=Remedy.running(machine, "compact etcd", script),
        breaks=API | Part.ETCD.of(*masters),
    )


def _rewrite_manifest(seen: Observations, machine: Machine, component: str) -> Remedy | None:
    """Never etcd's: if its data were gone too, it would come up as a new and empty cluster."""
    if component == "etcd" or not (target := target_of(seen)):
        return None
    own = {
        "apiVersion": kubeadm.API_VERSION,
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": machine.address, "bindPort": API_PORT},
        "nodeRegistration": {"name": machine.node_name, "criSocket": f"unix://{CONTAINERD_SOCKET}"},
    }
    script = (
        KUBERNETES_ENVIRONMENT
        + assignments(settings=yaml.safe_dump_all([own, kubeadm.cluster_configuration(target)]))
        + 'printf %s "$settings" | kubeadm init phase control-plane '
        + f"{component.removeprefix('kube-')} --config /dev/stdin"
    )
    return Remedy.running(machine, f"write {component}'s manifest", script)


def _last_resort(seen: Observations, machine: Machine) -> str:
    if len(seen.config.masters) > 1:
        return f"`paictl machine etcd-fix {machine.node_name} -p DIR`"
    return "`paictl cluster restore FILE -p DIR`"
