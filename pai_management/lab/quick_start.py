"""The quick-start.yaml that describes a lab."""

import os

from pai_management.lab.model import CLUSTER_ID, KNOWN_HOSTS, USER, Lab

# (cores, GiB). The master holds the platform and, when it is alone, the jobs too.
_MASTER_SIZE = (4, 8)
_WORKER_SIZE = (2, 8)


def quick_start_text(lab: Lab, password: str, host_size: tuple[int, int]) -> str:
    machines = ""
    for machine in lab.machines:
        wanted = _MASTER_SIZE if machine.number == 1 else _WORKER_SIZE
        cores, memory = map(min, wanted, host_size)
        machines += f"  - {{host: {machine.address}, cores: {cores}, memory: {memory}Gi}}\n"
    return f"""\
# Written by `paictl lab up`, and deleted by `paictl lab down`.
cluster-id: {CLUSTER_ID}

# The first is the master. Each sees the whole host, so each is given a size.
machines:
{machines}
ssh-username: {USER}
ssh-password: "{password}"
ssh-known-hosts: {KNOWN_HOSTS}

# Only this host can reach the lab. A real cluster gets a generated password.
admin-password: admin-password
"""


def measure_host() -> tuple[int, int]:
    """Its cores, and its whole GiB of memory."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return os.cpu_count() or 1, max(1, memory >> 30)
