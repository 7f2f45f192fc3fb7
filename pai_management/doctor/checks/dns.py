"""Looking up the cluster's own names, and those outside."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from pai_formats.health.diagnosis import is_pod_ready
from pai_management.cluster.managed_files import APPLIED
from pai_management.doctor.checks.pods import explain_pod
from pai_management.doctor.findings import API, DNS, Finding, Part, Remedy, listed
from pai_management.doctor.reading.objects import Objects, node_of
from pai_management.doctor.reading.observations import Observations
from pai_management.machine_paths import KUBECTL

_REINSTALL = f"`sudo rm -f {APPLIED}/dns` on every master, then `paictl cluster k8s-bootup -p DIR`"


def check_dns(seen: Observations) -> Iterator[Finding]:
    if seen.objects and (finding := _judge(seen, seen.objects)):
        yield replace(finding, breaks=DNS)


def check_upstream(seen: Observations) -> Iterator[Finding]:
    deaf = defaultdict(list)
    for machine, soundings in seen.soundings.items():
        results = {p.address: r for p, r in soundings.results.items() if p.purpose == "upstream"}
        if results and not any(results.values()):
            deaf[listed(results)].append(machine.node_name)
    for servers, names in deaf.items():
        yield Finding(
            "name-server-silent",
            listed(names),
            f"No answer from the name server {servers}, so outside names cannot be looked up.",
            "Correct `cluster-dns` in kubernetes-configuration.yaml, or else /etc/resolv.conf.",
            is_warning=True,
        )


def _judge(seen: Observations, objects: Objects) -> Finding | None:
    master = seen.survey.master
    where = master.node_name
    if not objects.dns or not objects.dns_address:
        cause = f"CoreDNS's {'Service' if objects.dns else 'Deployment'} has been deleted."
        return Finding("dns-missing", where, cause, f"Install it again: {_REINSTALL}.")
    if not objects.dns["spec"]["replicas"]:
        scale = f"-n kube-system scale deployment coredns --replicas={min(len(seen.names), 2)}"
        remedy = Remedy.running(master, "scale CoreDNS up", f"{KUBECTL} {scale}")
        cause = "CoreDNS is scaled to zero, so pods can look up no name."
        return Finding("dns-scaled-to-zero", where, cause, f"Run `kubectl {scale}`.", remedy=remedy)

    pods = objects.system_pods("kube-dns")
    fix = f"Correct `kubectl -n kube-system edit configmap coredns`, or reset it: {_REINSTALL}."
    if unready := [pod for pod in pods if not is_pod_ready(pod)]:
        cause = f"{len(unready)} of CoreDNS's {len(pods)} pods cannot serve."
        finding = Finding("dns-down", where, cause, fix, explain_pod(seen, unready[0]))
        return _resting_on(finding, [node_of(pod) for pod in unready])
    results = [each for soundings in seen.soundings.values() for each in soundings.results.items()]
    asked = {probe.address for probe, _ in results if probe.purpose == "dns-pod"}
    if mute := asked - {probe.address for probe, result in results if result}:
        nodes = sorted(objects.dns_pods[address] for address in mute)
        cause = f"CoreDNS runs on {listed(nodes)}, but does not give the cluster's own names."
        return _resting_on(Finding("dns-wrong", where, cause, fix), nodes)
    if not pods:
        fix = "See why with `kubectl -n kube-system describe deployment coredns`."
        return Finding("dns-down", where, "CoreDNS has no pod.", fix, needs=API)
    return None


def _resting_on(finding: Finding, nodes: list[str]) -> Finding:
    return replace(finding, needs=API | Part.PODS.of(*nodes) | Part.NETWORK.of(*nodes))
