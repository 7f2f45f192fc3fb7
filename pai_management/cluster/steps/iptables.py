"""The one package that the bundle cannot bring, because it must match the machine's kernel."""

from collections.abc import Iterator

from pai_management.cluster.changes import Change, Run
from pai_management.cluster.shell import assignments, script_text
from pai_management.cluster.target import Host

_LOCK_WAIT_SECONDS = 180


def install_iptables(host: Host) -> Iterator[Change]:
    if "iptables" in host.facts.programs:
        return
    yield Run(
        "install iptables",
        assignments(package="iptables", patience=_LOCK_WAIT_SECONDS)
        + script_text("install-package.sh"),
        fix="Install the iptables package on the machine yourself, then run this again.",
        timeout=2 * _LOCK_WAIT_SECONDS + 120,
    )
