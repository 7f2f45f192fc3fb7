"""The files and systemd units that k8s-bootup writes. Facts watch them; k8s-clean removes them."""

from pai_management.machine_paths import CNI_SETTINGS, SETTINGS, STATE

CONTAINERD_UNIT = "paictl-containerd.service"
NETWORK_UNIT = "paictl-network.service"
BALANCER_UNIT = "paictl-balancer.service"
KUBELET_UNIT = "kubelet.service"
RENEWAL_TIMER = "paictl-certificates.timer"
RENEWAL_UNIT = "paictl-certificates.service"
UNITS = (KUBELET_UNIT, CONTAINERD_UNIT, NETWORK_UNIT)
# Only some machines have these. A timer comes before its service.
OPTIONAL_UNITS = (BALANCER_UNIT, RENEWAL_TIMER, RENEWAL_UNIT)

MODULES = "/etc/modules-load.d/paictl.conf"
SYSCTLS = "/etc/sysctl.d/99-zz-paictl.conf"  # After 99-sysctl.conf, which hardening guides edit.
FIREWALLD_ZONE = "/etc/firewalld/zones/paictl.xml"
NETWORK_MANAGER = "/etc/NetworkManager/conf.d/paictl.conf"
CONTAINERD_SETTINGS = f"{SETTINGS}/containerd.toml"
PROXY = f"{SETTINGS}/proxy.env"
KUBELET_SETTINGS = f"{SETTINGS}/kubelet.d/50-paictl.conf"
NETWORK_SCRIPT = f"{SETTINGS}/network.sh"
NETWORK_SETTINGS = f"{SETTINGS}/network.env"
RENEWAL_SCRIPT = f"{SETTINGS}/renew-certificates.sh"
PEERS = f"{SETTINGS}/peers"
BALANCER_SETTINGS = f"{SETTINGS}/balancer.cfg"
CNI_NETWORK = f"{CNI_SETTINGS}/10-paictl.conflist"

APPLIED = f"{STATE}/applied"
KUBEADM_UNFINISHED = f"{STATE}/kubeadm-unfinished"
PROMOTION_UNFINISHED = "/etc/kubernetes/paictl-promotion-unfinished"


def unit_file(unit: str) -> str:
    return f"/etc/systemd/system/{unit}"


FILES = (
    *map(unit_file, UNITS + OPTIONAL_UNITS),
    MODULES,
    SYSCTLS,
    FIREWALLD_ZONE,
    NETWORK_MANAGER,
    CONTAINERD_SETTINGS,
    PROXY,
    KUBELET_SETTINGS,
    NETWORK_SCRIPT,
    NETWORK_SETTINGS,
    RENEWAL_SCRIPT,
    PEERS,
    BALANCER_SETTINGS,
    CNI_NETWORK,
)
