"""`paictl demo`: the lab, the three commands and a job, with no questions."""

import shlex
import time
from pathlib import Path

import click
import yaml

from pai_client import Client
from pai_formats.problems import PaiError, Problem
from pai_management import lab
from pai_management.cli.cluster import generate_configuration, k8s_bootup
from pai_management.cli.output import terminal_progress
from pai_management.cli.service import start
from pai_management.config import Configuration, load_configuration, resolve_secrets

_GREETING = (
    'echo "Hello from task $PAI_TASK_INDEX at $PAI_CURRENT_CONTAINER_IP,'
    ' with $(python3 --version). The tasks of this job are at $PAI_TASK_ROLE_hello_HOST_LIST."'
)
_JOB_SECONDS = 180


@click.command()
@click.option("--machines", type=int, metavar="N", help="How many, from 1 to 16.  [default: 3]")
def demo(machines: int | None) -> None:
    """Try it all on throwaway machines on this host."""
    lab.check_request(machines, (), ())
    lab.ask_for_sudo()
    _announce("lab up")
    with terminal_progress() as progress:
        running = lab.up(progress, machines)

    # Beside the lab's own files, so that `lab down` takes it away.
    folder = running.quick_start.parent / "configuration"
    _run("cluster", generate_configuration, "-i", running.quick_start, "-o", folder, "--no-hadoop")
    _run("cluster", k8s_bootup, "-p", folder)
    _run("service", start, "-p", folder)

    config = load_configuration(folder)
    gateway_port = int(str(config.services.sections["pylon"]["port"]))
    url = f"http://127.0.0.1:{lab.expose(running.machines[0], gateway_port)}"
    with terminal_progress() as progress:
        password = resolve_secrets(config, None, progress).admin_password
    _run_job(config, url, password)
    click.echo(
        f"\nThe portal is at {url} (user admin, password {password})."
        f"\nThe configuration is in {folder}."
        "\nTo remove it all: paictl lab down"
    )


def _announce(command: str) -> None:
    click.secho(f"\n$ paictl {command}", bold=True)


def _run(group: str, command: click.Command, *arguments: str | Path) -> None:
    words = list(map(str, arguments))
    _announce(shlex.join([group, str(command.name), *words]))
    with command.make_context(command.name, words) as context:
        command.invoke(context)


def _run_job(config: Configuration, url: str, password: str) -> None:
    tasks = sum(machine.takes_jobs for machine in config.machines)
    click.secho("\nA job, through the REST server:", bold=True)
    with Client(f"{url}/rest-server") as client:
        with terminal_progress() as progress, progress.step("Submit it, and wait for its end"):
            client.login("admin", password)
            job = client.submit(_job_file(tasks)).id
            status = client.wait(job, timeout=_JOB_SECONDS)
            if not status.succeeded:
                fix = f"Look at it in the portal, at {url}."
                raise PaiError(Problem(f"It ended as {status.state}: {status.reason}", fix, job))
        for index in range(tasks):
            click.echo(client.logs(job, index=index), nl=False)


def _job_file(tasks: int) -> str:
    role = {
        "instances": tasks,
        "dockerImage": "python",
        "resourcePerInstance": {"cpu": 1, "memoryMB": 128, "gpu": 0},
        "commands": [_GREETING],
    }
    image = {"name": "python", "type": "dockerimage", "uri": "paictl/python:bundled"}
    return yaml.safe_dump(
        {
            "protocolVersion": 2,
            "name": time.strftime("hello-%m%d-%H%M%S"),
            "type": "job",
            "prerequisites": [image],
            "taskRoles": {"hello": role},
        }
    )
