"""What `pai notebook`, `pai tensorboard` and `pai shell` share: starting a job, and opening it."""

import asyncio
import html
import json
import os
import secrets
import sys
import tempfile
import threading
import webbrowser
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click
from click.core import ParameterSource

from pai_client import interactive
from pai_client.cli import options, submitting, visiting, wishes
from pai_client.cli.output import print_warning
from pai_client.cli.reports import note
from pai_client.cli.visiting import Visit
from pai_client.forwarding import listening
from pai_client.interactive import Program
from pai_client.transport import RefusedError
from pai_formats.problems import PaiError, Problem


def job_options(image: str, image_variable: str | None = None) -> wishes.Decorator:
    return wishes.together(
        options.master,
        click.option("-a", "--attach", metavar="JOB", help="Open this job again, and start none."),
        wishes.resources,
        click.option(
            "--image", metavar="IMAGE", default=image, envvar=image_variable, show_envvar=True
        ),
        click.option("-n", "--name", metavar="NAME", help="Default: one with a random ending."),
        wishes.circumstances,
        click.option(
            "--idle-timeout",
            metavar="TIME",
            default="1h",
            help="Stop the job once it has been idle this long.",
        ),
        click.option("-d", "--detach", is_flag=True, help="Print the job's name, and do not wait."),
    )


browser_options = wishes.together(
    click.option(
        "--port",
        metavar="N",
        type=click.IntRange(0, 65535),
        default=0,
        help="The port on this computer. 0 takes any free one.",
    ),
    click.option("--no-browser", is_flag=True, help="Only print the link."),
)


def start(program: Program, attach: str | None, detach: bool, **wished: Any) -> str:
    """The job's name."""
    if attach:
        _refuse_options_for_a_new_job([*wished, "detach", "folder"])
        return attach
    name = wished["name"] or f"{program.kind}-{secrets.token_hex(3)}"
    job = wishes.job_file(name, program.commands, wished)
    job["secrets"] = program.secrets
    own = job["extras"]["paictl"]
    own["env"] |= program.variables
    own |= {"interactive": program.kind, "idleTimeout": wished["idle_timeout"]}
    submission = submitting.submit_generated(options.open_client(), json.dumps(job))
    for warning in submission.warnings:
        print_warning(warning)
    if detach:
        click.echo(name)
        sys.exit()
    note(f"Submitted {name}. It stops once it has been idle for {wished['idle_timeout']}.")
    return name


def open_in_browser(
    program: Program, task_port: int, port: int, no_browser: bool, **wished: Any
) -> None:
    with listening(port) as listeners:
        job = start(program, **wished)
        with visiting.on_interrupt(farewell(program, job)):
            visit, page = _await_server(job, program.kind, task_port)
            host, port = interactive.own_host(visit.status.name), listeners[0].getsockname()[1]
            link = f"http://{host}:{port}/{quote(page.lstrip('/'), safe='/?=')}"
            click.echo(link)
            note("The link works while this command runs. Ctrl-C leaves the job running.")
            if not no_browser:
                _show(link)
            visit.forward_to_the_end([(listeners, task_port)])


def farewell(program: Program, job: str) -> str:
    return (
        f"The job goes on. `pai {program.kind} --attach {job}` opens it again, "
        f"and `pai job stop {job}` ends it."
    )


def _await_server(job: str, kind: str, port: int) -> tuple[Visit, str]:
    """If the task ends first, the job's own failure says more than the broken connection does."""
    visit = Visit.of(job)
    try:
        page = asyncio.run(interactive.await_server(visit.entrance, job, kind, port))
    except RefusedError:
        visit.explain_if_ending()
        raise
    if page is None:
        visit.explain_if_ending()
        fix = f"See `pai job logs {job}`, and try `pai {kind} --attach {job}`."
        raise PaiError(Problem("The task ended before its server answered.", fix, job))
    return visit, page


def _refuse_options_for_a_new_job(names: list[str]) -> None:
    context = click.get_current_context()
    for parameter in context.command.params:
        source = context.get_parameter_source(str(parameter.name))
        if parameter.name in names and source is ParameterSource.COMMANDLINE:
            hint = parameter.get_error_hint(context)
            raise click.UsageError(f"{hint} is for a new job, and --attach starts none.")


def _show(link: str) -> None:
    """By way of a private file, since every user of this computer can see a browser's arguments."""
    if sys.platform == "linux" and not os.environ.keys() & {
        "DISPLAY",
        "WAYLAND_DISPLAY",
        "BROWSER",
    }:
        return  # Python would start a text browser in this terminal.
    folder = click.get_current_context().with_resource(tempfile.TemporaryDirectory(prefix="pai-"))
    page = Path(folder, "open.html")
    page.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(link)}">')
    # Some browsers return only when they are closed.
    threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
