"""`pai job exec` and `pai job port-forward`."""

import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack

import click

from pai_client.cli import options, visiting
from pai_client.cli.visiting import Visit


def _port_pairs(
    _: click.Context, __: click.Parameter, texts: Sequence[str]
) -> list[tuple[int, int]]:
    pairs = []
    for text in texts:
        match = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", text.strip())
        here, there = (int(match[1] or match[2]), int(match[2])) if match else (0, 0)
        if here > 65535 or not 0 < there <= 65535:
            raise click.BadParameter(f"{text!r} is no port. Write 8000, or 9000:8000.")
        pairs.append((here, there))
    return pairs


@click.command("exec")
@click.argument("name", metavar="JOB")
@click.argument("command", nargs=-1)
@options.master
@visiting.role
@visiting.index
@click.option(
    "-t/-T",
    "--tty/--no-tty",
    default=None,
    help="Give the command a terminal. Default: if this is one.",
)
def execute(
    name: str, command: tuple[str, ...], role: str | None, index: int, tty: bool | None
) -> None:
    """Run a command, or else a shell, in a running task. Exits as it does.

    \b
        pai job exec train -- nvidia-smi -L
    """
    from pai_client.cli.terminal import is_terminal, run_in_task

    with visiting.on_interrupt():
        entrance = Visit.of(name, role, index).entrance
        sys.exit(run_in_task(entrance, command, is_terminal() if tty is None else tty))


@click.command("port-forward")
@click.argument("name", metavar="JOB")
@click.argument("ports", metavar="[LOCAL:]PORT...", nargs=-1, required=True, callback=_port_pairs)
@options.master
@visiting.role
@visiting.index
def port_forward(name: str, ports: list[tuple[int, int]], role: str | None, index: int) -> None:
    """Reach a running task's ports at this computer's, until the job ends.

    LOCAL is the same number by default. 0 takes any free port.
    """
    from pai_client.forwarding import listening

    with visiting.on_interrupt(), ExitStack() as stack:
        routes = [(stack.enter_context(listening(here)), there) for here, there in ports]
        visit = Visit.of(name, role, index)
        for listeners, there in routes:
            here = listeners[0].getsockname()[1]
            click.echo(f"127.0.0.1:{here} leads to port {there} of {visit.status.name}.")
        visit.forward_to_the_end(routes)
