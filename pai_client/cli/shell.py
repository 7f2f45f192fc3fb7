"""`pai shell`."""

import sys
from typing import Any

import click

from pai_client import interactive
from pai_client.cli import opening, terminal, visiting, wishes
from pai_client.cli.reports import note
from pai_client.cli.visiting import Visit

_KILLED = 137


@click.command(context_settings={"show_default": True})
@opening.job_options(wishes.BUNDLED_IMAGE, "PAI_IMAGE")
def shell(**wished: Any) -> None:
    """Start a job that waits for you, and open a shell in your home there.

    Leaving the shell does not end the job, nor what runs in its background.

    \b
        pai shell --gpus 1 --image pai.internal/pytorch
    """
    program = interactive.shell()
    job = opening.start(program, **wished)
    farewell = opening.farewell(program, job)
    with visiting.on_interrupt(farewell):
        visit = Visit.of(job)
        status = terminal.run_in_task(visit.entrance, (), terminal.is_terminal())
        if status == _KILLED:
            visit.explain_if_ending()
    note(farewell)
    sys.exit(status)
