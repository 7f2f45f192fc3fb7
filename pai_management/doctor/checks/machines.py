"""Is each machine there, part of this cluster, and still fit to be?"""

from collections.abc import Iterator

from pai_management.cluster.preflight import fleet, history, network, system
from pai_management.cluster.preflight.findings import Caution
from pai_management.cluster.preflight.releases import check_releases, check_unfinished_upgrade
from pai_management.cluster.target import has_joined
from pai_management.config import Machine
from pai_management.doctor.findings import API, Finding, Part, all_of, listed
from pai_management.doctor.reading.observations import Observations

# Those of preflight that can go wrong later in a machine's life, and what each then breaks.
_FITNESS = (
    ("address-lost", network.check_address, (Part.NETWORK, Part.PODS)),
    ("range-overlaps", network.check_ranges, (Part.NETWORK,)),
    ("port-held", network.check_ports, (Part.SYSTEM, Part.PODS)),
    ("package-missing", system.check_programs, (Part.SYSTEM, Part.NETWORK)),
    ("machine-too-small", system.check_size, ()),
    ("machine-renamed", system.check_hostname, ()),
    ("setting-changed", history.check_fixed_settings, ()),
    ("other-cluster", history.check_authority, (Part.SYSTEM, Part.PODS)),
)


def check_reachability(seen: Observations) -> Iterator[Finding]:
    for machine, (problem, *_) in seen.survey.unreachable.items():
        name = machine.node_name
        answers = [
            result
            for soundings in seen.soundings.values()
            for probe, result in soundings.results.items()
            if probe.peer == name
        ]
        if any(answers):
            cause = f"It is on, but paictl cannot get into it. {problem.cause}"
            yield Finding.of("ssh-fails", problem, where=name, cause=cause)
        elif answers:
            cause = "It is off or unplugged: neither SSH nor the other machines get an answer."
            fix = f"Switch it on. If it is gone for good: {_parting(seen, machine)}."
            yield Finding("machine-down", name, cause, fix, problem.cause, breaks=all_of(name))
        else:
            yield Finding.of("ssh-fails", problem, where=name, breaks=all_of(name))


def check_membership(seen: Observations) -> Iterator[Finding]:
    for problem in check_unfinished_upgrade(seen.survey):
        yield Finding.of("upgrade-unfinished", problem, where="Kubernetes")
    for problem in check_releases(seen.survey):
        yield Finding.of("paictl-too-old", problem, where="this computer", is_warning=True)
    outsiders = [machine for machine, facts in seen.survey.facts.items() if not has_joined(facts)]
    if names := [machine.node_name for machine in outsiders]:
        cause = "It is in the configuration, but has not joined the cluster."
        fix = "Run `paictl cluster apply -p DIR`."
        yield Finding("not-joined", listed(names), cause, fix, breaks=all_of(*names))


def check_clocks(seen: Observations) -> Iterator[Finding]:
    for problem in fleet.check_clocks(seen.survey):
        if name := problem.where.partition(" ")[0]:
            yield Finding.of("clock-wrong", problem, where=name, breaks=Part.PODS.of(name))
        else:
            yield Finding.of("clock-wrong", problem, where="this computer", is_warning=True)


def check_fitness(seen: Observations) -> Iterator[Finding]:
    for machine, facts, _ in seen.members():
        name = machine.node_name
        for code, check, parts in _FITNESS:
            for problem in check(seen.survey, machine, facts):
                if isinstance(problem, Caution):
                    yield Finding.of(code, problem, where=name, is_warning=True)
                else:
                    broken = frozenset((part, name) for part in parts)
                    yield Finding.of(code, problem, where=name, breaks=broken)
        if facts.active_swap and not facts.is_container:
            cause = f"Swap is on ({', '.join(facts.active_swap)}), so kubelet cannot start."
            fix = "Run `paictl cluster k8s-bootup -p DIR`, which turns it off for good."
            yield Finding("swap-on", name, cause, fix, breaks=Part.SYSTEM.of(name))
    for problem in fleet.check_identities(seen.survey):
        if not isinstance(problem, Caution):
            yield Finding.of("identity-shared", problem)


def check_readings(seen: Observations) -> Iterator[Finding]:
    """Silence about what could not be read would pass for health."""
    for problem in seen.failures:
        where = problem.where or "Kubernetes"
        yield Finding.of("unreadable", problem, where=where, needs=API)


def _parting(seen: Observations, machine: Machine) -> str:
    if machine.is_platform_master or seen.config.masters == (machine,):
        return "`paictl cluster restore FILE -p DIR` brings a backup onto its successor"
    return f"`paictl machine remove {machine.node_name} -p DIR`"
