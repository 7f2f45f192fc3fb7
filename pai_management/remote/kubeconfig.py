"""The admin's credentials for Kubernetes, copied from a master into the configuration folder."""

import yaml

from pai_formats.problems import PaiError, Problem
from pai_management.config.model import Configuration, Machine
from pai_management.local_files import write_atomically
from pai_management.machine_paths import ADMIN_KUBECONFIG, API_PORT
from pai_management.remote.connection import Connection


def context_name(cluster_id: str) -> str:
    return f"paictl-{cluster_id}"


def require_kubernetes(connection: Connection, config: Configuration) -> None:
    script = f"if [ -f {ADMIN_KUBECONFIG} ]; then echo yes; fi"
    if not connection.run(script, doing="looking for Kubernetes").stdout:
        fix = f"Run this first: paictl cluster k8s-bootup -p {config.folder}"
        raise PaiError(Problem("There is no Kubernetes here yet.", fix, config.master.hostname))


def fetch_kubeconfig(
    connection: Connection, config: Configuration, master: Machine | None = None
) -> None:
    """The current context leads to `master`, the connection's machine, by default the first.

    A context can name only one server, so each of several masters also gets its own.
    """
    require_kubernetes(connection, config)
    fetched = connection.run(f"cat {ADMIN_KUBECONFIG}", doing="reading the admin's kubeconfig")
    original, name = yaml.safe_load(fetched.stdout), context_name(config.services.cluster_id)
    servers = {name: master or config.master}
    if len(config.masters) > 1:
        servers |= {f"{name}@{each.node_name}": each for each in config.masters}

    def cluster(server: Machine) -> dict[str, str]:
        # By address: the API server's name is known only to the machines.
        url = f"https://{server.address}:{API_PORT}"
        return {**original["clusters"][0]["cluster"], "server": url}

    text = yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": key, "cluster": cluster(servers[key])} for key in servers],
            "users": [{"name": name, "user": original["users"][0]["user"]}],
            "contexts": [
                {"name": key, "context": {"cluster": key, "user": name}} for key in servers
            ],
            "current-context": name,
        }
    )
    if not config.kubeconfig.exists() or config.kubeconfig.read_bytes() != text.encode():
        write_atomically(config.kubeconfig, text)
