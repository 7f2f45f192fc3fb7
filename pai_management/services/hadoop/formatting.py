"""HDFS is formatted once. The name node's pod does it, but only with the permit given here."""

import shlex
from collections.abc import Iterator

from rich.filesize import decimal

from pai_formats.problems import PaiError, Problem
from pai_management.config import Configuration, Machine
from pai_management.progress import Progress
from pai_management.remote import Fleet, for_each
from pai_management.services.catalog import Service

NAME_NODE = "hadoop-name-node"
_DATA_NODE = "hadoop-data-node"

# A data node writes this file when it first joins a name node.
_MEASURE_BLOCKS = '[ ! -e "$folder/blocks/current/VERSION" ] || du -sk "$folder/" | cut -f1'


def permit_first_format(
    name_node: Service, config: Configuration, fleet: Fleet, progress: Progress
) -> None:
    """Refuses if the index is missing while data nodes still hold the files' contents."""
    master, folder = config.platform_master, name_node.data_folder(config)
    connection, quoted = fleet[master.login], shlex.quote(folder)
    look = f"[ ! -e {quoted}/name ] || echo formatted"
    if connection.run(look, doing="looking for HDFS's index").stdout:
        return
    blocks = folder.removesuffix(NAME_NODE) + _DATA_NODE
    if holders := list(_holders(blocks, config, fleet, progress)):
        cause = (
            f"HDFS's index, {folder}/name, is missing, but data nodes still hold its files' blocks."
            " Formatting would lose those files, so nothing was formatted."
        )
        fix = (
            "Mount the disk or restore the folder, and start again. To give the files up: "
            f"paictl service delete -p DIR -n {_DATA_NODE}, then start with -n hadoop."
        )
        raise PaiError(Problem(cause, fix, master.hostname, "\n".join(holders)))
    connection.run(f"touch {quoted}/may-format", doing="permitting HDFS's formatting")
    progress.note(f"HDFS is new: its name node will format {folder} on {master.hostname}.")


def _holders(folder: str, config: Configuration, fleet: Fleet, progress: Progress) -> Iterator[str]:
    """Every machine is asked, since roles may have changed."""
    script = f"folder={shlex.quote(folder)}\n{_MEASURE_BLOCKS}"

    def measure(machine: Machine) -> str:
        try:
            return fleet[machine.login].run(script, doing="looking for blocks", timeout=600).stdout
        except PaiError as error:
            cause = "This machine could not be asked whether it holds blocks of an earlier HDFS."
            fix = "If it does, its data node will keep them, and refuse to join the new one."
            progress.warn(Problem(cause, fix, machine.hostname, str(error)))
            return ""

    for machine, kibibytes in zip(config.machines, for_each(config.machines, measure), strict=True):
        if kibibytes:
            yield f"{folder} on {machine.hostname} ({decimal(int(kibibytes) * 1024)})"
