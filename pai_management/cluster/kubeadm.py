"""kubeadm's configuration (v1beta4), built as data, and the script that runs it."""

from collections.abc import Sequence

import yaml

from pai_management.cluster.managed_files import KUBEADM_UNFINISHED, PROMOTION_UNFINISHED
from pai_management.cluster.shell import script
from pai_management.cluster.target import API_NAME, CLUSTER_DOMAIN, Host, Target
from pai_management.machine_paths import API_PORT, CONTAINERD_SOCKET, KUBECTL

Document = dict[str, object]

API_VERSION = "kubeadm.k8s.io/v1beta4"
_STAGING = "/run/paictl-kubeadm"


def init_script(cluster: Target) -> str:
    return _script("init", cluster.master, init_configuration(cluster))


def init_configuration(cluster: Target) -> list[Document]:
    master = cluster.master
    init: Document = {
        "apiVersion": API_VERSION,
        "kind": "InitConfiguration",
        "localAPIEndpoint": _api_endpoint(master),
        "nodeRegistration": _registration(master),
        # kubeadm insists on making a token. Each run that joins machines makes its own.
        "bootstrapTokens": [{"ttl": "1m"}],
        # The DNS step installs it, with a Corefile that suits these machines.
        "skipPhases": ["addon/coredns"],
        "timeouts": {"controlPlaneComponentHealthCheck": "2m", "kubeletHealthCheck": "1m"},
    }
    return [init, cluster_configuration(cluster), _kubelet(), _kube_proxy(cluster)]


def join_script(host: Host, discovery: str) -> str:
    """`discovery` is a kubeconfig with the cluster's certificate authority and a join token."""
    return _script("join", host, [_join_configuration(host)], discovery)


def promotion_script(host: Host, discovery: str) -> str:
    """The control plane's half of a join, for a machine that is a node already."""
    promotion = _join_configuration(host) | {
        "controlPlane": {"localAPIEndpoint": _api_endpoint(host)},
        "skipPhases": ["preflight", "kubelet-start", "kubelet-wait-bootstrap"],
    }
    return script(
        "promote.sh",
        configuration=yaml.safe_dump(promotion),
        discovery=discovery,
        staging=_STAGING,
        unfinished=PROMOTION_UNFINISHED,
        etcd_data=host.cluster.config.kubernetes.etcd_data_path,
        own_kubectl=f"{KUBECTL} --server https://127.0.0.1:{API_PORT}",
    )


def cluster_configuration(cluster: Target) -> Document:
    kubernetes, bundle = cluster.config.kubernetes, cluster.master.bundle
    # Routes are laid before a machine joins, so paictl hands out the subnets for its own networks.
    allocate_subnets = "false" if cluster.routes_pods_itself else "true"
    return {
        "apiVersion": API_VERSION,
        "kind": "ClusterConfiguration",
        "kubernetesVersion": f"v{bundle.kubernetes_version}",
        "controlPlaneEndpoint": f"{API_NAME}:{API_PORT}",
        "imageRepository": bundle.image_repository,
        "networking": {
            "podSubnet": str(kubernetes.pod_range),
            "serviceSubnet": str(kubernetes.service_range),
            "dnsDomain": CLUSTER_DOMAIN,
        },
        "etcd": {"local": {"imageTag": bundle.etcd_tag, "dataDir": kubernetes.etcd_data_path}},
        "dns": {"imageTag": bundle.coredns_tag},
        # Loopback is for reaching it through an SSH tunnel.
        "apiServer": {"certSANs": [cluster.api_address, "127.0.0.1", "localhost"]},
        "controllerManager": {
            "extraArgs": [{"name": "allocate-node-cidrs", "value": allocate_subnets}]
        },
    }


def ignored_checks(host: Host) -> list[str]:
    ignored = []
    if host.facts.is_container:
        # These would judge the container's host.
        ignored += ["SystemVerification", "Swap"]
    elif host.facts.cgroup_version == 1:
        ignored += ["SystemVerification"]  # From 1.35 it refuses cgroup v1.
    elif "rhel" in (host.facts.system.id, *host.facts.system.like) or host.facts.system.id == "ol":
        ignored += ["SystemVerification"]  # Some releases refuse kernel 5.14, which is no LTS.
    if host.machine.is_control_plane:
        # A disk of its own has a lost+found. Preflight has looked for another etcd's data.
        etcd_data = host.cluster.config.kubernetes.etcd_data_path
        ignored += [f"DirAvailable-{etcd_data.replace('/', '-')}"]
    return ignored


def _join_configuration(host: Host) -> Document:
    return {
        "apiVersion": API_VERSION,
        "kind": "JoinConfiguration",
        "nodeRegistration": _registration(host),
        "discovery": {"file": {"kubeConfigPath": f"{_STAGING}/discovery.yaml"}},
        "timeouts": {"discovery": "30s", "kubeletHealthCheck": "1m", "tlsBootstrap": "2m"},
    }


def _api_endpoint(host: Host) -> Document:
    return {"advertiseAddress": host.machine.address, "bindPort": API_PORT}


def _registration(host: Host) -> Document:
    registration: Document = {
        "name": host.name,
        "criSocket": f"unix://{CONTAINERD_SOCKET}",
        "imagePullPolicy": "Never",
        "ignorePreflightErrors": ignored_checks(host),
        # Left alone, kubelet announces the address of the default route's link.
        "kubeletExtraArgs": [{"name": "node-ip", "value": host.machine.address}],
    }
    if host.machine.takes_jobs:
        registration["taints"] = []
    return registration


def _kubelet() -> Document:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cgroupDriver": "systemd",
        "containerRuntimeEndpoint": f"unix://{CONTAINERD_SOCKET}",
        # One job's 15 GB image must not hold up every other job on the machine.
        "serializeImagePulls": False,
        # A task that forks without end must not take its machine along.
        "podPidsLimit": 32768,
    }


def _kube_proxy(cluster: Target) -> Document:
    settings: Document = {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "mode": "iptables",
        # It is plain HTTP, and only a cloud's load balancer would call it from outside.
        "healthzBindAddress": "127.0.0.1:10256",
    }
    if any(host.facts.is_container for host in cluster.hosts):
        # These limits are the host's to set; zero leaves them alone.
        settings["conntrack"] = {
            "maxPerCore": 0,
            "tcpEstablishedTimeout": "0s",
            "tcpCloseWaitTimeout": "0s",
        }
    return settings


def _script(action: str, host: Host, documents: Sequence[object], discovery: str = "") -> str:
    return script(
        "kubeadm.sh",
        action=action,
        configuration=yaml.safe_dump_all(documents),
        discovery=discovery,
        staging=_STAGING,
        unfinished=KUBEADM_UNFINISHED,
        socket=CONTAINERD_SOCKET,
        etcd_data=host.cluster.config.kubernetes.etcd_data_path,
    )
