"""The admin's credentials for Kubernetes, copied from the master into the configuration folder."""

import yaml

from pai_management.config.model import Configuration
from pai_management.local_files import write_atomically
from pai_management.machine_paths import ADMIN_KUBECONFIG, API_PORT
from pai_management.remote.connection import Connection


def context_name(cluster_id: str) -> str:
    return f"paictl-{cluster_id}"


def fetch_kubeconfig(connection: Connection, config: Configuration) -> None:
    fetched = connection.run(f"cat {ADMIN_KUBECONFIG}", doing="reading the admin's kubeconfig")
    original, name = yaml.safe_load(fetched.stdout), context_name(config.services.cluster_id)
    # By address: the API server's name is known only to the machines.
    server = f"https://{config.master.address}:{API_PORT}"
    text = yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": name, "cluster": original["clusters"][0]["cluster"] | {"server": server}}
            ],
            "users": [{"name": name, "user": original["users"][0]["user"]}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
    )
    if not config.kubeconfig.exists() or config.kubeconfig.read_bytes() != text.encode():
        write_atomically(config.kubeconfig, text)
