"""The guard of engines that believe whoever reaches them, such as HDFS and YARN.

paictl gives each guarded pod a volume: a file in `PERMITS`, without which kubelet does not start
it. The agent makes that file once the pod's ports are closed, so they are never open meanwhile.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from ipaddress import IPv4Network
from pathlib import Path

from pai_platform.firewall.members import (
    SPARK_LABEL,
    SPARK_WORKERS,
    Machine,
    Manifest,
    Pod,
    Ports,
    declared_ports,
)

GUARDED = "pai/guarded"
PERMIT_VOLUME = "pai-guard"
PERMITS = Path("/run/paictl-firewall")

# Deleting a table that does not exist is an error, and adding one that does is not.
REMOVAL = "add table inet paictl_guard\ndelete table inet paictl_guard\n"
_TABLE = """\
table inet paictl_guard {{
    chain input {{
        type filter hook input priority filter;
        iif lo accept
        ct direction reply accept
        {rules}
    }}
    chain output {{
        type filter hook output priority filter;
        {fence}
    }}
}}
"""


@dataclass(frozen=True)
class Guarded:
    ports: frozenset[Ports]
    permit: str | None
    """None if a port is misspelt, since the pod would then listen on an open one."""
    spark_master_group: int | None = None


def read_guarded(pod: Manifest) -> Guarded | None:
    """From the moment that it is given a machine, which is before it can listen."""
    volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
    if not (permit := volumes.get(PERMIT_VOLUME, {}).get("hostPath")):
        return None
    ports = declared_ports(pod["metadata"], GUARDED)
    words = set(pod["metadata"].get("annotations", {}).get(GUARDED, "").replace(",", " ").split())
    name = Path(permit["path"]).name if len(ports) == len(words) else None
    if pod["metadata"].get("labels", {}).get(SPARK_LABEL) == "master":
        return Guarded(ports, name, pod["spec"].get("securityContext", {}).get("runAsGroup"))
    return Guarded(ports, name)


def render_guard(
    pods: Collection[Guarded],
    machines: Collection[Machine],
    pod_range: IPv4Network,
    admitted: Collection[IPv4Network],
    members: Collection[Pod],
) -> str:
    if not pods:
        return REMOVAL
    hosts = ", ".join(sorted(str(address) for each in machines for address in each.addresses))
    rules = [
        # A task that calls a machine's second address passes for its own machine, unjudged.
        f"ip saddr {{ {hosts} }} ip daddr {{ {hosts} }} accept",
        f"ip saddr {pod_range} ip daddr {{ {hosts} }} accept",
        *(f"ip saddr {network} accept" for network in admitted),
        *(f"{ports} reject" for ports in sorted({ports for pod in pods for ports in pod.ports})),
    ]
    fence = [rule for pod in pods for rule in _fence(pod, pod_range, members)]
    return REMOVAL + _TABLE.format(rules="\n        ".join(rules), fence="\n        ".join(fence))


def _fence(pod: Guarded, pod_range: IPv4Network, members: Collection[Pod]) -> Iterator[str]:
    """Spark's master fetches any address that a driver names as its page, and shows it to users.

    It does so from the master machine, which everything trusts. So it may call only Spark.
    """
    if pod.spark_master_group is None:
        return
    # Only TCP, since the tunnel's own packets count as those of the socket that they carry.
    calls = f"meta skgid {pod.spark_master_group} meta l4proto tcp ct direction original"
    of_spark = (each for each in members if each.is_spark_driver or each.attempt == SPARK_WORKERS)
    if addresses := sorted({str(each.address) for each in of_spark if not each.on_host_network}):
        yield f"{calls} ip daddr {{ {', '.join(addresses)} }} accept"
    for ports in sorted(pod.ports):  # Drivers in dev-boxes listen on these.
        yield f"{calls} ip daddr != {pod_range} {ports} accept"
    yield f"{calls} reject with tcp reset"


def withdraw_permits(kept: Collection[Guarded] = ()) -> None:
    """Before the rules change."""
    for file in set(PERMITS.iterdir()) - _permits(kept):
        file.unlink()


def grant_permits(pods: Collection[Guarded]) -> None:
    """After the rules have changed."""
    for file in _permits(pods):
        file.touch()


def _permits(pods: Collection[Guarded]) -> set[Path]:
    return {PERMITS / pod.permit for pod in pods if pod.permit}
