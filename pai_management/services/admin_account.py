"""Getting the admin back into the platform, by way of root on the master."""

from pai_formats.problems import PaiError, Problem
from pai_management.config import resolve_secrets
from pai_management.machine_paths import KUBECTL
from pai_management.progress import Progress
from pai_management.remote.masters import answering_master
from pai_management.services.access import Cluster
from pai_management.services.manifests import NAMESPACE
from pai_management.services.starting import stored_secrets

_RESET = (
    f"{KUBECTL} --namespace {NAMESPACE} exec --stdin --pod-running-timeout=10s "
    "deployment/rest-server -- python3 -m pai_platform reset-admin"
)


def reset_admin_password(cluster: Cluster, progress: Progress) -> str:
    """To the one in the configuration folder. Returns the admin's name."""
    config = cluster.config
    password = resolve_secrets(config, stored_secrets(cluster.api), progress).admin_password
    master = answering_master(config, cluster.fleet)
    done = cluster.fleet[master.login].run(
        _RESET, stdin=password.encode(), check=False, doing="resetting the admin's password"
    )
    if done.exit_code:
        cause = "The password was not reset. That needs the REST server and its database."
        fix = f"Start them with: paictl service start -p {config.folder}"
        raise PaiError(Problem(cause, fix, master.hostname, done.stderr[-2000:]))
    return done.stdout.strip()
