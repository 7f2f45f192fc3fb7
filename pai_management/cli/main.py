"""The `paictl` command. Imports nothing heavy, so that `--help` is instant."""

import sys

import click

from pai_client.cli.root import LazyGroup, run_command

# Listed here so that the top-level help loads none of them.
COMMANDS = {
    "demo": "Try it all on throwaway machines on this host.",
    "up": "From a quick-start file to a running platform, in one command.",
    "cluster": "Put Kubernetes on the machines, look at it, take it off.",
    "service": "Start, stop and inspect the platform's services.",
    "machine": "Add, drain and remove machines, and replace their disks.",
    "doctor": "Find what is wrong with the cluster, and how to fix it.",
    "support-bundle": "Collect logs and findings into an archive, without secrets.",
    "agent": "Add, drain and take away agents: the machines' parts in the pools.",
    "image": "Build images, and get them to the cluster.",
    "admin": "Get back into the admin's account.",
    "config": "Generate, check and share a configuration folder.",
    "check": "The same as `config check`.",
    "bundle": "Fetch everything that the machines need.",
    "utility": "Run a command on the machines, or copy files to them.",
    "lab": "Throwaway Linux machines on this host.",
}


@click.group(cls=LazyGroup, package="pai_management.cli", summaries=COMMANDS)
@click.version_option(package_name="paictl")
def paictl() -> None:
    """Turn a list of Linux machines into a shared deep-learning cluster."""


def main() -> None:
    if sys.platform == "win32":  # Before a command's module looks for Unix's file locks.
        sys.exit(
            "error: paictl does not run on Windows: it needs Linux, or macOS without the lab.\n"
            "  fix: Use the dev-box container, or a Debian or Ubuntu VM. The lab needs the VM."
        )
    run_command(paictl)
