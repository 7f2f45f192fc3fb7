"""generate-configuration's part on the machines: what each one is, and a live cluster's secrets."""

import base64
from ipaddress import ip_address
from pathlib import Path

from pai_formats.problems import Problem
from pai_management.cluster.facts import Facts
from pai_management.cluster.read_facts import read_facts
from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT
from pai_management.cluster.survey import count_machines
from pai_management.cluster.target import CLUSTER_LINKS, has_joined
from pai_management.config import QuickStart, Secrets, SeenMachine, write_configuration
from pai_management.config.model import Login
from pai_management.machine_paths import KUBECTL
from pai_management.progress import Progress
from pai_management.remote import Connection, connect_all, for_each


def generate_configuration(
    quick_start: QuickStart, folder: Path, progress: Progress, *, force: bool, hadoop: bool | None
) -> list[SeenMachine]:
    seen, recovered = read_machines(quick_start, progress)
    write_configuration(quick_start, seen, folder, force, recovered, progress, hadoop)
    return seen


def read_machines(
    quick_start: QuickStart, progress: Progress
) -> tuple[list[SeenMachine], Secrets | None]:
    """With the secrets of the cluster that they run already, if they do."""
    logins = quick_start.logins
    with connect_all(logins) as fleet:

        def look(login: Login) -> tuple[SeenMachine, Facts]:
            facts = read_facts(fleet[login])
            return describe_machine(login, facts, fleet[login].peer_address), facts

        with progress.step(f"Read {count_machines(len(logins))}"):
            results = for_each(logins, look)
        masters = results[: quick_start.keys.masters]
        live = [seen.login for seen, facts in masters if facts.membership and has_joined(facts)]
        recovered = _recover_secrets(fleet[live[0]], progress) if live else None
    return [machine for machine, _ in results], recovered


def describe_machine(login: Login, facts: Facts, dialled: str) -> SeenMachine:
    return SeenMachine(
        login=login,
        hostname=facts.hostname,
        address=cluster_address(facts, dialled),
        cores=facts.cores,
        memory_mib=facts.memory_mib,
        disk_gib=facts.disk.size_mib // 1024,
        os=facts.system.label,
        architecture=facts.architecture,
        gpus=facts.gpus,
    )


def cluster_address(facts: Facts, dialled: str) -> str:
    """The address that paictl dialled, unless that was a forwarded port or a NAT's outside."""
    if facts.membership:
        return facts.membership.address
    if facts.link_of(dialled) and not ip_address(dialled).is_loopback:
        return dialled
    own = (
        str(address.interface.ip)
        for address in facts.addresses
        if address.link not in ("lo", "docker0", *CLUSTER_LINKS)
    )
    return next(own, dialled)


def _recover_secrets(master: Connection, progress: Progress) -> Secrets | None:
    read = master.run(
        f"{KUBERNETES_ENVIRONMENT}{KUBECTL} --namespace pai get secret pai-secrets "
        r"--ignore-not-found --request-timeout=10s -o 'jsonpath={.data.secrets\.json}'",
        check=False,
    )
    if read.exit_code:
        cause = "A cluster is installed here, but its secrets cannot be read."
        fix = "New ones are made, and the next `service start` puts them in force."
        progress.warn(Problem(cause, fix, master.name, read.stderr))
    return Secrets.from_json(base64.b64decode(read.stdout).decode()) if read.stdout else None
