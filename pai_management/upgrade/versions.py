"""Which version `--to` means, and whether the cluster may go there in one step."""

from collections.abc import Iterator

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.kubernetes_versions import (
    is_installable,
    known_versions,
    newest_patch,
    numbers,
    satisfies,
)
from pai_management.cluster.preflight.findings import Caution
from pai_management.cluster.preflight.releases import unfinished_upgrade, upgrade_command
from pai_management.cluster.survey import Survey

_KUBELET_MAY_LAG = 3  # Minor versions, by Kubernetes' skew policy.


def installed_versions(survey: Survey) -> list[str]:
    """Oldest first. A machine counts as upgraded only once all of it is."""
    members = (facts.membership for facts in survey.facts.values())
    return sorted({member.kubernetes_version for member in members if member}, key=numbers)


def resolve_version(survey: Survey, wanted: str, bundled: str | None = None) -> str:
    """For `1.34`: the patch under way, or else the bundle file's, or else the newest known."""
    source, newest = survey.config.kubernetes.bundle.source, installed_versions(survey)[-1]
    if begun := unfinished_upgrade(survey):
        if satisfies(begun, wanted):
            return begun
        cause = f"An upgrade to Kubernetes {begun} has begun, and cannot be turned round."
        raise PaiError(Problem(cause, f"Finish it first: {upgrade_command(survey, begun)}"))
    offered = bundled if bundled and satisfies(bundled, wanted) else newest_patch(wanted, source)
    version = max(offered, newest, key=numbers) if satisfies(newest, wanted) else offered
    if numbers(version) < numbers(newest):
        cause = f"The cluster runs Kubernetes {newest}, and there is no way back to {wanted}."
        raise PaiError(Problem(cause, "Restore a backup from then, with `paictl cluster restore`."))
    if not is_installable(version):
        cause = f"paictl cannot install Kubernetes {wanted} from the source `{source}`."
        fix = f"It knows {', '.join(known_versions(source))}. A newer paictl may know more."
        raise PaiError(Problem(cause, fix))
    return version


def check_skew(survey: Survey, version: str) -> Iterator[Problem]:
    minor = numbers(version)[1]
    masters = (facts.membership for m, facts in survey.facts.items() if m.is_control_plane)
    oldest = min((member.kubernetes_version for member in masters if member), key=numbers)
    if minor > (next_minor := numbers(oldest)[1] + 1):
        cause = f"Kubernetes moves one minor version at a time, and the cluster runs {oldest}."
        yield Problem(cause, f"First run: {upgrade_command(survey, f'1.{next_minor}')}")
        return

    listed = {machine.node_name for machine in survey.config.machines}
    for name, node in (survey.nodes or {}).items():
        if not (kubelet := numbers(node.version)):
            continue
        if kubelet[1] > minor or kubelet[1] < minor - _KUBELET_MAY_LAG:
            cause = f"Its kubelet is {node.version}, which cannot work with Kubernetes {version}."
            fix = f"Give it one from 1.{minor - _KUBELET_MAY_LAG} to 1.{minor}, or remove it."
            yield Problem(cause, fix, name)
        elif name not in listed and kubelet < numbers(version):
            cause = f"The configuration does not list this node, so it stays at {node.version}."
            yield Caution(cause, "List it, or take it out with `paictl cluster apply`.", name)
