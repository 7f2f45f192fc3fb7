"""Brings a services-configuration.yaml of any OpenPAI release to today's spelling."""

from pai_formats.documents import Node
from pai_management.config.draft import Draft, obsolete, unsupported
from pai_management.config.driver_keys import modernise_drivers
from pai_management.config.findings import Findings
from pai_management.config.hived import read_hived_section
from pai_management.config.monitoring_keys import modernise_monitoring

_SPELLINGS = {
    "cluster.common.cluster-id": "cluster.cluster-id",
    "cluster.common.data-path": "cluster.data-path",
    "hadoop.virtualClusters": "virtual-clusters",
    "hadoop-resource-manager.virtualClusters": "virtual-clusters",
    "pylon.ssl.crt_path": "tls.certificate-file",
    "pylon.ssl.key_path": "tls.key-file",
}
_AAD_SPELLINGS = {
    "authentication.AAD.wellKnownURL": "oidc.issuer",
    "authentication.AAD.clientID": "oidc.client-id",
    "authentication.AAD.clientSecret": "oidc.client-secret",
}
_RETIRED = {
    "cluster.docker-registry cluster.docker-registry-info": obsolete(
        "The bundle brings the platform's images."
    ),
    "cluster.docker-verison cluster.docker-version cluster.common.docker-data-root": obsolete(
        "paictl has its own containerd, and leaves Docker alone."
    ),
    "cluster.common.cluster-type cluster.common.k8s-rbac cluster.common.job-history": obsolete(
        "Jobs always run on Kubernetes, with RBAC, and their history is always kept."
    ),
    "cluster.common.qos-switch": obsolete("Set `qos-switch` in kubernetes-configuration.yaml."),
    "cluster.common.az-rdma": unsupported("Allow RDMA devices with a pool's `rdma-resource`."),
    "cluster.common.deploy-in-aks": unsupported("paictl installs its own Kubernetes."),
    "cluster.common": unsupported("Of `common`, only `cluster-id` and `data-path` are read."),
    "hadoop.custom-hadoop-binary-path hadoop.hadoop-version hadoop-ai hadoop-run": obsolete(
        "The bundle brings Hadoop 3, which `hadoop.enabled: true` turns on."
    ),
    "hadoop-data-node": unsupported("HDFS keeps its blocks under `cluster.data-path`."),
    "hadoop-name-node hadoop-resource-manager hadoop-node-manager hadoop-jobhistory"
    " hadoop-batch-job": obsolete("Hadoop's settings are under `hadoop`."),
    "zookeeper frameworklauncher yarn-frameworklauncher frameworkcontroller"
    " database-controller openpai-runtime webportal.log-type pylon.webhdfs-legacy-port"
    " rest-server.launcher-type rest-server.hived-computing-device-envs": obsolete(
        "The platform's own scheduler runs jobs, with no YARN or launcher."
    ),
    "rest-server.schedule-port-*": obsolete("Each task has an address, and so ports, of its own."),
    "rest-server.debugging-reservation-seconds": unsupported("A failed task is not kept running."),
    "rest-server.github-* marketplace*": unsupported("There is no marketplace."),
    "webportal.plugins": unsupported("The portal has no plugins."),
    "webportal.enable-job-transfer": unsupported("Jobs cannot be sent to another cluster."),
    "pylon.deploy-service pylon.domain": obsolete("The gateway answers to any name of the master."),
    "pylon.ssl": obsolete("Only `crt_path` and `key_path` are needed."),
    "cleaner": obsolete("kubelet evicts a job that fills a disk."),
    "log-manager fluentd": obsolete("The REST server keeps jobs' logs."),
    "internal-storage postgresql.enable postgresql.user postgresql.passwd postgresql.db"
    " postgresql.port postgresql.max-connection": obsolete(
        "The database is always on, is private to the platform, and has a generated password."
    ),
    "storage-manager dshuttle*": unsupported("paictl has no such service."),
    "docker-cache": obsolete("Set `cache: true` for docker.io under `registry.upstreams`."),
    "k8s-dashboard": obsolete("The dashboard runs on the master, and has only a `server-port`."),
    "authentication.group-manager": unsupported("Manage groups through the REST server."),
    "authentication": obsolete("Signing in through a provider is set under `oidc`."),
}


def modernise_services(draft: Draft, findings: Findings) -> None:
    for _, switch in draft.take("authentication.OIDC"):
        if _is_true(switch) and not draft.find("oidc"):
            # Present even if empty, so that a missing part is an error and not a silent off.
            draft.put("oidc", Node(switch.line, {}))
            draft.move(_AAD_SPELLINGS)
    draft.move(_SPELLINGS)
    read_hived_section(draft, findings)
    modernise_drivers(draft)
    modernise_monitoring(draft, findings)
    dashboard_ports = draft.take("k8s-dashboard.server-port")
    draft.retire(_RETIRED)
    for _, port in dashboard_ports:
        draft.put("k8s-dashboard.server-port", port)


def _is_true(node: Node) -> bool:
    return str(node.value).strip().lower() in ("true", "yes", "on")
