"""The files of a configuration folder."""

MACHINES = "cluster-configuration.yaml"
KUBERNETES = "kubernetes-configuration.yaml"
SERVICES = "services-configuration.yaml"
ROLES = "k8s-role-definition.yaml"
SECRETS = "secrets.yaml"

# Of OpenPAI's later releases: read, and never written.
LAYOUT = "layout.yaml"
INSTALLER = "config.yaml"
MASTER_TABLE = "master.csv"
WORKER_TABLE = "worker.csv"

MACHINE_LISTS = (MACHINES, LAYOUT, MASTER_TABLE)


def usual_name(name: str) -> str:
    """`Layout.yml` is a `layout.yaml`."""
    return name.lower().replace(".yml", ".yaml")
