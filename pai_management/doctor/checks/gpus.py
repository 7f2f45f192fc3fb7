"""The cards, their driver, and whether Kubernetes is offered them."""

from collections.abc import Iterator
from dataclasses import replace

from pai_formats.gpus import read_slots
from pai_management.cluster.preflight.gpus import check_gpus
from pai_management.config import Machine
from pai_management.doctor.findings import Finding, Part
from pai_management.doctor.reading.observations import Observations
from pai_management.gpus import GpuFacts, share_problems
from pai_management.gpus.driver import why_driver_fails

_REFRESH = "`paictl service start -p DIR -n drivers`"


def check_drivers(seen: Observations) -> Iterator[Finding]:
    for machine, facts, _ in seen.members():
        if not machine.hardware.gpus:
            for problem in check_gpus(seen.survey, machine, facts):
                yield Finding.of("gpu-unlisted", problem, where=machine.node_name, is_warning=True)
    for machine, gpus in seen.gpus.items():
        for finding in _judge(seen, machine, gpus):
            yield replace(finding, breaks=Part.GPUS.of(machine.node_name))


def check_offers(seen: Observations) -> Iterator[Finding]:
    if not seen.objects or "drivers" not in seen.objects.running:
        return
    for machine in seen.gpus:
        name, shares = machine.node_name, seen.config.gpu_shares(machine)
        if not shares or not (node := seen.objects.nodes.get(name)):
            continue
        needs = Part.GPUS.of(name) | Part.PODS.of(name) | Part.SERVICE.of("drivers")
        offered = node["status"].get("allocatable", {})
        slots = read_slots(node["metadata"].get("annotations", {}))
        if withheld := [f"card {slot.index}: {slot.fault}" for slot in slots if slot.fault]:
            cause, fix = "The device plugin withholds a card.", "Drain the machine, and reboot it."
            yield Finding("gpu-withheld", name, cause, fix, "\n".join(withheld), needs=needs)
        elif not any(int(offered.get(share.resource, 0)) for share in shares):
            cause = "Its cards work, but Kubernetes is offered none."
            yield Finding("gpu-not-offered", name, cause, f"Run {_REFRESH}.", needs=needs)


def _judge(seen: Observations, machine: Machine, gpus: GpuFacts) -> Iterator[Finding]:
    name, declared, report = machine.node_name, machine.hardware.gpus, gpus.report
    assert declared
    reboot = f"`paictl machine drain {name} -p DIR`, and reboot it."
    if machine.gpu_vendor == "amd":
        if "kfd" not in gpus.traits:
            cause = "The kernel's amdgpu driver has not taken its cards: there is no /dev/kfd."
            yield Finding("gpu-driver-broken", name, cause, f"Run {_REFRESH}.")
    elif not report.cards:
        problem = why_driver_fails(gpus, seen.config.services.drivers)
        yield Finding.of("gpu-driver-broken", problem, where=name)
    elif len(report.cards) < declared.count:
        cause = f"It has {len(report.cards)} of the {declared.count} cards of its machine-sku."
        fix = f"Run {reboot} If the card stays away, reseat or replace it."
        yield Finding("gpu-lost", name, cause, fix, report.complaint)
    for card in (card for card in report.cards if card.fault):
        cause = f"Card {card.index} ({card.bus_id}) cannot be used. {card.fault}"
        yield Finding("gpu-faulty", name, cause, f"Run {reboot}")
    for problem in share_problems(report, seen.config.gpu_shares(machine), name):
        yield Finding.of("gpu-misassigned", problem)
