"""Ready nodes can still have a dead network, so bootup ends by using it."""

from collections.abc import Iterator
from dataclasses import dataclass

from pai_formats.problems import PaiError, Problem
from pai_management.cluster.changes import Change, fingerprint, record
from pai_management.cluster.manifests import apply_script
from pai_management.cluster.shell import script
from pai_management.cluster.steps.dns import install_dns
from pai_management.cluster.target import CLUSTER_DOMAIN, VXLAN_PORT, Target, has_joined
from pai_management.machine_paths import JOB_RUNTIME, KUBECTL
from pai_management.progress import Progress
from pai_management.remote import Connection

_NAME = "paictl-network-proof"


def prove_network(cluster: Target) -> Iterator[Change]:
    if cluster.config.kubernetes.pod_network == "none":
        return
    proof = ProveNetwork(cluster)
    is_proven = cluster.master.facts.applied.get("proof") == proof.fingerprint
    is_settled = all(has_joined(host.facts) for host in cluster.hosts)
    if not (is_proven and is_settled) or any(install_dns(cluster)):
        yield proof


@dataclass(frozen=True)
class ProveNetwork:
    """A pod on each machine fetches a file from the next machine's, and looks a name up."""

    cluster: Target
    summary = "prove pod-to-pod traffic and DNS"

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.cluster.peers, str(self.cluster.pod_mtu))

    def apply(self, connection: Connection, progress: Progress) -> None:
        probe = script(
            "prove-network.sh",
            kubectl=f"{KUBECTL} --namespace kube-system",
            name=_NAME,
            nodes=" ".join(host.name for host in self.cluster.hosts),
            service=f"kubernetes.default.svc.{CLUSTER_DOMAIN}",
        )
        result = connection.run(
            record("proof", "pending") + apply_script([self.daemon_set()]) + probe,
            timeout=300 + len(self.cluster.hosts),
            doing="testing the pod network",
        )
        if failures := result.stdout.splitlines():
            raise PaiError(*(self._explain(*line.split(" ", 2)) for line in failures))
        connection.run(record("proof", self.fingerprint))

    def _explain(self, kind: str, node: str, detail: str = "") -> Problem:
        if kind == "pod":
            fix = "Read `journalctl -u kubelet` on the machine, mend the cause, and run this again."
            return Problem("A test pod did not start.", fix, node, detail)
        if kind == "dns":
            fix = (
                "Mend any fault in pod traffic first. Otherwise read `kubectl -n kube-system logs` "
                "with `-l k8s-app=kube-dns` and with `-l k8s-app=kube-proxy`."
            )
            return Problem("A pod cannot look up the cluster's own names.", fix, node, detail)
        fix = (
            "Let the network carry pod addresses between the machines, or use `pod-network: vxlan`."
            if self.cluster.config.kubernetes.pod_network == "host-gw"
            else f"Open UDP port {VXLAN_PORT} between the machines, and check that their "
            "links' MTU is no larger than what the network carries."
        )
        return Problem(f"A pod here cannot fetch a file from a pod on {detail}.", fix, node)

    def daemon_set(self) -> dict[str, object]:
        pod = {
            "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}],
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 1,
            "volumes": [{"name": "runtime", "hostPath": {"path": JOB_RUNTIME}}],
            "containers": [
                {
                    "name": "probe",
                    "image": self.cluster.master.bundle.images["pause"].reference,
                    "command": ["/runtime/busybox", "httpd", "-f", "-p", "8080", "-h", "/runtime"],
                    "volumeMounts": [
                        {"name": "runtime", "mountPath": "/runtime", "readOnly": True}
                    ],
                }
            ],
        }
        return {
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": {"name": _NAME, "namespace": "kube-system"},
            "spec": {
                "selector": {"matchLabels": {"app": _NAME}},
                "template": {"metadata": {"labels": {"app": _NAME}}, "spec": pod},
            },
        }
