"""The `pai` command."""

import click

from pai_client import VERSION
from pai_client.cli import options
from pai_client.cli.root import LazyGroup, run_command

COMMANDS = {
    "login": "Log in to a cluster, and stay logged in.",
    "logout": "End the saved login.",
    "run": "Run a command on the cluster, in a copy of this folder.",
    "notebook": "Start JupyterLab in your home, and open it.",
    "tensorboard": "Start TensorBoard on a folder of your home, and open it.",
    "shell": "Start a job, and open a shell in it.",
    "ssh": "Let ssh, scp, rsync and VS Code reach your tasks.",
    "job": "Submit, watch, stop and delete jobs.",
    "spark": "Run applications on the Spark cluster.",
    "experiment": "Search hyperparameters, with Determined's experiment files.",
    "trial": "Show a trial's metrics, and download its checkpoints.",
    "fs": "List, upload, download and remove files in your home and data sets.",
    "image": "Put your own images into the cluster's registry.",
    "pool": "List the pools.",
    "agent": "List the agents: the machines, or parts of them, that run tasks.",
    "slot": "List the slots, and the tasks that hold them.",
    "usage": "Show GPU-hours by user, team or pool.",
    "audit": "Show who changed what, and who logged in.",
    "user": "Add, import, disable and remove users, and change passwords.",
    "group": "Add and remove groups and their members.",
    "virtual-cluster": "Add and remove virtual clusters: the teams that share the machines.",
}


@click.group(cls=LazyGroup, package="pai_client.cli", summaries=COMMANDS)
@options.master
@click.version_option(VERSION)
def pai() -> None:
    """Run and watch jobs on a paictl cluster."""


def main() -> None:
    run_command(pai)
