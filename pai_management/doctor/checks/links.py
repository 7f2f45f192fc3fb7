"""What does not get from one machine to another, and which machine is to blame."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pai_management.cluster.target import VXLAN_OVERHEAD, VXLAN_PORT
from pai_management.config import Machine
from pai_management.doctor.findings import Finding, Part, listed
from pai_management.doctor.reading.observations import Observations
from pai_management.doctor.reading.probes import Probe

_POD_TRAFFIC = "traffic between pods"


class Gap(NamedTuple):
    source: Machine
    destination: Machine
    probe: Probe
    largest: int

    @property
    def ends(self) -> tuple[Machine, Machine]:
        return self.source, self.destination


def check_links(seen: Observations) -> Iterator[Finding]:
    gaps = list(_gaps(seen))
    # ICMP is often filtered on purpose, so its silence alone proves nothing.
    blocked = [gap for gap in gaps if not gap.largest and gap.probe.purpose != "link"]
    for culprit, its in _blame(seen, blocked):
        yield _placed(_blocked(seen, culprit, its), culprit, its)
    for culprit, its in _blame(seen, [gap for gap in gaps if gap.largest]):
        yield _placed(_narrow(seen, culprit, its), culprit, its)


def _gaps(seen: Observations) -> Iterator[Gap]:
    # A DNS pod that answers nobody is itself at fault.
    every = (
        result for soundings in seen.soundings.values() for result in soundings.results.items()
    )
    alive = {probe.address for probe, result in every if result}
    for source, soundings in seen.soundings.items():
        for probe, result in soundings.results.items():
            destination = seen.machine(probe.peer)
            if destination is None or destination not in seen.vitals or destination == source:
                continue
            is_sized = probe.purpose in ("link", "tunnel")
            is_excused = probe.purpose == "dns-pod" and probe.address not in alive
            if result < (probe.number if is_sized else 1) and not is_excused:
                yield Gap(source, destination, probe, result)


def _blame(seen: Observations, gaps: list[Gap]) -> list[tuple[Machine | None, list[Gap]]]:
    """The fewest machines that account for the gaps. None stands for the network between all."""
    blamed: list[tuple[Machine | None, list[Gap]]] = []
    left = gaps
    while left:
        counts = Counter(end for gap in left for end in gap.ends)
        ranks = {
            machine: (
                count,
                bool(_suspect_rules(seen, machine, left)),
                not machine.is_control_plane,
            )
            for machine, count in counts.items()
        }
        culprit = max(ranks, key=ranks.__getitem__)
        blamed.append((culprit, [gap for gap in left if culprit in gap.ends]))
        left = [gap for gap in left if culprit not in gap.ends]
    is_general = len(blamed) > 1 and 2 * len(blamed) >= len(seen.soundings)
    return [(None, gaps)] if is_general else blamed


def _blocked(seen: Observations, culprit: Machine | None, gaps: list[Gap]) -> Finding:
    kinds = sorted({_traffic(gap.probe) for gap in gaps})
    # The pods' traffic goes through the tunnel.
    if _traffic(Probe("tunnel", "", 0)) in kinds and _POD_TRAFFIC in kinds:
        kinds.remove(_POD_TRAFFIC)
    fix = f"Let {listed(kinds)} through, in the machines' firewalls and in the network's."
    if culprit and (rules := _suspect_rules(seen, culprit, gaps)):
        removal = (f"sudo iptables {rule.replace(' -A ', ' -D ', 1)}" for rule in rules)
        fix = f"Its firewall drops that. Take the rule out: `{'; '.join(removal)}`."
    cause = f"Blocked between {_between(culprit, gaps)}: {listed(kinds)}."
    return Finding("traffic-blocked", _where(culprit), cause, fix)


def _narrow(seen: Observations, culprit: Machine | None, gaps: list[Gap]) -> Finding:
    on_links = [gap.largest for gap in gaps if gap.probe.purpose == "link"]
    mtu = min(on_links or [gap.largest + VXLAN_OVERHEAD for gap in gaps])
    machine = culprit or gaps[0].source
    address = seen.survey.facts[machine].link_of(machine.address)
    command = f"sudo ip link set {address.link if address else 'LINK'} mtu {mtu}"
    return Finding(
        "large-packets-lost",
        _where(culprit),
        f"Between {_between(culprit, gaps)}, packets of {mtu} bytes arrive and larger ones are "
        "lost, so transfers stall.",
        f"Raise the MTU of the network's switches, or lower the link's for good: `{command}`"
        f"{'' if culprit else ' on every machine'}. Connections that are open stall until they are "
        "made anew, so wait two minutes, and then run `paictl cluster k8s-bootup -p DIR`.",
    )


def _placed(finding: Finding, culprit: Machine | None, gaps: Sequence[Gap]) -> Finding:
    """Any machine that is at an end of every gap could have caused them all."""
    ends = [{end.node_name for end in gap.ends} for gap in gaps]
    suspects = Part.NETWORK.of(*(set.intersection(*ends) if culprit else set.union(*ends)))
    return replace(finding, needs=suspects, breaks=suspects)


def _suspect_rules(seen: Observations, machine: Machine, gaps: Collection[Gap]) -> list[str]:
    """Its rules that drop by a blocked port, or by the address or pod range of a lost peer."""
    signs = set()
    for gap in (gap for gap in gaps if machine in gap.ends):
        signs |= {f"{end.address}/32" for end in gap.ends if end != machine}
        if gap.probe.purpose == "dns-pod":
            signs |= {str(seen.config.kubernetes.pod_range), "FORWARD"}
        else:
            signs.add(str(VXLAN_PORT if gap.probe.purpose == "tunnel" else gap.probe.number))
    return [
        rule
        for rule in seen.vitals[machine].rules
        if re.search(r" -j (DROP|REJECT)", rule) and signs & set(re.split(r"[ ,]", rule))
    ]


def _traffic(probe: Probe) -> str:
    if probe.purpose == "port":
        return f"TCP port {probe.number}"
    return (
        f"UDP port {VXLAN_PORT} (the pods' tunnel)" if probe.purpose == "tunnel" else _POD_TRAFFIC
    )


def _where(culprit: Machine | None) -> str:
    return culprit.node_name if culprit else "the network"


def _between(culprit: Machine | None, gaps: Collection[Gap]) -> str:
    others = sorted({end.node_name for gap in gaps for end in gap.ends if end != culprit})
    return (
        f"it and {', '.join(others[:5])}{', …' * (len(others) > 5)}" if culprit else listed(others)
    )
