"""Facts and preflight on 200 hosts. Every side logs in afresh with a key, 64 hosts at a time.

paictl, Ansible and pyinfra work through sudo. The hosts run no systemd, so what they are asked
about units fails at once.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import peers
from benchmarks.figures import Comparison, Figure, Growth, Profile, Target
from benchmarks.hosts import USER, Hosts, running_hosts
from benchmarks.timing import Usage, busy_seconds, middle, seconds_of

_HOSTS = 200


def measure(runs: int) -> Iterator[Figure]:
    rivals: dict[str, tuple[Callable[[Hosts], Usage], Target]] = {
        "Ansible": (_ansible, Target.faster(10)),
        "pyinfra": (_pyinfra, Target.at_most(1)),
        "A paramiko loop": (_paramiko_loop, Target.at_most(1.25)),
    }
    for delay_ms in (0, 50):
        work = f"Facts and preflight, {_HOSTS} hosts" + f", {delay_ms} ms away" * bool(delay_ms)
        with running_hosts(_HOSTS, delay_ms=delay_ms) as hosts:
            folder = hosts.configuration(_HOSTS)
            ours: list[Usage] = []
            theirs: dict[str, list[Usage]] = {name: [] for name in rivals}
            for _ in range(runs):
                ours.append(_paictl(hosts, folder))
                for name, (rival, _target) in rivals.items():
                    theirs[name].append(rival(hosts))
            for name, (_, target) in rivals.items():
                yield Comparison(work, seconds_of(ours), name, seconds_of(theirs[name]), target)
            if not delay_ms:
                usual = _paictl(hosts, hosts.configuration(_HOSTS // 10))
                tenfold = middle(ours).cost(f"{_HOSTS} hosts")
                yield Growth("Facts and preflight", usual.cost(f"{_HOSTS // 10} hosts"), tenfold)
                yield _processor_time("paictl", lambda: _paictl(hosts, folder))  # noqa: B023
                yield _processor_time("the paramiko loop", lambda: _paramiko_loop(hosts))


def _paictl(hosts: Hosts, folder: Path) -> Usage:
    return hosts.on_dev_box(sys.executable, "-m", "benchmarks.parts", "preflight", folder)


def _ansible(hosts: Hosts) -> Usage:
    inventory = {"all": {"hosts": dict.fromkeys(hosts.addresses), "vars": {"ansible_user": USER}}}
    with peers.ansible(inventory, hosts.server.key_file, hosts.known_hosts) as (command, variables):
        return hosts.on_dev_box(*command, peers.FOLDER / "preflight.yaml", variables=variables)


def _pyinfra(hosts: Hosts) -> Usage:
    login = ("--user", USER, "--key", hosts.server.key_file)
    keys = ("--data", f"ssh_known_hosts_file={hosts.known_hosts}")
    options = ("--yes", "--sudo", "--parallel", "64", *login, *keys)
    deploy = peers.FOLDER / "pyinfra_preflight.py"
    inventory = hosts.folder / "inventory.py"
    inventory.write_text(f"hosts = {hosts.addresses}")
    return hosts.on_dev_box(peers.program("pyinfra"), *options, inventory, deploy)


def _paramiko_loop(hosts: Hosts) -> Usage:
    arguments = (USER, hosts.server.key_file, hosts.known_hosts, *hosts.addresses)
    return hosts.on_dev_box(sys.executable, peers.FOLDER / "paramiko_loop.py", *arguments)


def _processor_time(side: str, run: Callable[[], Usage]) -> Profile:
    before = busy_seconds()
    own = run().cpu_seconds
    parts = [("on the dev-box", own), ("on the hosts", busy_seconds() - before - own)]
    return Profile(f"Processor time of {side}, {_HOSTS} hosts", parts)
