"""`paictl lab`: throwaway Linux machines on this host."""

import os
import sys

import click

from pai_management import lab as library
from pai_management.cli.output import print_table, terminal_progress

_FOLDER = "lab-configuration"


@click.group()
def lab() -> None:
    """Throwaway Linux machines on this host."""
    library.require_linux()


@lab.command()
@click.option("--machines", type=int, metavar="N", help="How many, from 1 to 16.  [default: 3]")
@click.option(
    "--os",
    "system_list",
    metavar="NAME[,NAME...]",
    default="",
    help="debian-12 (the default) or debian-13: one for all machines, or one for each.",
)
@click.option(
    "--package",
    "packages",
    metavar="NAME",
    multiple=True,
    help="A Debian package for every machine, with its services off. Repeat it for more.",
)
def up(machines: int | None, system_list: str, packages: tuple[str, ...]) -> None:
    """Start the machines, and write a quick-start.yaml for them."""
    systems = system_list.lower().replace(",", " ").split()
    library.check_request(machines, systems, packages)
    library.ask_for_sudo()
    with terminal_progress() as progress:
        running = library.up(progress, machines, systems, packages)
    click.echo()
    _print_machines(running)
    click.echo(f"""
Next:
  paictl cluster generate-configuration -i {running.quick_start} -o {_FOLDER}
  paictl cluster k8s-bootup -p {_FOLDER}
  paictl service start -p {_FOLDER}
When you are done:
  paictl lab down""")


@lab.command()
def status() -> None:
    """List the machines. Fails if the lab is down."""
    running = library.require_lab()
    _print_machines(running)
    click.echo(f"\nQuick start: {running.quick_start}")
    for (address, port), local_port in library.exposed_ports().items():
        click.echo(f"127.0.0.1:{local_port} leads to {address}:{port}")


@lab.command(context_settings={"allow_interspersed_args": False})
@click.option("--root", is_flag=True, help="Log in as the machine's root.")
@click.argument("machine", default="lab-1")
@click.argument("command", nargs=-1)
def ssh(root: bool, machine: str, command: tuple[str, ...]) -> None:
    """Open a shell on MACHINE (lab-1 by default), or run COMMAND there."""
    arguments = library.ssh_command(
        library.require_lab().machine(machine),
        command[1:] if command[:1] == ("--",) else command,
        root=root,
        terminal=sys.stdin.isatty() and sys.stdout.isatty(),
    )
    os.execvp(arguments[0], arguments)


@lab.command()
@click.argument("machine")
def restart(machine: str) -> None:
    """Cut MACHINE's power and boot it again. It keeps its disk and address."""
    chosen = library.require_lab().machine(machine)
    library.ask_for_sudo()
    with terminal_progress() as progress:
        library.restart_machine(chosen, progress)


@lab.command()
def down() -> None:
    """Erase the machines, and all else that the lab put on this host."""
    library.ask_for_sudo()
    with terminal_progress() as progress:
        library.down(progress)
    # Its address now leads out of the default route. Imported here because it is slow to load.
    from pai_management.cluster.local_kubectl import forget_cluster

    forget_cluster(library.CLUSTER_ID)


def _print_machines(running: library.Lab) -> None:
    rows = (
        (each.name, each.address, each.os, "running" if library.is_running(each) else "stopped")
        for each in running.machines
    )
    print_table(("MACHINE", "ADDRESS", "OS", "STATE"), rows)
