"""Can etcd get from the members that it has to the masters that are asked for?"""

from collections.abc import Iterator

from pai_formats.problems import Problem
from pai_management.cluster.facts import MANIFESTS
from pai_management.cluster.managed_files import KUBELET_UNIT
from pai_management.cluster.preflight.findings import Caution
from pai_management.cluster.survey import Survey
from pai_management.remote.masters import QUORUM_FIX


def check_masters(survey: Survey) -> Iterator[Problem]:
    yield from check_quorum(survey)
    yield from _check_roles(survey)
    yield from _check_room_for_newcomers(survey)


def check_quorum(survey: Survey) -> Iterator[Problem]:
    if survey.etcd_members is not None or survey.nodes is not None:
        return
    left = [survey.facts[master] for master in survey.control_planes]
    count = max((len(facts.membership.masters) for facts in left if facts.membership), default=0)
    # A stopped kubelet explains the silence as well, and bootup starts it.
    is_trying = all(KUBELET_UNIT in facts.active_units for facts in left)
    if count > 1 and 2 * len(left) <= count and is_trying:
        cause = f"etcd has lost its quorum: it needs {count // 2 + 1} of {count} masters."
        names = " and ".join(master.node_name for master in survey.control_planes)
        yield Problem(f"{cause} Only {names} can be found with a control plane.", QUORUM_FIX)


def _check_roles(survey: Survey) -> Iterator[Problem]:
    for machine, facts in survey.facts.items():
        runs_etcd = facts.membership and f"{MANIFESTS}/etcd.yaml" in facts.paths
        if runs_etcd and not machine.is_control_plane:
            fix = (
                f"Give it `k8s-role: master` again. To make it a worker, run `paictl machine "
                f"remove {machine.node_name}` then, and add it anew."
            )
            yield Problem("It is a master, and is listed as a worker.", fix, machine.node_name)
    listed = {machine.address for machine in survey.config.machines}
    for member in survey.etcd_members or ():
        if member.address not in listed and member.name in (survey.nodes or {}):
            fix = "List it again, or take it out with `paictl cluster apply`."
            yield Caution("This master is not in the configuration.", fix, member.name)
    data = f"{survey.config.kubernetes.etcd_data_path}/member"
    for master in survey.config.masters:
        seen = survey.facts.get(master)
        if seen and seen.membership and not seen.membership.is_master and data in seen.paths:
            cause = f"{data} holds the data of another etcd."
            yield Problem(cause, "Move it away.", master.node_name)


def _check_room_for_newcomers(survey: Survey) -> Iterator[Problem]:
    if survey.etcd_members is None:
        return
    newcomers = {
        master.address
        for master in survey.config.masters
        if master in survey.facts
        and not (master in survey.control_planes and survey.etcd_member(master))
    }
    for member in survey.etcd_members if newcomers else ():
        is_staying = member.address not in newcomers and member.name in (survey.nodes or {})
        if is_staying and not (member.is_healthy or member.is_learner):
            cause = "Its member of etcd is dead, and etcd takes no new one until that is settled."
            fix = (
                "Bring it back, replace it with `paictl machine etcd-fix`, "
                "or take it out with `paictl machine remove`."
            )
            yield Problem(cause, fix, member.name)
