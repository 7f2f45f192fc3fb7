"""The systemd units that paictl keeps on a machine."""

from collections.abc import Iterator
from dataclasses import replace

from pai_management.cluster.managed_files import CONTAINERD_UNIT, KUBELET_UNIT, NETWORK_UNIT
from pai_management.config import Machine
from pai_management.doctor.findings import Finding, Part, Remedy
from pai_management.doctor.reading.observations import Observations
from pai_management.doctor.reading.vitals import Unit

# What each relies on and what it holds up, with kubelet last. A timer holds nothing up.
_ROLES = {
    NETWORK_UNIT: ((Part.SYSTEM, Part.NETWORK), (Part.NETWORK,)),
    CONTAINERD_UNIT: ((Part.SYSTEM,), (Part.RUNTIME, Part.PODS)),
    KUBELET_UNIT: ((Part.SYSTEM, Part.RUNTIME), (Part.PODS,)),
}


def check_units(seen: Observations) -> Iterator[Finding]:
    for machine, _, vitals in seen.members():
        name = machine.node_name
        for title in dict.fromkeys([*_ROLES, *vitals.units]):
            unit, (needs, breaks) = vitals.units[title], _ROLES.get(title, ((), ()))
            # The others are not on this machine, or are started by a timer.
            if unit.setting not in ("enabled", "disabled"):
                continue
            if finding := _judge(machine, title, unit):
                yield replace(
                    finding,
                    # One that was stopped stays so, whatever else is mended.
                    needs=frozenset((part, name) for part in needs if unit.state != "inactive"),
                    breaks=frozenset((part, name) for part in breaks),
                )
            if unit.setting == "disabled":
                command = f"systemctl --no-reload enable {title}"
                cause = f"{title} is disabled, so it will not start at the next boot."
                remedy = Remedy.running(machine, f"enable {title}", command)
                fix = f"Run `sudo {command}`."
                yield Finding("unit-disabled", name, cause, fix, is_warning=True, remedy=remedy)


def _judge(machine: Machine, title: str, unit: Unit) -> Finding | None:
    name, restart = machine.node_name, f"systemctl restart {title}"
    if unit.state in ("activating", "failed") or unit.has_restarted:
        fix = f"Mend what these lines name. `sudo journalctl -u {title}` has the rest."
        return Finding("unit-crashing", name, f"{title} keeps crashing.", fix, unit.journal)
    if unit.state != "active":
        remedy = Remedy.running(machine, f"start {title}", restart)
        cause, fix = f"{title} is stopped.", f"Run `sudo {restart}`."
        return Finding("unit-stopped", name, cause, fix, remedy=remedy)
    if unit.is_silent:
        # A frozen process would sit out systemd's patience. Containers outlive both units.
        kill = f"systemctl kill --kill-who=main --signal=KILL {title}"
        remedy = Remedy.running(machine, f"restart {title}", kill)
        cause = f"{title} runs, but does not answer."
        fix = f"Run `sudo {kill}`. systemd starts it again, and pods keep running."
        return Finding("unit-hung", name, cause, fix, unit.journal, remedy=remedy)
    return None
