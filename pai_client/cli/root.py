"""The root of a command line. Imports nothing heavy, so that `--help` is instant."""

import sys
from collections.abc import Mapping
from typing import Any

import click

from pai_client.importing import import_for_good


class LazyGroup(click.Group):
    """Loads the command NAME from the module `package.NAME`, and only when it is run."""

    def __init__(self, package: str, summaries: Mapping[str, str], **settings: Any) -> None:
        super().__init__(context_settings={"help_option_names": ["-h", "--help"]}, **settings)
        self._package = package
        self._summaries = summaries

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._summaries)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._summaries:
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(import_for_good(f"{self._package}.{name}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(self._summaries.items()))


def run_command(command: click.Command) -> None:
    try:
        command(prog_name=command.name)
    except Exception as error:
        from pai_client.cli.output import print_failure

        print_failure(error)
        sys.exit(1)
