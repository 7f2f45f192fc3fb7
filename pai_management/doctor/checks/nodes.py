"""The machines as Kubernetes sees them."""

import shlex
from collections.abc import Iterator

from pai_formats.health.diagnosis import is_pod_ready
from pai_management.config import Machine
from pai_management.doctor.checks.pods import explain_pod
from pai_management.doctor.findings import API, Finding, Part, Remedy, all_of
from pai_management.doctor.reading.objects import node_of
from pai_management.doctor.reading.observations import Observations
from pai_management.machine_paths import KUBECTL
from pai_management.services.manifests import Manifest

_PRESSURES = {
    "DiskPressure": ("disk space", "sudo df -h /var/lib/kubelet"),
    "MemoryPressure": ("memory", "sudo ps -eo rss,pid,comm --sort=-rss | head"),
    "PIDPressure": ("process ids", "sudo ps -eo nlwp,pid,comm --sort=-nlwp | head"),
}


def check_nodes(seen: Observations) -> Iterator[Finding]:
    if not seen.objects:
        return
    for machine in seen.config.machines:
        name = machine.node_name
        if node := seen.objects.nodes.get(name):
            yield from _conditions(name, node)
            yield from _placement(machine, node)
            continue
        yield Finding(
            "node-missing",
            name,
            "Kubernetes has no node of this name: it was deleted.",
            "Run `sudo systemctl restart kubelet`, and then `paictl cluster k8s-bootup -p DIR`.",
            breaks=Part.PODS.of(name) | Part.NETWORK.of(name),
            needs=Part.PODS.of(name),
        )
    for name in seen.objects.nodes.keys() - set(seen.names):
        cause = "It is a node, but the configuration does not list it."
        fix = "List it again, or take it out of the cluster with `paictl cluster apply -p DIR`."
        yield Finding("node-unlisted", name, cause, fix, is_warning=True, breaks=all_of(name))


def check_proxies(seen: Observations) -> Iterator[Finding]:
    """kube-proxy turns the Services' addresses into pods'."""
    if not seen.objects:
        return
    pods = {node_of(pod): pod for pod in seen.objects.system_pods("kube-proxy")}
    for machine, soundings in seen.soundings.items():
        name, pod = machine.node_name, pods.get(machine.node_name)
        network = Part.NETWORK.of(name)
        needs = network | Part.PODS.of(name) | API
        if not pod or not is_pod_ready(pod):
            evidence = explain_pod(seen, pod) if pod else ""
            fix = "See why with `kubectl -n kube-system describe daemonset kube-proxy`."
            cause = "kube-proxy does not run."
            yield Finding("proxy-down", name, cause, fix, evidence, breaks=network, needs=needs)
            continue
        results = soundings.results.items()
        of_pods = [result for probe, result in results if probe.purpose == "dns-pod"]
        if all(of_pods) and any(p.purpose == "dns-service" and not r for p, r in results):
            restart = f"-n kube-system delete pod {shlex.quote(pod['metadata']['name'])}"
            yield Finding(
                "proxy-rules-lost",
                name,
                "Pods answer it, but Services' addresses do not: kube-proxy's rules are lost.",
                f"Restart kube-proxy: `kubectl {restart}`.",
                remedy=Remedy.running(
                    seen.survey.master, "restart kube-proxy", f"{KUBECTL} {restart}"
                ),
                breaks=network,
                needs=needs,
            )


def _conditions(name: str, node: Manifest) -> Iterator[Finding]:
    conditions = {each["type"]: each for each in node["status"].get("conditions", ())}
    pods = Part.PODS.of(name)
    if (ready := conditions.get("Ready", {})).get("status") != "True":
        yield Finding(
            "node-not-ready",
            name,
            "Its node is not Ready.",
            "If it has just started, wait a minute. Otherwise read `sudo journalctl -u kubelet`.",
            ready.get("message", ""),
            breaks=pods,
            needs=pods | Part.NETWORK.of(name) | API,
        )
    for kind, (lack, command) in _PRESSURES.items():
        if conditions.get(kind, {}).get("status") == "True":
            cause = f"It is short of {lack}, so kubelet evicts pods and takes no new ones."
            fix = f"Free some, and wait five minutes. Start with `{command}`."
            yield Finding("node-under-pressure", name, cause, fix, breaks=pods, needs=pods)


def _placement(machine: Machine, node: Manifest) -> Iterator[Finding]:
    name, labels = machine.node_name, node["metadata"].get("labels", {})
    roles = {"pai-master": machine.is_platform_master, "pai-worker": machine.takes_jobs}
    for label in (label for label, has in roles.items() if has and labels.get(label) != "true"):
        cause = f"Its node lacks the label {label}, so it gets none of the pods that ask for that."
        fix = "Run `paictl cluster k8s-bootup -p DIR`."
        yield Finding("label-missing", name, cause, fix, breaks=Part.PODS.of(name))
    if node["spec"].get("unschedulable"):
        cause = "It is drained, and takes no jobs."
        fix = f"When it is fit again: `paictl machine uncordon {name} -p DIR`."
        yield Finding("node-drained", name, cause, fix, is_warning=True)
