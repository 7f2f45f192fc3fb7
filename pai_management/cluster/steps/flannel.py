"""flannel, for admins who choose it over paictl's own routes."""

import json
from collections.abc import Iterator

from pai_management.cluster.changes import Change, Run, fingerprint, record
from pai_management.cluster.manifests import API_FIX, apply_script
from pai_management.cluster.target import Target
from pai_management.machine_paths import CNI_BIN, CNI_SETTINGS

_METADATA = {"name": "flannel", "namespace": "kube-system"}
_RBAC = "rbac.authorization.k8s.io"
_HOST_FOLDERS = {
    "run": ("/run/flannel", "/run/flannel"),
    "plugins": (CNI_BIN, "/opt/cni/bin"),
    "networks": (CNI_SETTINGS, "/etc/cni/net.d"),
}


def install_flannel(cluster: Target) -> Iterator[Change]:
    if cluster.config.kubernetes.pod_network != "flannel":
        return
    script = apply_script(flannel_objects(cluster))
    if cluster.master.facts.applied.get("flannel") != fingerprint(script):
        yield Run("install flannel", script + record("flannel", fingerprint(script)), API_FIX)


def flannel_objects(cluster: Target) -> list[dict[str, object]]:
    network = {"Network": str(cluster.config.kubernetes.pod_range), "Backend": {"Type": "vxlan"}}
    plugins = [
        {"type": "flannel", "delegate": {"hairpinMode": True, "isDefaultGateway": True}},
        {"type": "portmap", "capabilities": {"portMappings": True}},
    ]
    files = {
        "net-conf.json": json.dumps(network),
        "cni-conf.json": json.dumps({"name": "cbr0", "cniVersion": "0.3.1", "plugins": plugins}),
    }
    rules = [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]},
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["nodes/status"], "verbs": ["patch"]},
    ]
    cluster_wide = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": "flannel"}}
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": _METADATA},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": _METADATA, "data": files},
        {**cluster_wide, "kind": "ClusterRole", "rules": rules},
        {
            **cluster_wide,
            "kind": "ClusterRoleBinding",
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "flannel"},
            "subjects": [{"kind": "ServiceAccount", **_METADATA}],
        },
        {
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": _METADATA,
            "spec": {
                "selector": {"matchLabels": {"app": "flannel"}},
                "template": {"metadata": {"labels": {"app": "flannel"}}, "spec": _pod(cluster)},
            },
        },
    ]


def _pod(cluster: Target) -> dict[str, object]:
    images = cluster.master.bundle.images
    mounts = [{"name": name, "mountPath": inner} for name, (_, inner) in _HOST_FOLDERS.items()]
    mounts.append({"name": "settings", "mountPath": "/etc/kube-flannel"})
    mounts.append({"name": "lock", "mountPath": "/run/xtables.lock"})

    def container(name: str, image: str, *command: str) -> dict[str, object]:
        reference = images[image].reference
        return {"name": name, "image": reference, "command": command, "volumeMounts": mounts}

    fields = {
        "POD_NAME": "metadata.name",
        "POD_NAMESPACE": "metadata.namespace",
        "NODE_IP": "status.hostIP",
    }
    daemon = ("/opt/bin/flanneld", "--ip-masq", "--kube-subnet-mgr", "--iface=$(NODE_IP)")
    network_file = ("/etc/kube-flannel/cni-conf.json", "/etc/cni/net.d/10-flannel.conflist")
    return {
        "hostNetwork": True,
        "serviceAccountName": "flannel",
        "priorityClassName": "system-node-critical",
        "tolerations": [{"operator": "Exists"}],
        "initContainers": [
            container("plugin", "flannel-cni-plugin", "cp", "-f", "/flannel", "/opt/cni/bin/"),
            container("network", "flannel", "/opt/bin/install-conf", *network_file),
        ],
        "containers": [
            {
                **container("flannel", "flannel", *daemon),
                "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
                "env": [
                    {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
                    for name, path in fields.items()
                ],
            }
        ],
        "volumes": [
            *({"name": n, "hostPath": {"path": outer}} for n, (outer, _) in _HOST_FOLDERS.items()),
            {"name": "settings", "configMap": {"name": "flannel"}},
            {"name": "lock", "hostPath": {"path": "/run/xtables.lock", "type": "FileOrCreate"}},
        ],
    }
