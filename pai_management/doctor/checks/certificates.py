"""Certificates that have ended, or soon will."""

from collections import defaultdict
from collections.abc import Iterator

from pai_management.certificates import Held, Reading, certificate_problems, state_of
from pai_management.doctor.findings import API, Finding, Part, Parts
from pai_management.doctor.reading.observations import Observations


def check_certificates(seen: Observations) -> Iterator[Finding]:
    if not seen.certificates:
        return
    alike: dict[tuple[str, str, str], list[Held]] = defaultdict(list)
    for held in seen.certificates.certificates:
        alike[state_of(held, seen.at), held.machine, held.kind].append(held)
    for (state, name, kind), group in alike.items():
        for problem in certificate_problems(Reading(seen.config, group), seen.at):
            if state == "ending":
                yield Finding.of("certificate-ending", problem, is_warning=True)
            else:
                yield Finding.of(f"certificate-{state}", problem, breaks=_broken(seen, name, kind))
    for problem in certificate_problems(Reading(seen.config, timers=seen.certificates.timers)):
        yield Finding.of("renewal-failed", problem, is_warning=True)


def _broken(seen: Observations, name: str, kind: str) -> Parts:
    if kind == "kubeconfig":
        return frozenset()
    if kind == "platform":
        return Part.SERVICE.of("pylon", "rest-server")
    own = Part.SYSTEM.of(name) | Part.PODS.of(name)
    return own if kind == "kubelet" else own | API
