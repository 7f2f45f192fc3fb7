"""How the machines differ from what k8s-bootup would make of them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from pai_management.cluster.bootup import make_plan
from pai_management.cluster.changes import SendFiles, SendImages, WriteFile
from pai_management.cluster.managed_files import OPTIONAL_UNITS, UNITS, unit_file
from pai_management.cluster.preflight import findings as preflight_findings
from pai_management.cluster.preflight.findings import Caution
from pai_management.cluster.preflight.releases import check_kubernetes_version, unfinished_upgrade
from pai_management.cluster.steps.containerd import run_containerd
from pai_management.cluster.steps.images import import_images
from pai_management.cluster.steps.kernel import tune_kernel
from pai_management.cluster.steps.kubelet import run_kubelet
from pai_management.cluster.steps.network import connect_pods
from pai_management.cluster.target import Target, has_joined
from pai_management.doctor.findings import API, Finding, Part, Remedy, all_of, listed
from pai_management.doctor.reading.observations import Observations

FIX = "Run `paictl doctor --fix -p DIR`."

# The steps whose files can be put back at any time, and what those files hold up.
_RESTORABLE = (
    (tune_kernel, ()),
    (run_containerd, (Part.SYSTEM, Part.RUNTIME)),
    (connect_pods, (Part.NETWORK, Part.PODS)),
    (run_kubelet, (Part.SYSTEM,)),
)


def obstacle(seen: Observations) -> str | None:
    """Why there is no telling what the machines should be like."""
    survey = seen.survey
    if survey.unreachable or not all(map(has_joined, survey.facts.values())):
        return "that takes every machine"
    if seen.bundles is None:
        return "this computer lacks the bundle, which `paictl bundle build -p DIR` fetches"
    versions = {bundle.kubernetes_version for bundle in seen.bundles.values()}
    if unfinished_upgrade(survey) or any(check_kubernetes_version(survey, versions.pop())):
        return "they do not all run the configuration's version of Kubernetes"
    if not all(isinstance(found, Caution) for found in preflight_findings(survey)):
        return "k8s-bootup would refuse them, and `--dry-run` says why"
    return None


def target_of(seen: Observations) -> Target | None:
    """As if every unit ran: one that does not is no drift, and has a finding of its own."""
    if seen.bundles is None or obstacle(seen):
        return None
    facts = {}
    for machine, found in seen.survey.facts.items():
        present = (unit for unit in OPTIONAL_UNITS if unit_file(unit) in found.file_digests)
        units = found.active_units.union(UNITS, present)
        facts[machine] = replace(found, active_units=units, enabled_units=units)
    return Target(replace(seen.survey, facts=facts), seen.bundles)


def check_programs(seen: Observations) -> Iterator[Finding]:
    for machine, facts, vitals in seen.members():
        name, bundle = machine.node_name, (seen.bundles or {}).get(facts.architecture)
        if not (lost := sorted(vitals.programs - facts.inventory.files.keys())):
            continue
        files, member = [], facts.membership
        if bundle and member and member.kubernetes_version == bundle.kubernetes_version:
            files = [f for f in (*bundle.files, *bundle.master_files) if f.destination in lost]
        yield Finding(
            "program-damaged",
            name,
            f"Deleted or altered since paictl installed it: {listed(lost)}.",
            FIX if files else "Run `paictl cluster apply -p DIR`.",
            remedy=Remedy(machine, [SendFiles(files)]) if files else None,
            breaks=Part.SYSTEM.of(name) | Part.RUNTIME.of(name) | Part.PODS.of(name),
        )


def check_files(seen: Observations) -> Iterator[Finding]:
    target = target_of(seen)
    for host in target.hosts if target else ():
        name = host.name
        for step, parts in _RESTORABLE:
            changes = list(step(host))
            paths = [change.path for change in changes if isinstance(change, WriteFile)]
            # Had the configuration changed, the step would also want to restart something.
            if paths and len(paths) == len(changes):
                afresh = replace(host, facts=replace(host.facts, applied={}))
                yield Finding(
                    "file-altered",
                    name,
                    f"Deleted or edited since paictl wrote it: {listed(paths)}.",
                    f"{FIX} To see the difference first: `paictl cluster k8s-bootup --dry-run`.",
                    remedy=Remedy(host.machine, list(step(afresh))),
                    breaks=frozenset((part, name) for part in parts),
                )


def check_images(seen: Observations) -> Iterator[Finding]:
    target = target_of(seen)
    for host in target.hosts if target else ():
        held = host.facts.inventory.images
        for change in import_images(host):
            assert isinstance(change, SendImages)
            if lost := [image for image in change.images if image.reference not in held]:
                yield Finding(
                    "image-missing",
                    host.name,
                    f"containerd has lost {listed([image.reference for image in lost])}.",
                    FIX,
                    remedy=Remedy(host.machine, [replace(change, images=lost)]),
                    breaks=Part.PODS.of(host.name),
                    needs=Part.RUNTIME.of(host.name),
                )


def check_plan(seen: Observations) -> Iterator[Finding]:
    if not (target := target_of(seen)):
        return
    plan = make_plan(target)
    wanted: dict[str, list[str]] = defaultdict(list)
    for host in target.hosts:
        for summary in plan.changes_on(host):
            wanted[summary].append(host.name)
    lines = [f"{summary} on {listed(names)}" for summary, names in wanted.items()]
    if lines := lines + [change.summary for change in plan.on_cluster]:
        yield Finding(
            "not-applied",
            "Kubernetes",
            "The machines lag behind the configuration, or behind this release of paictl.",
            "Run `paictl cluster apply -p DIR`.",
            "\n".join(f"It would {line}." for line in lines),
            is_warning=True,
            needs=all_of(*seen.names) | API,
        )
