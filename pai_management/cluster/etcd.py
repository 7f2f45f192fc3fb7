"""etcd's members and snapshots, through etcdctl on a master."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from pai_formats.problems import PaiError, Problem
from pai_management.bundle import Bundle, ensure_files
from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT, assignments
from pai_management.machine_paths import BIN
from pai_management.progress import Progress
from pai_management.remote import Connection
from pai_management.remote.masters import QUORUM_FIX

_PKI = "/etc/kubernetes/pki/etcd"
ETCDCTL = (
    f"{BIN}/etcdctl --endpoints https://127.0.0.1:2379 --cacert {_PKI}/ca.crt "
    f"--cert {_PKI}/healthcheck-client.crt --key {_PKI}/healthcheck-client.key"
)
# etcdctl 3.5 still has the commands for snapshot files that etcdutl took over.
ETCDUTL = f'"$(command -v {BIN}/etcdutl || echo {BIN}/etcdctl)"'

# etcd refuses to change its members for some seconds after one of them has reconnected.
_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Member:
    id: str
    name: str
    """Its machine's node name, or its address if it was announced and never started."""
    address: str
    is_learner: bool
    """Added, and not yet given a vote."""
    is_healthy: bool
    """It answers, and knows a leader."""


class QuorumLostError(PaiError):
    """etcd can decide nothing, not even who its members are."""


def ensure_tools(master: Connection, bundle: Bundle, progress: Progress) -> None:
    if not bundle.master_files:
        fix = "Build it again with this paictl: paictl bundle build -p DIR -o FILE"
        raise PaiError(Problem("This bundle file is from before etcdctl was bundled.", fix))
    ensure_files(master, bundle.master_files, progress)


def members(master: Connection) -> list[Member]:
    # The second command fails if any member is dead, and still lists the others.
    said = master.run(
        f"{KUBERNETES_ENVIRONMENT}{ETCDCTL} member list -w json\n"
        f"{ETCDCTL} endpoint status --cluster -w json || true",
        check=False,
        doing="listing etcd's members",
    )
    if said.exit_code == 127:
        fix = "Install it with `paictl cluster k8s-bootup`."
        raise PaiError(Problem("etcdctl is not here.", fix, master.name))
    if said.exit_code:
        cause = "etcd does not answer here: it is down, or has lost its quorum."
        raise QuorumLostError(Problem(cause, QUORUM_FIX, master.name))
    return list(parse_members(said.stdout))


def parse_members(output: str) -> Iterator[Member]:
    listing, _, statuses = output.partition("\n")
    healthy = {
        entry["Status"]["header"]["member_id"]
        for entry in json.loads(statuses.strip() or "null") or ()
        if entry["Status"].get("leader")
    }
    for member in json.loads(listing)["members"]:
        address = urlsplit(member["peerURLs"][0]).hostname or ""
        yield Member(
            id=f"{member['ID']:x}",
            name=member.get("name") or address,
            address=address,
            is_learner=member.get("isLearner", False),
            is_healthy=member["ID"] in healthy,
        )


def has_quorum(members: Sequence[Member]) -> bool:
    voters = [member for member in members if not member.is_learner]
    return 2 * sum(voter.is_healthy for voter in voters) > len(voters)


def remove(master: Connection, member: Member) -> None:
    """`master` must be another member's machine."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        said = master.run(
            f"{KUBERNETES_ENVIRONMENT}{ETCDCTL} member remove {member.id}",
            check=False,
            doing=f"taking {member.name} out of etcd",
        )
        if not said.exit_code or "member not found" in said.stderr:
            return
        if time.monotonic() > deadline:
            fix = "Check the other masters with `paictl cluster status`, and run this again."
            raise master.failure(f"Could not take {member.name} out of etcd.", fix, said.stderr)
        time.sleep(1)


def snapshot(master: Connection, path: str) -> None:
    """Saves all of Kubernetes' objects to a file on the master, which only root can read."""
    script = f"""
        umask 077
        {ETCDCTL} --command-timeout=10m snapshot save "$path" >/dev/null
        {ETCDUTL} snapshot status "$path" >/dev/null
    """
    preamble = KUBERNETES_ENVIRONMENT + assignments(path=path)
    master.run(preamble + script, timeout=660, doing="taking a snapshot of etcd")
