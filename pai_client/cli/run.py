"""`pai run`: a job with no job file."""

import json
import os
import re
import secrets
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from pai_client.cli import options, submitting
from pai_client.cli.output import print_warning
from pai_client.cli.reports import note
from pai_formats.problems import PaiError

BUNDLED_IMAGE = "paictl/python:bundled"


def _mebibytes(_: click.Context, __: click.Parameter, size: str) -> int:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) *([mgt])(?:i?b?)", size.strip().lower())
    if match is None:
        raise click.BadParameter("Write a size with its unit, such as 512M or 16G.")
    return round(float(match[1]) * (1 << 10 * "mgt".index(match[2])))


def _variables(_: click.Context, __: click.Parameter, entries: Sequence[str]) -> dict[str, str]:
    # Python would otherwise hold its output back, as it does in any pipe.
    variables = {"PYTHONUNBUFFERED": "1"}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not equals and name not in os.environ:
            raise click.BadParameter(f"{name} is not set here. Write {name}=VALUE.")
        variables[name] = value if equals else os.environ[name]
    return variables


@click.command(context_settings={"allow_interspersed_args": False, "show_default": True})
@click.argument("command", nargs=-1, required=True)
@options.master
@click.option("--gpus", metavar="N", type=click.IntRange(0), default=0, help="For each task.")
@click.option("--cpus", metavar="N", type=click.IntRange(1), default=1, help="For each task.")
@click.option("--memory", metavar="SIZE", default="2G", callback=_mebibytes, help="For each task.")
@click.option("--tasks", metavar="N", type=click.IntRange(1), default=1, help="Copies to start.")
@click.option(
    "--image", metavar="IMAGE", default=BUNDLED_IMAGE, envvar="PAI_IMAGE", show_envvar=True
)
@click.option("-n", "--name", metavar="NAME", help="Default: this folder's, with a random ending.")
@click.option(
    "-e",
    "--env",
    metavar="NAME[=VALUE]",
    multiple=True,
    callback=_variables,
    help="Set a variable, or pass on this shell's. It is stored with the job.",
)
@click.option("--virtual-cluster", metavar="NAME", help="The team whose share the job uses.")
@click.option("--pool", metavar="NAME", help="The pool of machines.")
@click.option("--gpu-type", metavar="MODEL", help="Only GPUs of this model.")
@click.option("--priority", metavar="N", type=click.IntRange(1, 99), help="Smaller goes first.")
@click.option("--time-limit", metavar="TIME", help="End the job after this long, such as 90m.")
@click.option("--retries", metavar="N", type=click.IntRange(0), default=0, help="After a failure.")
@click.option("--no-upload", is_flag=True, help="Start in the image's own folder.")
@click.option("-d", "--detach", is_flag=True, help="Print the job's name, and do not wait.")
def run(command: tuple[str, ...], no_upload: bool, detach: bool, **wishes: Any) -> None:
    """Run a command on the cluster, in a copy of this folder.

    Shows the output, and exits as the command does. What .gitignore or .paiignore lists is not
    uploaded. No shell reads the arguments; for one, run `bash -c '...'`.

    \b
        pai run --gpus 2 --memory 32G --image pytorch/pytorch -- python train.py --lr 1e-4
    """
    job = _job_file(command, wishes)
    _check(job)
    client = options.open_client()
    if not no_upload:
        job["extras"]["paictl"]["code"] = submitting.upload(client, Path.cwd())
    submission = submitting.submit_generated(client, json.dumps(job))
    for warning in submission.warnings:
        print_warning(warning)
    if detach:
        click.echo(submission.id)
        return
    note(f"Submitted {submission.id}.")
    submitting.follow_to_the_end(client, submission.id)


def _job_file(command: Sequence[str], wishes: dict[str, Any]) -> dict[str, Any]:
    # Empty quotes split each `<%`, so that no argument is taken for a reference.
    line = "exec -- " + shlex.join(command).replace("<%", "<''%")
    resources = {"cpu": wishes["cpus"], "memoryMB": wishes["memory"], "gpu": wishes["gpus"]}
    return {
        "protocolVersion": 2,
        "name": wishes["name"] or _name_after(Path.cwd()),
        "type": "job",
        "jobRetryCount": wishes["retries"],
        "prerequisites": [{"name": "image", "type": "dockerimage", "uri": wishes["image"]}],
        "taskRoles": {
            "worker": {
                "instances": wishes["tasks"],
                "dockerImage": "image",
                "resourcePerInstance": resources,
                "commands": [line],
            }
        },
        "defaults": {"virtualCluster": wishes["virtual_cluster"]},
        "extras": {
            "paictl": {
                "env": wishes["env"],
                "pool": wishes["pool"],
                "priority": wishes["priority"],
                "gpuType": wishes["gpu_type"],
                "timeLimit": wishes["time_limit"],
            }
        },
    }


def _name_after(folder: Path) -> str:
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", folder.name)[:40].strip("-")
    return f"{stem or 'run'}-{secrets.token_hex(3)}"


def _check(job: dict[str, Any]) -> None:
    """Before the upload, which may be long."""
    from pai_formats.jobs import parse_job

    try:
        parse_job(json.dumps(job), "")
    except PaiError as error:
        raise PaiError(*submitting.without_lines(error.problems)) from None
