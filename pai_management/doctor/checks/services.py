"""The platform's services, each after its prerequisites."""

from collections.abc import Iterator
from dataclasses import replace

from pai_formats.health.diagnosis import Fault, title
from pai_formats.health.services import scaled_to_zero
from pai_management.doctor.checks.pods import last_words
from pai_management.doctor.findings import API, DNS, Finding, Part, all_of
from pai_management.doctor.reading.objects import Trouble, node_of
from pai_management.doctor.reading.observations import Observations
from pai_management.services.catalog import BUILT_IN
from pai_management.services.manifests import Manifest


def check_services(seen: Observations) -> Iterator[Finding]:
    for trouble in seen.objects.troubles if seen.objects else ():
        if not _is_only_its_result(trouble):
            yield replace(_judge(seen, trouble), breaks=Part.SERVICE.of(trouble.status.name))


def check_results(seen: Observations) -> Iterator[Finding]:
    """Of the end-to-end test above all, which any fault can fail."""
    for trouble in filter(_is_only_its_result, seen.objects.troubles if seen.objects else ()):
        name = trouble.status.name
        if seen.catalog[name].folder == BUILT_IN / "backup":
            yield _failed_backup(seen, trouble)
            continue
        yield Finding(
            "test-failed",
            name,
            "Its last run failed.",
            f"After a repair, wait for the next. Else read `paictl service logs -p DIR -n {name}`.",
            trouble.status.detail,
            needs=all_of(*seen.names) | Part.SERVICE.of(*seen.catalog) | API | DNS,
        )


def _failed_backup(seen: Observations, trouble: Trouble) -> Finding:
    return Finding(
        "backup-failed",
        "backup",
        "The last scheduled backup failed.",
        "Mend what it names. It tries again within an hour, and at once if `paictl service "
        "refresh -p DIR -n backup` brings it other settings.",
        trouble.status.detail,
        needs=all_of(seen.config.platform_master.node_name) | API | Part.SERVICE.of("postgresql"),
    )


def _is_only_its_result(trouble: Trouble) -> bool:
    status = trouble.status
    is_whole = status.wanted and status.ready >= status.wanted and not trouble.faults
    return bool(status.state == "failing" and is_whole and not scaled_to_zero(trouble.workloads))


def _judge(seen: Observations, trouble: Trouble) -> Finding:
    name = trouble.status.name
    start = f"`paictl service start -p DIR -n {name}`"
    if not trouble.workloads:
        return Finding("service-missing", name, "Its pods have been deleted.", f"Run {start}.")
    if idle := scaled_to_zero(trouble.workloads):
        return Finding(
            "service-scaled-to-zero", name, f"{idle} is scaled to zero.", f"Run {start}."
        )

    for pod, fault in trouble.faults:
        if held := _held_port(seen, pod, fault):
            fix = f"Stop that program, and run {start}."
            return Finding("port-held", node_of(pod), f"{name} needs {held}.", fix)
    service = seen.catalog[name]
    # A pod that has no machine yet could be waiting for any of them.
    nodes = list(filter(None, map(node_of, trouble.pods)))
    nodes = nodes or [machine.node_name for machine in service.machines(seen.config)]
    needs = all_of(*nodes) | API | DNS | Part.SERVICE.of(*_prerequisites(seen, name))
    if service.declared.placement == "nvidia":
        needs |= Part.GPUS.of(*nodes)
    for subject, fault in trouble.faults:
        log = last_words(seen, subject) if fault.container else ""
        detail = "\n".join(filter(None, (fault.detail, log)))
        if fault.image:
            fix = f"Run {start}, which sends the service's images again."
            needs = Part.RUNTIME.of(*nodes)
            return Finding("service-image-missing", name, fault.cause, fix, detail, needs=needs)
        fix = f"{fault.fix} {start} puts back what the configuration says."
        return Finding("service-failing", name, fault.cause, fix, detail, needs=needs)
    first = trouble.pods[0] if trouble.pods else None
    return Finding(
        "service-not-ready",
        name,
        f"{title(first)} is not ready." if first else "Not all of its pods are there.",
        f"If it has just started, wait. Otherwise read `paictl service logs -p DIR -n {name}`.",
        last_words(seen, first) if first else "",
        needs=needs,
    )


def _held_port(seen: Observations, pod: Manifest, fault: Fault) -> str | None:
    """A container that has crashed listens on nothing, so whoever has its port is another."""
    machine = seen.machine(node_of(pod)) if fault.container else None
    if not machine or machine not in seen.survey.facts or not pod["spec"].get("hostNetwork"):
        return None
    if "in use" not in last_words(seen, pod).lower():
        return None
    crashed = (each for each in pod["spec"]["containers"] if each["name"] == fault.container)
    ports = {port["containerPort"] for each in crashed for port in each.get("ports", ())}
    for listener in seen.survey.facts[machine].listeners:
        if listener.protocol == "tcp" and listener.port in ports:
            return f"TCP port {listener.port}, which {listener.program} holds"
    return None


def _prerequisites(seen: Observations, name: str) -> set[str]:
    direct = seen.catalog[name].declared.prerequisite
    return set(direct).union(*(_prerequisites(seen, each) for each in direct))
