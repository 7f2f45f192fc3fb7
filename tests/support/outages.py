"""Links that are cut and power that fails, on the lab's machines."""

import json
from contextlib import contextmanager

from pai_management.lab import start_machine, stop_machine
from pai_management.progress import Progress
from tests.support.admin import eventually
from tests.support.lab import run_on


@contextmanager
def cut_off(machine, others, port=None):
    """Drops what the machine and its pods exchange with the others, or with that port of theirs.

    The rules are in the raw table, which comes before paictl's own chains.
    """
    rules = [
        f"{chain} {end} {other.address} {f'-p tcp {at} {port}' if port else ''} -j DROP"
        for other in others
        for chain, end, at in (
            ("PREROUTING", "-s", "--sport"),
            ("PREROUTING", "-d", "--dport"),
            ("OUTPUT", "-d", "--dport"),
        )
    ]
    run_on(machine, " && ".join(f"iptables -w -t raw -I {rule}" for rule in rules))
    try:
        yield
    finally:
        run_on(machine, " && ".join(f"iptables -w -t raw -D {rule}" for rule in rules))


def power_cut(machines):
    """Returns when sshd answers again. The host's page cache lives on, so no write is lost."""
    for switch in (stop_machine, start_machine):
        for machine in machines:
            switch(machine, Progress())


def await_services(admin, names, seconds=600):
    """Only looks. For its first moments Kubernetes still tells how things were before a restart."""

    def all_are_ready():
        done = admin.paictl("service", "status", "--json", check=False)
        rows = json.loads(done.stdout) if done.stdout.startswith("[") else []
        return set(names) <= {row["name"] for row in rows if row["state"] == "ready"}

    eventually(all_are_ready, seconds)
