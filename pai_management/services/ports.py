"""Finding a host port that is already held, before a service trips over it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from pai_formats.problems import PaiError, Problem
from pai_management.config import Configuration, Machine
from pai_management.progress import Progress
from pai_management.remote import Connection

# Each listening socket, followed on its line by the cgroup of a process that holds it.
LISTENERS_SCRIPT = """
ss -Hltnp {filter} | while read -r _ _ _ address _ users; do
    pid=${{users#*pid=}}
    echo "$address $users $(cat "/proc/${{pid%%,*}}/cgroup" 2>/dev/null | tr '\\n' ' ')"
done
"""


class HeldPortError(PaiError): ...


def claim_ports(claims: Collection[tuple[Machine, int, str]]) -> dict[Machine, dict[int, str]]:
    """Each machine's ports, with the service that wants each."""
    wanted: dict[Machine, dict[int, str]] = {}
    for machine, port, name in claims:
        if (other := wanted.setdefault(machine, {}).setdefault(port, name)) != name:
            fix = "Give one of them another port in services-configuration.yaml."
            raise PaiError(Problem(f"{other} and {name} both want port {port}.", fix))
    return wanted


def without_held_det_port(
    config: Configuration, master: Connection, pods: Collection[str], progress: Progress
) -> Configuration:
    """Many programs like port 8080, Determined among them, and the platform can do without it."""
    sections = config.services.sections
    try:
        if port := int(str(sections["pylon"]["det-port"])):
            check_ports(master, {port: "`det`"}, pods)
    except HeldPortError as error:
        fix = "Stop that program or set `pylon.det-port`, and run `paictl service refresh`."
        held = error.problems[0]
        progress.warn(replace(held, cause=f"{held.cause} All else will work.", fix=fix))
        sections = {**sections, "pylon": {**sections["pylon"], "det-port": 0}}
        return replace(config, services=replace(config.services, sections=sections))
    return config


def without_ports(
    held: Collection[tuple[str, Problem]], dispensable: Collection[str], progress: Progress
) -> set[str]:
    """The services to leave out. A held port of any other refuses the whole start."""
    if refusals := [problem for name, problem in held if name not in dispensable]:
        raise HeldPortError(*refusals)
    one_for_each = dict(held)
    for name, problem in one_for_each.items():
        cause = f"{problem.cause} So {name} is not started. All else will work."
        progress.warn(replace(problem, cause=cause))
    return set(one_for_each)


def check_ports(connection: Connection, wanted: Mapping[int, str], pods: Collection[str]) -> None:
    if held := held_ports(connection, wanted, pods):
        raise HeldPortError(*held.values())


def held_ports(
    connection: Connection, wanted: Mapping[int, str], pods: Collection[str]
) -> dict[int, Problem]:
    """`pods` are the ids of the platform's own pods, which may hold the ports."""
    only = " or ".join(f"sport = :{port}" for port in wanted)
    script = LISTENERS_SCRIPT.format(filter=f"'{only}'")
    held: dict[int, Problem] = {}
    for line in connection.run(script, doing="looking at its ports").stdout.splitlines():
        # systemd writes the hyphens of a pod's id as underscores.
        if any(uid in line.replace("_", "-") for uid in pods):
            continue
        port = int(line.split()[0].rpartition(":")[2])
        process = re.search(r'"(.*?)",pid=(\d+)', line)
        holder = f"{process[1]} (process {process[2]})" if process else "another program"
        held[port] = Problem(
            f"{wanted[port]} needs port {port}, which {holder} is listening on.",
            f"Stop that program, or give {wanted[port]} another port in "
            "services-configuration.yaml.",
            connection.name,
        )
    return held
