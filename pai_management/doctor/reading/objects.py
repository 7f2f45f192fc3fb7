"""What Kubernetes says of its nodes, its own pods and the services."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pai_formats.health.diagnosis import Fault, is_pod_ready, is_ready, unready_pods
from pai_formats.health.services import ServiceStatus
from pai_management.remote import for_each
from pai_management.services import Catalog, Cluster, Selection, read_status
from pai_management.services.api import NODE, POD, Api, Kind
from pai_management.services.manifests import NAMESPACE, WORKLOADS, Manifest
from pai_management.services.objects import find_objects, find_pods
from pai_management.services.records import Record, read_records
from pai_management.services.waiting import find_faults

SYSTEM = "kube-system"
DEPLOYMENT = Kind("apps/v1", "Deployment")
SERVICE = Kind("v1", "Service")


@dataclass(frozen=True)
class Trouble:
    """A service that should run, and is not ready."""

    status: ServiceStatus
    workloads: Sequence[Manifest] = ()
    pods: Sequence[Manifest] = ()
    """Those that are not ready."""
    faults: Sequence[tuple[Manifest, Fault]] = ()


@dataclass(frozen=True)
class Objects:
    nodes: Mapping[str, Manifest]
    pods: Sequence[Manifest]
    """Kubernetes' own and the platform's."""
    dns: Manifest | None
    """CoreDNS's Deployment."""
    dns_address: str | None
    running: frozenset[str]
    """The services that are meant to."""
    troubles: Sequence[Trouble]

    def system_pods(self, app: str) -> list[Manifest]:
        return [
            pod
            for pod in self.pods
            if pod["metadata"].get("labels", {}).get("k8s-app") == app
            and not pod["metadata"].get("deletionTimestamp")
        ]

    @property
    def dns_pods(self) -> dict[str, str]:
        """The node of each that is ready, by its address."""
        ready = filter(is_pod_ready, self.system_pods("kube-dns"))
        return {p["status"]["podIP"]: node_of(p) for p in ready if "podIP" in p["status"]}


def read_objects(cluster: Cluster, catalog: Catalog) -> Objects:
    api = cluster.api
    records, statuses = read_records(api), read_status(cluster, catalog, Selection())
    unwell = [status for status in statuses if status.state in ("failing", "not ready")]
    dns_service = api.get(SERVICE, "kube-dns", SYSTEM)
    return Objects(
        nodes={node["metadata"]["name"]: node for node in api.find(NODE)},
        pods=api.find(POD, namespace=SYSTEM) + api.find(POD, namespace=NAMESPACE),
        dns=api.get(DEPLOYMENT, "coredns", SYSTEM),
        dns_address=dns_service["spec"]["clusterIP"] if dns_service else None,
        running=frozenset(s.name for s in statuses if s.state not in ("stopped", "off")),
        troubles=for_each(unwell, lambda status: _trouble(api, status, records[status.name])),
    )


def node_of(pod: Manifest) -> str:
    return str(pod["spec"].get("nodeName", ""))


def log_folder(pod: Manifest, container: str) -> str:
    """On the pod's machine, where it can be read even if kubelet does not answer."""
    return "/var/log/pods/{namespace}_{name}_{uid}/".format(**pod["metadata"]) + container


def _trouble(api: Api, status: ServiceStatus, record: Record) -> Trouble:
    kinds = [kind for kind in record.kinds if kind.name in WORKLOADS]
    workloads = find_objects(api, status.name, kinds)
    unready = [workload for workload in workloads if not is_ready(workload)]
    pods = unready_pods(unready, find_pods(api, status.name))
    return Trouble(status, workloads, pods, list(find_faults(api, status.name, unready)))
