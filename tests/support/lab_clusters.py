"""A cluster on some of the lab's machines, for tests that break it."""

from dataclasses import dataclass, field

import yaml

from pai_management.lab import require_lab
from tests.support.admin import Admin


@dataclass(frozen=True)
class Blueprint:
    machines: int
    spare: int = 0
    """Further machines that are booted, and left out of the cluster."""
    hadoop: bool = False
    services: tuple | None = ()
    """The arguments of `service start`. None leaves it at Kubernetes."""
    keys: dict = field(default_factory=dict)
    """Further keys of the quick-start file."""


def write_quick_start(machines, folder, keys=()):
    """The lab's quick-start file, cut down to these machines. The first is the master."""
    whole = yaml.safe_load(require_lab().quick_start.read_text())
    by_address = {entry["host"]: entry for entry in whole["machines"]}
    path = folder / "quick-start.yaml"
    path.touch(mode=0o600)
    listed = [by_address[machine.address] for machine in machines]
    path.write_text(yaml.safe_dump(whole | {"machines": listed} | dict(keys)))
    return path


def configure(blueprint, machines, home):
    admin = Admin(home / "cluster-configuration", home)
    quick_start = write_quick_start(machines[: blueprint.machines], home, blueprint.keys)
    admin.generate(quick_start, "--hadoop" if blueprint.hadoop else "--no-hadoop")
    return admin


def boot(blueprint, admin):
    admin.paictl("cluster", "k8s-bootup")
    if blueprint.services is not None:
        admin.paictl("service", "start", *blueprint.services)
    return admin
