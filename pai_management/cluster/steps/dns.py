"""kubeadm's CoreDNS, with a Corefile that cannot loop and that older versions accept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from pai_management.cluster import kubeadm
from pai_management.cluster.changes import Change, Run, fingerprint, record
from pai_management.cluster.manifests import API_FIX, apply_script
from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT
from pai_management.cluster.survey import Survey
from pai_management.cluster.target import CLUSTER_DOMAIN, Target
from pai_management.progress import Progress
from pai_management.remote import Connection

_MOST_FORWARDERS = 15  # CoreDNS's limit.
_ON_DIFFERENT_MACHINES = {
    "maxSkew": 1,
    "topologyKey": "kubernetes.io/hostname",
    "whenUnsatisfiable": "DoNotSchedule",
    "labelSelector": {"matchLabels": {"k8s-app": "kube-dns"}},
    # Neither a dead or drained machine nor the pods that are being replaced count.
    "nodeTaintsPolicy": "Honor",
    "matchLabelKeys": ["pod-template-hash"],
}


def install_dns(cluster: Target) -> Iterator[Change]:
    install = InstallDns(
        kubeadm_configuration=yaml.safe_dump(kubeadm.cluster_configuration(cluster)),
        corefile=corefile(upstream_servers(cluster.survey)),
        replicas=min(len(cluster.machines), 2),
    )
    if cluster.master.facts.applied.get("dns") != install.fingerprint:
        yield install


def upstream_servers(survey: Survey) -> Sequence[str]:
    """Where names outside the cluster are looked up. CoreDNS may land on any machine."""
    if configured := survey.config.kubernetes.upstream_dns:
        return configured
    if all(facts.resolver_file and not facts.resolver_has_stub for facts in survey.facts.values()):
        return ["/etc/resolv.conf"]
    servers = (server for facts in survey.facts.values() for server in facts.name_servers)
    return list(dict.fromkeys(servers))


def corefile(upstream: Sequence[str]) -> str:
    forward = f"    forward . {' '.join(upstream[:_MOST_FORWARDERS])}\n" if upstream else ""
    return f"""\
.:53 {{
    errors
    health {{
        lameduck 5s
    }}
    ready
    kubernetes {CLUSTER_DOMAIN} in-addr.arpa ip6.arpa {{
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
        ttl 30
    }}
    prometheus :9153
{forward}    cache 30 {{
        denial 9984 5
    }}
    reload
    loadbalance
}}
"""


@dataclass(frozen=True)
class InstallDns:
    kubeadm_configuration: str
    corefile: str
    replicas: int
    summary = "install the cluster's DNS"

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.kubeadm_configuration, self.corefile, str(self.replicas))

    def apply(self, connection: Connection, progress: Progress) -> None:
        install = apply_script(self.manifests(connection)) + record("dns", self.fingerprint)
        Run(self.summary, install, API_FIX).apply(connection, progress)

    def manifests(self, connection: Connection) -> list[dict[str, Any]]:
        printed = connection.run(
            f"{KUBERNETES_ENVIRONMENT}cat | "
            "kubeadm init phase addon coredns --print-manifest --config /dev/stdin",
            stdin=self.kubeadm_configuration.encode(),
            doing="asking kubeadm for CoreDNS's manifest",
        )
        objects = {item["kind"]: item for item in yaml.safe_load_all(printed.stdout) if item}
        objects["ConfigMap"]["data"]["Corefile"] = self.corefile
        self._adjust(objects["Deployment"]["spec"])
        # The Deployment goes last, so that its pods find all that they need.
        return sorted(objects.values(), key=lambda item: item["kind"] == "Deployment")

    def _adjust(self, deployment: dict[str, Any]) -> None:
        deployment["replicas"] = self.replicas
        deployment["template"]["metadata"]["annotations"] = {"pai/settings": self.fingerprint}
        deployment["template"]["spec"]["topologySpreadConstraints"] = [_ON_DIFFERENT_MACHINES]
        (container,) = deployment["template"]["spec"]["containers"]
        container["readinessProbe"] |= {"periodSeconds": 1, "failureThreshold": 10}
        # Jobs ask for whole cores, so a tenth of one here would cost the machine a whole one.
        container["resources"]["requests"].pop("cpu", None)
