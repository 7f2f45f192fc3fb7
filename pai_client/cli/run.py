"""`pai run`: a job with no job file."""

import json
import re
import secrets
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from pai_client.cli import options, submitting, wishes
from pai_client.cli.output import print_warning
from pai_client.cli.reports import note
from pai_formats.problems import PaiError


@click.command(context_settings={"allow_interspersed_args": False, "show_default": True})
@click.argument("command", nargs=-1, required=True)
@options.master
@wishes.resources
@click.option("--tasks", metavar="N", type=click.IntRange(1), default=1, help="Copies to start.")
@click.option(
    "--image", metavar="IMAGE", default=wishes.BUNDLED_IMAGE, envvar="PAI_IMAGE", show_envvar=True
)
@click.option("-n", "--name", metavar="NAME", help="Default: this folder's, with a random ending.")
@wishes.circumstances
@click.option("--retries", metavar="N", type=click.IntRange(0), default=0, help="After a failure.")
@click.option("--no-upload", is_flag=True, help="Start in the image's own folder.")
@click.option("-d", "--detach", is_flag=True, help="Print the job's name, and do not wait.")
def run(command: tuple[str, ...], no_upload: bool, detach: bool, **wished: Any) -> None:
    """Run a command on the cluster, in a copy of this folder.

    Shows the output, and exits as the command does. What .gitignore or .paiignore lists is not
    uploaded. No shell reads the arguments; for one, run `bash -c '...'`.

    \b
        pai run --gpus 2 --memory 32G --image pytorch/pytorch -- python train.py --lr 1e-4
    """
    job = _job_file(command, wished)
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


def _job_file(command: Sequence[str], wished: dict[str, Any]) -> dict[str, Any]:
    # Empty quotes split each `<%`, so that no argument is taken for a reference.
    line = "exec -- " + shlex.join(command).replace("<%", "<''%")
    job = wishes.job_file(wished["name"] or _name_after(Path.cwd()), [line], wished)
    job["jobRetryCount"] = wished["retries"]
    job["taskRoles"]["worker"]["instances"] = wished["tasks"]
    return job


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
