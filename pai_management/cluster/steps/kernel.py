"""Kernel modules and sysctls: loaded, made to last, and then checked."""

from collections.abc import Iterator

from pai_management.cluster.changes import Change, Run, WriteFile, fingerprint, outdated, record
from pai_management.cluster.managed_files import MODULES, SYSCTLS
from pai_management.cluster.target import Host

_MODULES = ("overlay", "br_netfilter")
_SYSCTLS = {
    "net.ipv4.ip_forward": "1",
    "net.bridge.bridge-nf-call-iptables": "1",
    # Give a silent peer up after 100 s. A write to the shared files would wait 15 minutes for it.
    "net.ipv4.tcp_retries2": "8",
}


def tune_kernel(host: Host) -> Iterator[Change]:
    facts = host.facts
    # A container shares its host's kernel, and may set only what belongs to its own network.
    modules = () if facts.is_container else _MODULES
    files = [WriteFile(SYSCTLS, "".join(f"{key} = {value}\n" for key, value in _SYSCTLS.items()))]
    if modules:
        files.append(WriteFile(MODULES, "".join(f"{module}\n" for module in modules)))
    yield from outdated(facts, *files)

    inputs = fingerprint(*(file.content for file in files))
    if facts.applied.get("kernel") == inputs and _SYSCTLS.items() <= facts.sysctls.items():
        return
    lines = [f"modprobe {module}" for module in modules]
    lines += [f"echo {v} > /proc/sys/{key.replace('.', '/')}" for key, v in _SYSCTLS.items()]
    yield Run(
        "set forwarding, bridge filtering and TCP's patience",
        "\n".join(lines) + record("kernel", inputs),
        fix=(
            "Run `modprobe br_netfilter` on this container's host, then run this again."
            if facts.is_container
            else "Install the modules of the running kernel, or reboot into the installed one."
        ),
    )
