"""`paictl doctor`."""

import sys
import textwrap
from contextlib import nullcontext
from pathlib import Path

import click
from rich.text import Text

from pai_formats.problems import Problem
from pai_management.cli import options
from pai_management.cli.output import print_json, print_warning, stdout, terminal_progress
from pai_management.doctor import Diagnosis, Finding, diagnose, fix
from pai_management.progress import Progress
from pai_management.remote import connect_all

_SYMPTOMS_SHOWN = 3


class _OnlyWarnings(Progress):
    def warn(self, problem: Problem) -> None:
        print_warning(problem)


@click.command()
@options.config_path
@click.option("--fix", "fixes", is_flag=True, help="Mend what is safe to mend, and look again.")
@click.option("--dry-run", is_flag=True, help="Show what --fix would do.")
@options.as_json
def doctor(folder: Path, fixes: bool, dry_run: bool, as_json: bool) -> None:
    """Find what is wrong with the cluster, why, and how to fix it.

    Changes nothing without --fix. Exits with 1 if there is a fault, and with 0 on warnings alone.
    """
    config = options.open_configuration(folder)
    with (
        nullcontext(_OnlyWarnings()) if as_json else terminal_progress() as progress,
        connect_all(machine.login for machine in config.machines) as fleet,
    ):
        if fixes and not dry_run:
            done, diagnosis = fix(config, fleet, progress)
        else:
            done, diagnosis = [], diagnose(config, fleet, progress)
    if as_json:
        print_json(diagnosis.as_data() | {"fixed": done})
    else:
        _print_diagnosis(diagnosis)
        if dry_run:
            _print_remedies(diagnosis)
        elif not fixes and (count := sum(bool(each.remedy) for each in diagnosis.findings)):
            click.echo(f"`paictl doctor --fix` mends {count} of them.")
    sys.exit(1 if diagnosis.faults else 0)


def _print_diagnosis(diagnosis: Diagnosis) -> None:
    for finding in diagnosis.findings:
        stdout.print(_describe(finding))
    click.echo()
    for gap in diagnosis.unchecked:
        click.echo(f"Not checked: {gap}")
    faults = len(diagnosis.faults)
    counts = {"fault": faults, "warning": len(diagnosis.findings) - faults}
    found = " and ".join(f"{n} {word}{'s' * (n > 1)}" for word, n in counts.items() if n)
    click.echo(f"Found {found}." if found else "Found nothing wrong.")


def _print_remedies(diagnosis: Diagnosis) -> None:
    for summary in dict.fromkeys(each.remedy.summary for each in diagnosis.findings if each.remedy):
        click.echo(f"--fix would {summary}")
    click.echo("This was a dry run: nothing was changed.")


def _describe(finding: Finding) -> Text:
    colour = "bold yellow" if finding.is_warning else "bold red"
    text = Text.assemble((f"\n{finding.severity}: ", colour), f"{finding.where}: {finding.cause}")
    if finding.detail:
        text.append("\n" + textwrap.indent(finding.detail, "  | ", lambda _: True), "dim")
    text.append("\n  fix: ", "bold").append(finding.fix)
    for symptom in finding.symptoms[:_SYMPTOMS_SHOWN]:
        text.append(f"\n  explains: {symptom.where}: {symptom.cause}", "dim")
    if (more := len(finding.symptoms) - _SYMPTOMS_SHOWN) > 0:
        text.append(f"\n  explains: {more} more, which --json lists", "dim")
    return text
