"""`machine etcd-fix`: a dead member of etcd makes way for a new one, here or on another machine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.cluster import bootup, etcd
from pai_management.cluster.lock import cluster_lock
from pai_management.cluster.survey import Survey, count_machines, take_survey
from pai_management.config import Configuration, Machine
from pai_management.config.editing import Edit
from pai_management.config.machine_editing import plan_succession
from pai_management.machines.adding import admit
from pai_management.machines.naming import in_words
from pai_management.progress import Progress
from pai_management.remote import connect_all
from pai_management.remote.kubeconfig import require_kubernetes
from pai_management.remote.masters import answering_master
from pai_management.services import Cluster, open_cluster
from pai_management.services.api import NODE


@dataclass(frozen=True)
class Succession:
    """Who is to be a master, and in whose place."""

    heir: Machine
    """With the roles that it is to have."""
    dead: Machine | None = None
    """None if the heir is that machine itself, or it is off the list already."""


@dataclass(frozen=True)
class Repair:
    cluster: Cluster
    """With the list of machines as it will be."""
    succession: Succession
    edit: Edit
    members: Sequence[etcd.Member]
    """The dead ones."""
    nodes: Sequence[str]
    """Of the machines that are given up."""
    plan: bootup.Plan

    @property
    def is_empty(self) -> bool:
        return self.plan.is_empty and not (self.edit.texts or self.members or self.nodes)

    def carry_out(self, progress: Progress, bundle_file: Path | None) -> None:
        """The list comes first: from it, a second run can tell all that is left to do."""
        api, fleet, heir = self.cluster.api, self.cluster.fleet, self.succession.heir
        self.edit.write(has_secret=bool(heir.login.password))
        for name in self.nodes:
            if node := api.get(NODE, name):
                api.delete(node)
        for member in self.members:
            with progress.step(f"Take the dead member {member.name} out of etcd"):
                etcd.remove(fleet[self.plan.target.master.machine.login], member)
        if self.may_lack_platform:
            # Started with an empty database, the scheduler would end every running job.
            bootup.carry_out(self.plan, fleet, progress)
        else:
            admit(self.cluster, self.plan, [heir], progress, bundle_file)

    @property
    def may_lack_platform(self) -> bool:
        platform = self.cluster.config.platform_master
        return (
            platform.address == self.succession.heir.address or platform in self.plan.target.absent
        )


def decide_succession(
    config: Configuration, named: Machine | None, replaced: Machine | None, progress: Progress
) -> Succession | None:
    """None if no machine is named, and no member is dead."""
    with connect_all(m.login for m in config.masters) as fleet, progress.step("Ask etcd"):
        master = fleet[answering_master(config, fleet).login]
        require_kubernetes(master, config)
        succession = choose(config, etcd.members(master), named, replaced)
        if succession and (dead := succession.dead) and dead.address != succession.heir.address:
            is_up = False
            with suppress(PaiError):
                is_up = not fleet[dead.login].run("true").exit_code
            if is_up:
                fix = (
                    f"Mend it with `paictl machine etcd-fix {dead.node_name}`, or switch it off "
                    "and run this again."
                )
                raise PaiError(Problem("The machine itself still answers.", fix, dead.node_name))
    return succession


def choose(
    config: Configuration,
    members: Sequence[etcd.Member],
    named: Machine | None,
    replaced: Machine | None = None,
) -> Succession | None:
    healthy = {member.address for member in members if member.is_healthy}
    dead = [master for master in config.masters if master.address not in healthy]
    is_vacant = any(_is_forsaken(member, config) for member in members)
    if named in config.masters or (named is None and len(dead) == 1):
        return Succession(named or dead[0])
    if named is None:
        if dead:
            raise PaiError(Problem(f"{in_words(dead)} are dead.", "Name the one to mend first."))
        return Succession(config.master) if is_vacant else None

    if replaced and replaced not in dead:
        fix = "`paictl cluster status` shows which is. `paictl machine remove` retires a live one."
        raise PaiError(Problem("It is not a dead master.", fix, replaced.node_name))
    dead = [m for m in dead if m == replaced or m.address == named.address] or dead
    if len(dead) > 1:
        cause = f"{in_words(dead)} are dead."
        raise PaiError(Problem(cause, "Say with --replace whose place is to be taken."))
    if not (dead or is_vacant):
        fix = "For one more master, run `paictl machine add --master`."
        raise PaiError(Problem(f"No master is dead, so {named.node_name} can replace none.", fix))
    heir = replace(
        named,
        is_control_plane=True,
        is_platform_master=any(machine.is_platform_master for machine in (named, *dead)),
        takes_jobs=named.takes_jobs
        if named in config.machines
        else any(m.takes_jobs for m in dead),
    )
    return Succession(heir, dead[0] if dead else None)


@contextmanager
def plan_repair(
    config: Configuration, succession: Succession, progress: Progress, bundle_file: Path | None
) -> Iterator[Repair]:
    """Changes nothing, and holds the cluster's lock for the block."""
    heir, dead = succession.heir, [succession.dead] if succession.dead else []
    edit = Edit({}, config) if heir in config.masters else plan_succession(config, dead, heir)
    outcome = edit.outcome
    with open_cluster(outcome) as cluster, cluster_lock(outcome, cluster.fleet, "etcd-fix"):
        with progress.step(f"Check {count_machines(len(outcome.machines))}"):
            survey = take_survey(outcome, cluster.fleet)
            _require_answer(survey, heir)
            members = [
                member
                for member in survey.etcd_members or ()
                if _is_forsaken(member, outcome)
                or (member.address == heir.address and not member.is_healthy)
            ]
            if members:
                rest = tuple(each for each in survey.etcd_members or () if each not in members)
                survey = replace(survey, etcd_members=rest)
            bootup.check(survey, progress, skip_unreachable=True)
        plan = bootup.make_plan(bootup.aim(survey, progress, bundle_file))
        names = {*(member.name for member in members), *(machine.node_name for machine in dead)}
        names -= {machine.node_name for machine in outcome.machines}
        nodes = sorted(names.intersection(survey.nodes or ()))
        yield Repair(cluster, succession, edit, members, nodes, plan)


def _is_forsaken(member: etcd.Member, config: Configuration) -> bool:
    return not member.is_healthy and all(m.address != member.address for m in config.masters)


def _require_answer(survey: Survey, heir: Machine) -> None:
    hint = "If it is lost, name a machine to take its place: `paictl machine etcd-fix HOST`."
    for machine, problems in survey.unreachable.items():
        if machine.address == heir.address:
            raise PaiError(*(replace(each, fix=f"{each.fix} {hint}") for each in problems))
