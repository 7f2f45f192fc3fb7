"""`pai ssh`: the way by which ssh, and all that is built on it, reaches a task."""

import asyncio
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import click

from pai_client.cli import options, terminal, visiting
from pai_client.cli.visiting import Visit

_HOST = re.compile(r"(?P<job>.*?)(?:\+(?P<role>.+)-(?P<index>[0-9]{1,9}))?(?:\.pai)?", re.DOTALL)
_HOW = "Run `pai ssh --config >> ~/.ssh/config` once, and then `ssh JOB.pai`."


@click.command()
@click.argument("host", required=False)
@options.master
@click.option("--config", is_flag=True, help="Print the lines for ~/.ssh/config.")
def ssh(host: str | None, config: bool) -> None:
    """Be ssh's ProxyCommand, so that ssh, scp, rsync and VS Code reach your tasks.

    HOST is JOB.pai for a job's first task, and JOB+ROLE-INDEX.pai for another.

    \b
        pai ssh --config >> ~/.ssh/config
        ssh train.pai
        rsync -a results train+worker-1.pai:
    """
    if config:
        click.echo(_configuration(options.open_client().url))
        return
    wanted = _HOST.fullmatch(host or "")
    if not host or not wanted or os.isatty(1):
        raise click.UsageError(f"This is for ssh to run. {_HOW}")
    with visiting.on_interrupt():
        entrance = Visit.of(wanted["job"], wanted["role"], int(wanted["index"] or 0)).entrance
        asyncio.run(entrance.speak_ssh(terminal.read_input(), terminal.write_output))


def _configuration(url: str) -> str:
    # An editor that is started from the desktop has not the shell's PATH.
    command = [str(Path(sys.argv[0]).absolute()), "ssh", "-m", url]
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return (
        "\nHost *.pai\n"
        f"    ProxyCommand {join(command).replace('%', '%%')} -- %n\n"
        f"    HostKeyAlias pai-{urlsplit(url).hostname}\n"
        "    StrictHostKeyChecking accept-new"
    )
