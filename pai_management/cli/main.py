"""The `paictl` command. Imports nothing heavy, so that `--help` is instant."""

import click

from pai_client.cli.root import LazyGroup, run_command

# Listed here so that the top-level help loads none of them.
COMMANDS = {
    "demo": "Try it all on throwaway machines on this host.",
    "cluster": "Put Kubernetes on the machines, look at it, take it off.",
    "service": "Start, stop and inspect the platform's services.",
    "image": "Build images, and get them to the cluster.",
    "config": "Generate and check a configuration folder.",
    "check": "The same as `config check`.",
    "bundle": "Fetch everything that the machines need.",
    "lab": "Throwaway Linux machines on this host.",
}


@click.group(cls=LazyGroup, package="pai_management.cli", summaries=COMMANDS)
@click.version_option(package_name="paictl")
def paictl() -> None:
    """Turn a list of Linux machines into a shared deep-learning cluster."""


def main() -> None:
    run_command(paictl)
