"""What is wrong, and which of it merely follows from something else."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from pai_formats.problems import Problem
from pai_management.cluster.changes import Change, Run
from pai_management.config import Machine


class Part(Enum):
    """What one finding can break and another rely on."""

    SYSTEM = auto()
    """Of a machine: the disks, programs and settings that its units stand on."""
    RUNTIME = auto()
    PODS = auto()
    NETWORK = auto()
    DATA = auto()
    GPUS = auto()
    ETCD = auto()
    API = auto()
    DNS = auto()
    SERVICE = auto()

    def of(self, *names: str) -> frozenset[tuple["Part", str]]:
        return frozenset((self, name) for name in names)


Parts = frozenset[tuple[Part, str]]

API = Part.API.of("the cluster")
DNS = Part.DNS.of("the cluster")


def all_of(*names: str) -> Parts:
    """Everything on these machines."""
    kinds = (Part.SYSTEM, Part.RUNTIME, Part.PODS, Part.NETWORK, Part.DATA, Part.ETCD)
    return frozenset((kind, name) for kind in kinds for name in names)


@dataclass(frozen=True)
class Remedy:
    """What `--fix` may do unasked: it loses no data, ends no job and applies no new setting."""

    machine: Machine
    changes: Sequence[Change]

    @classmethod
    def running(cls, machine: Machine, summary: str, script: str) -> "Remedy":
        return cls(machine, [Run(summary, script, "Mend what this names, and run this again.")])

    @property
    def summary(self) -> str:
        return f"{', '.join(change.summary for change in self.changes)} on {self.machine.node_name}"


@dataclass(frozen=True)
class Finding:
    code: str
    """For scripts. docs/doctor.md lists them."""
    where: str
    cause: str
    fix: str
    """A command that starts with `sudo` is for the machine in `where`."""
    detail: str = ""
    is_warning: bool = False
    remedy: Remedy | None = None
    breaks: Parts = frozenset()
    needs: Parts = frozenset()
    symptoms: tuple["Finding", ...] = ()

    @classmethod
    def of(cls, code: str, problem: Problem, **more: Any) -> "Finding":
        found = cls(code, problem.where, problem.cause, problem.fix, problem.detail)
        return replace(found, **more)

    @property
    def severity(self) -> str:
        return "warning" if self.is_warning else "fault"

    def as_data(self) -> dict[str, object]:
        return {
            "code": self.code,
            "severity": self.severity,
            "where": self.where,
            "cause": self.cause,
            "fix": self.fix,
            "detail": self.detail,
            "fixable": self.remedy is not None,
            "symptoms": [
                {"code": each.code, "where": each.where, "cause": each.cause}
                for each in self.symptoms
            ],
        }


def root_causes(findings: Iterable[Finding]) -> list[Finding]:
    """Those that need nothing which an earlier one broke, each with all that follows from it."""
    families: list[list[Finding]] = []
    for finding in findings:
        causes = (f for f in families if any(finding.needs & each.breaks for each in f))
        if family := next(causes, None):
            family.append(finding)
        else:
            families.append([finding])
    roots = (
        replace(family[0], symptoms=tuple(family[1:]), is_warning=all(f.is_warning for f in family))
        for family in families
    )
    return sorted(roots, key=lambda root: root.is_warning)


def listed(words: Collection[str], most: int = 5) -> str:
    shown = list(words)[:most]
    if len(words) > most:
        shown.append(f"{len(words) - most} more")
    return " and ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))
