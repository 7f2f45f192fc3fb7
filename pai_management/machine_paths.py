"""Where paictl keeps its things on a cluster machine. Running clusters depend on these."""

INSTALL_ROOT = "/opt/paictl"
BIN = f"{INSTALL_ROOT}/bin"
CNI_BIN = f"{INSTALL_ROOT}/cni"
JOB_RUNTIME = f"{INSTALL_ROOT}/runtime"
BUSYBOX = f"{JOB_RUNTIME}/busybox"
BALANCER = f"{INSTALL_ROOT}/balancer"
NVIDIA_TOOLKIT = f"{INSTALL_ROOT}/nvidia"

SETTINGS = "/etc/paictl"
CNI_SETTINGS = f"{SETTINGS}/cni"
REGISTRIES = f"{SETTINGS}/registries"

STATE = "/var/lib/paictl"
BLOBS = f"{STATE}/blobs"
CONTAINERD_ROOT = f"{STATE}/containerd"
FIREWALL = f"{STATE}/firewall"

CONTAINERD_RUN = "/run/paictl-containerd"
CONTAINERD_SOCKET = f"{CONTAINERD_RUN}/containerd.sock"

FIREWALL_RUN = "/run/paictl-firewall"
STORAGE_RUN = "/run/paictl-storage"

ADMIN_KUBECONFIG = "/etc/kubernetes/admin.conf"
API_PORT = 6443
RELAY_PORT = 9190

CTR = f"{BIN}/ctr --address {CONTAINERD_SOCKET} --namespace k8s.io"
KUBECTL = f"{BIN}/kubectl --kubeconfig {ADMIN_KUBECONFIG}"
