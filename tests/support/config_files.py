"""Quick-start files and configuration folders for tests. No address here is ever dialled."""

import textwrap

import pytest

from pai_formats.problems import PaiError
from pai_management.config import (
    SeenMachine,
    load_configuration,
    read_quick_start,
    write_configuration,
)
from pai_management.progress import Progress

MACHINE_LIST = """\
machine-sku:
  small: {mem: 16, cpu: {vcore: 4}}
  large: {mem: 64Gi, cpu: {vcore: 16}, gpu: {type: Tesla K80, count: 4}}
machine-list:
  - {hostname: head, hostip: 192.0.2.1, machine-type: small, k8s-role: master, pai-master: "true"}
  - {hostname: one, hostip: 192.0.2.2, machine-type: large, k8s-role: worker, pai-worker: "true"}
  - {hostname: two, hostip: 192.0.2.3, machine-type: small, k8s-role: worker, pai-worker: "true"}
"""


class HeardProgress(Progress):
    def __init__(self):
        self.notes = []
        self.warnings = []

    def note(self, text):
        self.notes.append(text)

    def warn(self, problem):
        self.warnings.append(problem)


def quick_start_of(folder, text):
    file = folder / "quick-start.yaml"
    file.write_text(textwrap.dedent(text))
    return read_quick_start(file)


def seen_machines(quick_start, changes=()):
    """What SSH might find. `changes` has a dict of other facts for each of the first machines."""
    usual = {"cores": 8, "memory_mib": 32_000, "disk_gib": 500, "gpus": None}
    usual |= {"os": "debian12", "architecture": "amd64"}
    others = dict(enumerate(changes))
    return [
        SeenMachine(
            login=login,
            **usual | {"hostname": f"node-{index}", "address": login.host} | others.get(index, {}),
        )
        for index, login in enumerate(quick_start.logins)
    ]


def generate(folder, text, changes=(), *, force=False, recovered=None, progress=None):
    quick_start = quick_start_of(folder, text)
    seen = seen_machines(quick_start, changes)
    write_configuration(quick_start, seen, folder / "out", force, recovered, progress or Progress())
    return load_configuration(folder / "out")


def load(folder, cluster=MACHINE_LIST, **others):
    """`services="..."` is the text of services-configuration.yaml."""
    for kind, text in {"cluster": cluster, **others}.items():
        (folder / f"{kind}-configuration.yaml").write_text(textwrap.dedent(text))
    return load_configuration(folder)


def refusals(action, *arguments, **keywords):
    with pytest.raises(PaiError) as raised:
        action(*arguments, **keywords)
    return described(raised.value.problems)


def described(problems):
    """Each as `file-name:line: cause fix`."""
    assert all(problem.fix for problem in problems)
    return [f"{each.where.rpartition('/')[2]}: {each.cause} {each.fix}" for each in problems]
