"""The `paictl` command. Imports nothing heavy, so that `--help` is instant."""

import importlib
import sys

import click

# Listed here so that the top-level help loads none of them.
COMMANDS = {
    "demo": "Try it all on throwaway machines on this host.",
    "cluster": "Put Kubernetes on the machines, look at it, take it off.",
    "service": "Start, stop and inspect the platform's services.",
    "config": "Generate and check a configuration folder.",
    "check": "The same as `config check`.",
    "bundle": "Fetch everything that the machines need.",
    "lab": "Throwaway Linux machines on this host.",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        home = "config" if cmd_name == "check" else cmd_name
        module = importlib.import_module(f"pai_management.cli.{home}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="paictl")
def paictl() -> None:
    """Turn a list of Linux machines into a shared deep-learning cluster."""


def main() -> None:
    try:
        paictl(prog_name="paictl")
    except Exception as error:
        from pai_management.cli.output import print_failure

        print_failure(error)
        sys.exit(1)
