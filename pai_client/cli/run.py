"""`pai run`: a job with no job file."""

from pathlib import Path
from typing import Any

import click

from pai_client.cli import options, submitting, wishes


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
    name = wished["name"] or wishes.name_after(Path.cwd())
    job = wishes.job_file(name, [wishes.command_line(command)], wished)
    job["jobRetryCount"] = wished["retries"]
    job["taskRoles"]["worker"]["instances"] = wished["tasks"]
    submitting.start(job, None if no_upload else Path.cwd(), detach=detach)
