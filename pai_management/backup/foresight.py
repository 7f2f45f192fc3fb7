"""Which machines a restore must empty, and whether the cluster could then be built. All pure."""

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import replace

from pai_formats.problems import Problem
from pai_management.backup.opening import OpenedBackup
from pai_management.cluster.facts import CLUSTER_CA, Facts, has_joined
from pai_management.cluster.nodes import Node
from pai_management.cluster.preflight.findings import Caution
from pai_management.cluster.survey import Survey
from pai_management.config import Configuration, Machine

ITS_OWN_CONFIGURATION = "Name a new folder with -p, which then gets the archive's configuration."


def check_configuration(backup: OpenedBackup, config: Configuration) -> Iterator[Problem]:
    """The folder may differ from the archive's in whatever k8s-bootup can change."""
    was, kubernetes, where = backup.membership, config.kubernetes, str(config.folder)
    if not was.belongs_to(config):
        cause = f"The backup's master was {', '.join(was.masters)}, which is no master here."
        fix = (
            "Give the new master that address. Or set a new cluster up with k8s-bootup, and "
            "restore into it with --only-data."
        )
        yield Problem(cause, fix, where)
        return
    here = next((machine for machine in config.machines if machine.address == was.address), None)
    settings = {
        "cluster-id": (backup.archive.header.cluster_id, config.services.cluster_id),
        "master's nodename": (was.node_name, here.node_name if here else was.node_name),
        "service-cluster-ip-range": (was.service_range, str(kubernetes.service_range)),
        "pod-ip-range": (was.pod_range, str(kubernetes.pod_range)),
        "pod-network": (was.pod_network, kubernetes.pod_network),
    }
    for key, (then, now) in settings.items():
        if then != now:
            cause = f"The backup's {key} is {then}, and this folder's is {now}."
            yield Problem(cause, ITS_OWN_CONFIGURATION, where)
    if named := kubernetes.bundle.kubernetes_version:
        yield from check_version(backup, config, named)


def check_version(backup: OpenedBackup, config: Configuration, wanted: str) -> Iterator[Problem]:
    """`wanted` may lack its patch."""
    had = backup.membership.kubernetes_version
    if not f"{had}.".startswith(f"{wanted}."):
        cause = f"The backup is of Kubernetes {had}, and this folder or bundle has {wanted}."
        fix = f"{ITS_OWN_CONFIGURATION} Or set `kubernetes-version: {had}`."
        yield Problem(cause, fix, str(config.folder))


def check_absences(survey: Survey, may_skip: bool) -> Iterator[Problem]:
    for machine, problems in survey.unreachable.items():
        if machine.is_control_plane or machine.is_platform_master:
            # Two of them that came back would be a second cluster, with the same keys.
            hint = "If it is lost for good, and another master is left, take it off the list."
            yield from (replace(each, fix=f"{each.fix} {hint}") for each in problems)
        elif may_skip:
            fix = "When it is back, restart it, and run `paictl cluster k8s-bootup`."
            yield Caution(f"It is left out. {problems[0].cause}", fix, machine.node_name)
        else:
            hint = "The restore goes on without it if you add --skip-unreachable."
            yield from (replace(each, fix=f"{each.fix} {hint}") for each in problems)


def survivors(backup: OpenedBackup, survey: Survey) -> list[Machine]:
    """The workers that the archive's control plane can take over as they are."""
    return [
        machine
        for machine, facts in survey.facts.items()
        if not machine.is_control_plane
        and facts.membership
        and not facts.membership.is_master
        and has_joined(facts)
        and facts.file_digests.get(CLUSTER_CA) == _authority(backup)
        and facts.membership.kubernetes_version == backup.membership.kubernetes_version
        and _may_keep_subnet(backup, machine, facts.membership.pod_subnet)
    ]


def once_emptied(backup: OpenedBackup, survey: Survey, staying: Collection[Machine]) -> Survey:
    """For preflight, which must not hold the cluster that is about to go against the machines."""

    def emptied(facts: Facts) -> Facts:
        if not facts.membership:
            return facts
        paths = frozenset(p for p in facts.paths if not p.startswith("/etc/kubernetes/"))
        return replace(facts, paths=paths, applied={})

    facts = {m: seen if m in staying else emptied(seen) for m, seen in survey.facts.items()}
    return with_restored_nodes(backup, replace(survey, facts=facts))


def with_restored_nodes(backup: OpenedBackup, survey: Survey) -> Survey:
    """As if the masters could already tell what the archive knows: the authority and subnets."""
    nodes = {
        machine.node_name: Node(machine.node_name, False, "", "", str(subnet), frozenset(), {})
        for machine in survey.config.machines
        if (subnet := backup.subnets.get(machine.address))
    }
    authority = {CLUSTER_CA: _authority(backup)}
    masters = {
        machine: replace(facts, nodes=nodes, file_digests={**facts.file_digests, **authority})
        for machine, facts in survey.facts.items()
        if machine.is_control_plane
    }
    return replace(survey, facts={**survey.facts, **masters}, etcd_members=None)


def _may_keep_subnet(backup: OpenedBackup, machine: Machine, subnet: str) -> bool:
    """A machine that joined after the backup may have the subnet of one that has left since."""
    if own := backup.subnets.get(machine.address):
        return str(own) == subnet
    return subnet not in map(str, backup.subnets.values())


def _authority(backup: OpenedBackup) -> str:
    return hashlib.sha256(backup.keys["pki/ca.crt"].content).hexdigest()
