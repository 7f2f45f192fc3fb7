"""Kubernetes' API, for an admin who has no configuration folder yet."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.config import Login
from pai_management.machine_paths import ADMIN_KUBECONFIG, API_PORT
from pai_management.remote import connect_all
from pai_management.services.access import StaleKubeconfigError, read_kubeconfig
from pai_management.services.api import Api


@contextmanager
def api_over_ssh(master: Login) -> Iterator[Api]:
    with connect_all([master]) as fleet:
        connection = fleet[master]
        script = f"[ ! -e {ADMIN_KUBECONFIG} ] || cat {ADMIN_KUBECONFIG}"
        kubeconfig = connection.run(script, doing="reading the admin's kubeconfig").stdout
        if not kubeconfig:
            cause = "It is not the master of a cluster."
            raise PaiError(Problem(cause, "Name a machine with `k8s-role: master`.", master.host))
        pool, _ = read_kubeconfig(kubeconfig.encode())
        with pool, connection.forward("127.0.0.1", API_PORT) as port:
            yield Api(pool, f"https://127.0.0.1:{port}")


@contextmanager
def api_by_kubeconfig(file: Path) -> Iterator[Api]:
    """Of its current context."""
    try:
        pool, server = read_kubeconfig(file.read_bytes())
    except StaleKubeconfigError:
        cause = "This is no kubeconfig, or it has no current context."
        fix = "Name the cluster's own with -c. `config pull` can use --from USER@MASTER instead."
        raise PaiError(Problem(cause, fix, str(file))) from None
    with pool:
        yield Api(pool, server)
