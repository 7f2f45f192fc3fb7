"""`pai notebook`."""

from typing import Any

import click

from pai_client import interactive
from pai_client.cli import opening
from pai_formats.images import JUPYTER_IMAGE


@click.command(context_settings={"show_default": True})
@opening.job_options(JUPYTER_IMAGE)
@opening.browser_options
def notebook(**wished: Any) -> None:
    """Start JupyterLab in your home on the cluster, and open it.

    \b
        pai notebook --gpus 1 --memory 16G --image pai.internal/pytorch
    """
    opening.open_in_browser(interactive.notebook(), interactive.JUPYTER_PORT, **wished)
