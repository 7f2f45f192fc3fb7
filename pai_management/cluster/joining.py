"""Workers join with a token that is made for this run and withdrawn when it ends."""

from concurrent.futures import Future
from contextlib import suppress

import yaml

from pai_formats.problems import PaiError
from pai_management.cluster import kubeadm
from pai_management.cluster.changes import Run
from pai_management.cluster.facts import CLUSTER_CA
from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT
from pai_management.cluster.target import API_NAME, Host
from pai_management.machine_paths import ADMIN_KUBECONFIG, API_PORT
from pai_management.remote import Connection

_TOKEN = f"{KUBERNETES_ENVIRONMENT}kubeadm --kubeconfig {ADMIN_KUBECONFIG} token"


class Invitation:
    """The master's thread issues it; the workers' threads, once prepared, wait for it."""

    def __init__(self, master: Connection) -> None:
        self._master = master
        self._token = ""
        self._discovery: Future[str | None] = Future()

    def issue(self) -> None:
        made = self._master.run(
            f"{_TOKEN} create --ttl 2h\nbase64 -w0 {CLUSTER_CA}", doing="making a join token"
        )
        self._token, authority = made.stdout.split()
        self._discovery.set_result(_kubeconfig(authority, self._token))

    def cancel_if_not_issued(self) -> None:
        if not self._discovery.done():
            self._discovery.set_result(None)

    def wait(self) -> str | None:
        """The credentials, or None if the master failed."""
        return self._discovery.result()

    def withdraw(self) -> None:
        if self._token:
            public_part = self._token.partition(".")[0]
            with suppress(PaiError):  # It expires anyway, and the run's own failure matters more.
                self._master.run(f"{_TOKEN} delete {public_part}", timeout=10)


def join(host: Host, discovery: str) -> Run:
    fix = (
        f"Check that it reaches {host.cluster.api_address} on port {API_PORT}, "
        "read `journalctl -u kubelet` on it, and run this again."
    )
    return Run("join the cluster", kubeadm.join_script(host, discovery), fix, timeout=300)


def _kubeconfig(authority: str, token: str) -> str:
    server = {"server": f"https://{API_NAME}:{API_PORT}", "certificate-authority-data": authority}
    return yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "join", "cluster": server}],
            "users": [{"name": "join", "user": {"token": token}}],
            "contexts": [{"name": "join", "context": {"cluster": "join", "user": "join"}}],
            "current-context": "join",
        }
    )
