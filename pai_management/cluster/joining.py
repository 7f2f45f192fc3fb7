"""Machines join with a token that is made for this run and withdrawn when it ends."""

import secrets
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress

import yaml

from pai_formats.problems import PaiError
from pai_management.cluster import kubeadm
from pai_management.cluster.changes import Change, Run, record
from pai_management.cluster.facts import CLUSTER_CA
from pai_management.cluster.managed_files import APPLIED, KUBEADM_UNFINISHED, KUBELET_UNIT
from pai_management.cluster.manifests import API_FIX
from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT, assignments
from pai_management.cluster.target import API_NAME, Host
from pai_management.machine_paths import ADMIN_KUBECONFIG, API_PORT, KUBECTL
from pai_management.progress import Progress
from pai_management.remote import Connection, Fleet

_TOKEN = f"kubeadm --kubeconfig {ADMIN_KUBECONFIG} token"
# The record outlives a run that is killed, and tells the next one which token to withdraw.
_WORK = "invitation"
_WITHDRAW = f"""{KUBERNETES_ENVIRONMENT}
tokens=$({_TOKEN} list)
echo "$tokens" | grep -wF "$(cat {APPLIED}/{_WORK})" | cut -d. -f1 | xargs -r {_TOKEN} delete
rm {APPLIED}/{_WORK}
"""
# kubeadm refuses the name of a node that is Ready, even to the machine that it belongs to.
_DISOWN_NODE = f"""
own='{{.status.addresses[?(@.type=="InternalIP")].address}}'
if [ "$({KUBECTL} get node "$name" --ignore-not-found -o "jsonpath=$own")" = "$address" ]; then
    {KUBECTL} patch node "$name" --subresource=status \\
        -p '{{"status": {{"conditions": [{{"type": "Ready", "status": "Unknown"}}]}}}}'
fi
"""


class Invitation:
    """The master's thread issues it; the others' threads, once prepared, wait for it."""

    def __init__(self, master: Connection) -> None:
        self._master = master
        self._is_issued = False
        self._discovery: Future[str | None] = Future()

    def issue(self) -> None:
        mark = f"paictl_{secrets.token_hex(4)}"
        create = f"{_TOKEN} create --ttl 2h --description {mark}\nbase64 -w0 {CLUSTER_CA}"
        made = self._master.run(
            KUBERNETES_ENVIRONMENT + record(_WORK, mark) + create, doing="making a join token"
        )
        token, authority = made.stdout.split()
        self._is_issued = True
        self._discovery.set_result(_kubeconfig(authority, token))

    def cancel_if_not_issued(self) -> None:
        if not self._discovery.done():
            self._discovery.set_result(None)

    def wait(self) -> str | None:
        """The credentials, or None if the master failed."""
        return self._discovery.result()

    def withdraw(self) -> None:
        if self._is_issued:
            with suppress(PaiError):  # The next run does it, and this one's failure matters more.
                self._master.run(_WITHDRAW, timeout=20)


def withdraw_leftover_token(host: Host) -> Iterator[Change]:
    if _WORK in host.facts.applied and not host.awaits_promotion:
        yield Run("withdraw the join token of an interrupted run", _WITHDRAW, API_FIX)


def join(host: Host, discovery: str, fleet: Fleet, progress: Progress) -> None:
    cluster, connection = host.cluster, fleet[host.machine.login]
    if host.name in (cluster.survey.nodes or {}) or KUBEADM_UNFINISHED in host.facts.paths:
        connection.run(f"systemctl stop {KUBELET_UNIT}", doing="stopping kubelet")
        values = assignments(name=host.name, address=host.machine.address)
        disown = Run(
            f"let {host.name} join again", KUBERNETES_ENVIRONMENT + values + _DISOWN_NODE, API_FIX
        )
        disown.apply(fleet[cluster.master.machine.login], progress)

    servers = "the masters" if cluster.config.needs_balancer else cluster.api_address
    fix = (
        f"Check that it reaches {servers} on port {API_PORT}, "
        "read `journalctl -u kubelet` on it, and run this again."
    )
    Run("join the cluster", kubeadm.join_script(host, discovery), fix, 300).apply(
        connection, progress
    )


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
