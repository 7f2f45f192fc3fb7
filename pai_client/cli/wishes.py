"""A job that is described by options, with no job file."""

import os
import re
import secrets
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

BUNDLED_IMAGE = "paictl/python:bundled"

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def mebibytes(size: str) -> int:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) *([mgt])(?:i?b?)", size.strip().lower())
    if match is None:
        raise click.BadParameter("Write a size with its unit, such as 512M or 16G.")
    return round(float(match[1]) * (1 << 10 * "mgt".index(match[2])))


def _mebibytes(_: click.Context, __: click.Parameter, size: str) -> int:
    return mebibytes(size)


def _variables(_: click.Context, __: click.Parameter, entries: Sequence[str]) -> dict[str, str]:
    # Python would otherwise hold its output back, as it does in any pipe.
    variables = {"PYTHONUNBUFFERED": "1"}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not equals and name not in os.environ:
            raise click.BadParameter(f"{name} is not set here. Write {name}=VALUE.")
        variables[name] = value if equals else os.environ[name]
    return variables


resources = together(
    click.option("--gpus", metavar="N", type=click.IntRange(0), default=0, help="For each task."),
    click.option("--cpus", metavar="N", type=click.IntRange(1), default=1, help="For each task."),
    click.option(
        "--memory", metavar="SIZE", default="2G", callback=_mebibytes, help="For each task."
    ),
)
circumstances = together(
    click.option(
        "-e",
        "--env",
        metavar="NAME[=VALUE]",
        multiple=True,
        callback=_variables,
        help="Set a variable, or pass on this shell's. It is stored with the job.",
    ),
    click.option("--virtual-cluster", metavar="NAME", help="The team whose share the job uses."),
    click.option("--pool", metavar="NAME", help="The pool of machines."),
    click.option("--gpu-type", metavar="MODEL", help="Only GPUs of this model."),
    click.option("--priority", metavar="N", type=click.IntRange(1, 99), help="Smaller goes first."),
    click.option("--time-limit", metavar="TIME", help="End the job after this long, such as 90m."),
)


def name_after(folder: Path) -> str:
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", folder.name)[:40].strip("-")
    return f"{stem or 'run'}-{secrets.token_hex(3)}"


def command_line(words: Sequence[str]) -> str:
    # Empty quotes split each `<%`, so that no argument is taken for a reference.
    return "exec -- " + shlex.join(words).replace("<%", "<''%")


def job_file(name: str, commands: list[str], wished: dict[str, Any]) -> dict[str, Any]:
    resources = {"cpu": wished["cpus"], "memoryMB": wished["memory"], "gpu": wished["gpus"]}
    return {
        "protocolVersion": 2,
        "name": name,
        "type": "job",
        "prerequisites": [{"name": "image", "type": "dockerimage", "uri": wished["image"]}],
        "taskRoles": {
            "worker": {
                "dockerImage": "image",
                "resourcePerInstance": resources,
                "commands": commands,
            }
        },
        "defaults": {"virtualCluster": wished["virtual_cluster"]},
        "extras": {
            "paictl": {
                "env": wished["env"],
                "pool": wished["pool"],
                "priority": wished["priority"],
                "gpuType": wished["gpu_type"],
                "timeLimit": wished["time_limit"],
            }
        },
    }
