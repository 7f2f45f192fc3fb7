"""Do the machines agree with one another?"""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from pai_formats.problems import Problem
from pai_management.cluster.facts import Facts
from pai_management.cluster.preflight.findings import Caution
from pai_management.cluster.steps.dns import upstream_servers
from pai_management.cluster.survey import Survey

_LARGEST_SKEW_SECONDS = 60
_IDENTITIES: tuple[tuple[str, Callable[[Facts], str], type[Problem], str], ...] = (
    (
        "host name",
        lambda facts: facts.hostname,
        Problem,
        "Rename all but one with `sudo hostnamectl set-hostname NAME`.",
    ),
    (
        "machine id",
        lambda facts: facts.machine_id,
        Problem,
        "If they are clones, run `sudo rm /etc/machine-id && sudo systemd-machine-id-setup` on "
        "all but one, and restart them. If they are one machine, list it once.",
    ),
    (
        "product UUID",
        lambda facts: facts.product_uuid,
        Caution,  # Many cheap boards all carry the same one, and work.
        "If they are cloned virtual machines, give each its own UUID and MAC address.",
    ),
)


def check_absences(survey: Survey, may_skip: bool) -> Iterator[Problem]:
    """Only a machine that is a node already can be left out."""
    for machine, problems in survey.unreachable.items():
        if machine.node_name not in (survey.nodes or {}):
            yield from problems
        elif may_skip:
            cause = f"It is left out. {problems[0].cause}"
            fix = "Run `paictl cluster k8s-bootup` when it is back."
            yield Caution(cause, fix, machine.node_name)
        else:
            hint = "k8s-bootup goes on without it if you add --skip-unreachable."
            yield from (replace(problem, fix=f"{problem.fix} {hint}") for problem in problems)


def check_identities(survey: Survey) -> Iterator[Problem]:
    for what, read, kind, fix in _IDENTITIES:
        holders = defaultdict(list)
        for machine, facts in survey.facts.items():
            holders[read(facts)].append(machine.address)
        for value, addresses in holders.items():
            if value and len(addresses) > 1:
                yield kind(f"They share the {what} {value}.", fix, ", ".join(addresses))


def check_clocks(survey: Survey) -> Iterator[Problem]:
    if not survey.facts:
        return
    offsets = {machine: facts.clock_offset for machine, facts in survey.facts.items()}
    # The dev-box only breaks a tie: its own clock may be the wrong one.
    votes = list(offsets.values())
    usual = statistics.median(votes if len(votes) % 2 else [*votes, 0.0])
    fix = "Set its clock, and keep it right with `sudo timedatectl set-ntp true`."
    for machine, offset in offsets.items():
        if abs(offset - usual) > _LARGEST_SKEW_SECONDS:
            cause = f"Its clock is {_skew(offset - usual)} the others', so certificates would fail."
            yield Problem(cause, fix, f"{machine.node_name} ({machine.address})")
    if abs(usual) > _LARGEST_SKEW_SECONDS:
        cause = f"This computer's clock is {_skew(-usual)} the machines'."
        yield Caution(
            cause, "Set whichever is wrong, or the cluster's certificates may be refused."
        )


def check_upstream_dns(survey: Survey) -> Iterator[Problem]:
    is_new = not all(facts.membership for facts in survey.facts.values())
    if is_new and not upstream_servers(survey):
        yield Caution(
            "No machine names a DNS server, so pods will resolve only the cluster's own names.",
            "If jobs need outside names, set `cluster-dns` in kubernetes-configuration.yaml.",
        )


def _skew(seconds: float) -> str:
    return f"{abs(seconds):.0f} s {'ahead of' if seconds > 0 else 'behind'}"
