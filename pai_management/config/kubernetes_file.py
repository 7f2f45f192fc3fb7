"""kubernetes-configuration.yaml."""

import re
from ipaddress import IPv4Address, IPv4Network
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from pai_management.config.addresses import Address, Range, Url
from pai_management.config.draft import Draft, obsolete
from pai_management.config.model import (
    BundleSettings,
    BundleSource,
    KubernetesSettings,
    PodNetwork,
    Proxy,
)
from pai_management.config.values import Choice, DataFolder, Keys, OneOrMore, Switch, Word, matching

_DEFAULTS = KubernetesSettings()
_SPECIAL_RANGES = {
    "link-local": IPv4Network("169.254.0.0/16"),
    "loopback": IPv4Network("127.0.0.0/8"),
    "multicast": IPv4Network("224.0.0.0/4"),
    "unspecified": IPv4Network("0.0.0.0/8"),
}
_FORMER_REGISTRIES = re.compile(r"(k8s\.)?gcr\.io(/google.containers)?|docker\.io/openpai")
_RETIRED = {
    "kubernetes.storage-backend": obsolete("etcd 3 is the only one."),
    "kubernetes.hyperkube-version kubernetes.apiserver-version kubernetes.etcd-version"
    " kubernetes.kube-scheduler-version kubernetes.kube-controller-manager-version": obsolete(
        "`kubernetes-version` chooses the version of every part."
    ),
    "kubernetes.dashboard-version": obsolete("The dashboard is the service `k8s-dashboard`."),
    "kubernetes.api-servers-port kubernetes.api-servers-http-schema": obsolete(
        "The API server answers with TLS on port 6443."
    ),
    "kubernetes.docker-registry": obsolete("The bundle brings Kubernetes' images."),
}


def _routable(network: IPv4Network) -> IPv4Network:
    for kind, special in _SPECIAL_RANGES.items():
        if network.overlaps(special):
            cause = f"{network} has {kind} addresses, which are kept for another use."
            raise ValueError(cause, "Remove the line to get the default, or use a private range.")
    return network


def _holds_services(network: IPv4Network) -> IPv4Network:
    if not 12 <= network.prefixlen <= 24:
        raise ValueError(f"a /{network.prefixlen} cannot be used.", "Give a range from /12 to /24.")
    return network


def _reachable_from_pods(address: str) -> str:
    if IPv4Address(address).is_loopback:
        cause = f"inside a pod, {address} is the pod itself, so look-ups would go in a circle."
        raise ValueError(cause, "Remove the line: the machines' real resolvers are then used.")
    return address


def _proxy_keys(value: object) -> object:
    return {"http": value, "https": value} if isinstance(value, str) else value


Resolvers = Annotated[
    tuple[Annotated[Address, AfterValidator(_reachable_from_pods)], ...], OneOrMore
]
Version = Annotated[
    Word,
    matching(r"[vV]?1\.\d+(\.\d+)?", "a Kubernetes version", "Write it like `1.34` or `1.34.1`."),
    AfterValidator(lambda text: text.lstrip("vV")),
]
Registry = Annotated[
    Word,
    matching(
        r"(https?://)?\w[\w.-]*(:\d+)?(/[\w.-]*)*",
        "a registry",
        "Write it like `registry.example.com:5000/mirror`.",
    ),
]
EtcdFolder = Annotated[
    DataFolder,
    matching(
        r"(?i).*etcd[^/]*",
        "a folder with `etcd` in its name",
        "Give etcd a folder of its own, like `/data/etcd`: `k8s-clean` erases its data.",
    ),
]


class ProxyKeys(Keys):
    http: Url | None = None
    https: Url | None = None
    no_proxy: Annotated[tuple[Word, ...], OneOrMore] = ()


class KubernetesKeys(Keys):
    dns: Resolvers = Field(
        (), alias="cluster-dns", description="Resolvers for names outside the cluster."
    )
    load_balance_ip: Address | None = Field(
        None, description="The address at which the machines reach the API server."
    )
    service_cluster_ip_range: Annotated[
        Range, AfterValidator(_routable), AfterValidator(_holds_services)
    ] = _DEFAULTS.service_range
    pod_ip_range: Annotated[Range, AfterValidator(_routable)] = Field(
        _DEFAULTS.pod_range, description="Each machine takes a /24 of it."
    )
    pod_network: Annotated[PodNetwork, Choice] = _DEFAULTS.pod_network
    etcd_data_path: EtcdFolder = _DEFAULTS.etcd_data_path
    qos_switch: Switch = Field(True, description="Keep some memory for the system.")
    renew_certificates: Switch = Field(True, description="On a timer, before they end.")
    kubernetes_version: Version | None = None
    bundle_source: Annotated[BundleSource, Choice] = _DEFAULTS.bundle.source
    registry_mirror: Registry | None = Field(None, description="For the `upstream` source.")
    download_mirror: Url | None = Field(None, description="For the `upstream` source.")
    nvidia_mirror: Url | None = Field(None, description="For NVIDIA's container toolkit.")
    proxy: Annotated[
        ProxyKeys | None, BeforeValidator(_proxy_keys, json_schema_input_type=str | ProxyKeys)
    ] = Field(None, description="Through which the machines pull users' images.")

    def settings(self) -> KubernetesSettings:
        return KubernetesSettings(
            service_range=self.service_cluster_ip_range,
            pod_range=self.pod_ip_range,
            pod_network=self.pod_network,
            upstream_dns=self.dns,
            api_address=self.load_balance_ip,
            etcd_data_path=self.etcd_data_path,
            reserve_system_resources=self.qos_switch,
            renews_certificates=self.renew_certificates,
            proxy=Proxy(**self.proxy.model_dump()) if self.proxy else None,
            bundle=BundleSettings(
                self.bundle_source,
                self.kubernetes_version,
                self.registry_mirror,
                self.download_mirror,
                self.nvidia_mirror,
            ),
        )


class KubernetesFile(Keys):
    kubernetes: KubernetesKeys = Field(default_factory=KubernetesKeys)


def read_kubernetes_file(draft: Draft) -> KubernetesKeys:
    registry = draft.find("kubernetes.docker-registry")
    if registry and registry.value and not _FORMER_REGISTRIES.fullmatch(str(registry.text)):
        draft.move({"docker-registry": "registry-mirror"}, within="kubernetes")
    draft.retire(_RETIRED)
    return draft.read(KubernetesFile).kubernetes
