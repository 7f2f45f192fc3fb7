"""`pai tensorboard`."""

from typing import Any

import click

from pai_client import interactive
from pai_client.cli import opening
from pai_formats.images import JUPYTER_IMAGE


@click.command(context_settings={"show_default": True})
@click.argument("folder", required=False)
@opening.job_options(JUPYTER_IMAGE)
@opening.browser_options
def tensorboard(folder: str | None, **wished: Any) -> None:
    """Start TensorBoard on a folder of your home on the cluster, and open it.

    \b
        pai tensorboard runs/resnet
    """
    if not folder and not wished["attach"]:
        raise click.UsageError("Name the FOLDER that holds the logs. `.` is your whole home.")
    program = interactive.tensorboard(folder or "")
    opening.open_in_browser(program, interactive.TENSORBOARD_PORT, **wished)
