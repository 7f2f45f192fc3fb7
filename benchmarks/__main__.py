"""Measures paictl beside its peers. As root, on a machine that does nothing else."""

import importlib
import os
import sys
import tempfile

import click

from benchmarks.figures import Figure, row, tables
from pai_management import lab

BENCHMARKS = (
    "help_text",
    "preflight",
    "sending",
    "deciding",
    "job_rate",
    "bootup",
    "platform_work",
)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(BENCHMARKS))
@click.option("--runs", default=3, show_default=True, type=click.IntRange(min=1))
def main(names: tuple[str, ...], runs: int) -> None:
    if os.geteuid() != 0:
        sys.exit("The benchmarks make namespaces and lab machines. Run them as root.")
    if lab.current_lab():
        sys.exit("A lab is up. Run `paictl lab down` first.")
    figures: list[Figure] = []
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        # The admin's own kubectl, and the folder that paictl last used, stay as they are.
        os.environ |= {"KUBECONFIG": f"{scratch}/kubeconfig", "XDG_STATE_HOME": scratch}
        os.environ["PAI_CONFIG"] = ""
        for name in names or BENCHMARKS:
            for figure in importlib.import_module(f"benchmarks.{name}").measure(runs):
                print(row(figure.cells()), file=sys.stderr, flush=True)
                figures.append(figure)
    print(tables(figures))


if __name__ == "__main__":
    main()
