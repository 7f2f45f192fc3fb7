"""Do the versions of paictl and of Kubernetes agree with those that the machines have?"""

import shlex
from collections import defaultdict
from collections.abc import Iterator

from pai_formats.problems import Problem
from pai_management.bundle.kubernetes_versions import numbers
from pai_management.cluster.steps.release import RELEASE_NOTE
from pai_management.cluster.survey import Survey
from pai_management.release import check_release

UPGRADE_NOTE = "upgrade"
"""Among a master's records while an upgrade is under way. It holds the new version."""


def check_releases(survey: Survey) -> Iterator[Problem]:
    for recorded in {facts.applied.get(RELEASE_NOTE) for facts in survey.facts.values()}:
        yield from check_release(recorded)


def unfinished_upgrade(survey: Survey) -> str | None:
    notes = (facts.applied.get(UPGRADE_NOTE) for facts in survey.facts.values())
    return next(filter(None, notes), None)


def check_unfinished_upgrade(survey: Survey) -> Iterator[Problem]:
    if version := unfinished_upgrade(survey):
        cause = f"An upgrade to Kubernetes {version} has begun and not ended."
        yield Problem(cause, f"Finish it first: {upgrade_command(survey, version)}")


def check_kubernetes_version(survey: Survey, wanted: str) -> Iterator[Problem]:
    """Only `cluster upgrade` moves a machine to another version. `wanted` may lack its patch."""
    names = defaultdict(list)
    for machine, facts in survey.facts.items():
        if (member := facts.membership) and not f"{member.kubernetes_version}.".startswith(
            f"{wanted}."
        ):
            names[member.kubernetes_version].append(machine.node_name)
    for has, machines in names.items():
        if numbers(has) < numbers(wanted):
            fix = f"Name {has} as kubernetes-version, or run: {upgrade_command(survey, wanted)}"
        else:
            fix = f"Bring the folder up to date with: {upgrade_command(survey, has)}"
        cause = f"It runs Kubernetes {has}, and the configuration folder asks for {wanted}."
        yield Problem(cause, fix, ", ".join(machines[:5]) + ", …" * (len(machines) > 5))


def upgrade_command(survey: Survey, version: str) -> str:
    return f"paictl cluster upgrade --to {version} -p {shlex.quote(str(survey.config.folder))}"
