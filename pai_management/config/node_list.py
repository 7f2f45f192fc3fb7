"""node-list.yaml: OpenPAI's file of the machines to add or remove."""

from dataclasses import replace
from pathlib import Path

from pai_management.config import checks
from pai_management.config.draft import Draft
from pai_management.config.findings import Findings
from pai_management.config.loading import machine_defaults
from pai_management.config.machine_file import read_machine_file
from pai_management.config.model import Configuration, Machine
from pai_management.progress import Progress


def read_node_list(file: Path, config: Configuration, progress: Progress) -> list[Machine]:
    """It is shaped as the list of machines is, and may draw on that one's logins and types."""
    findings, machines = Findings(), []
    with findings.collecting():
        defaults = machine_defaults(config.folder)
        machines = read_machine_file(Draft.of(file, findings), defaults, file.parent, findings)
        checks.check_machines(machines, findings)
    if findings.errors:
        raise findings.failure()
    for warning in findings.shown_warnings():
        progress.warn(warning)
    return [machine if machine.roles else replace(machine, takes_jobs=True) for machine in machines]
