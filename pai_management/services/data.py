"""The folders in which services keep their data on the machines."""

import re
import shlex

from pai_formats.problems import PaiError, Problem
from pai_management.remote import Connection

# Prints nothing for a folder with no file in it. A disk of its own always has a lost+found.
MEASURE_SCRIPT = """
[ -d "$folder" ] || exit 0
[ -n "$(find "$folder/" ! -type d -print -quit)" ] || exit 0
du -skx "$folder/" | cut -f1
realpath "$(dirname "$folder")"
realpath "$folder"
cut -d' ' -f5 /proc/self/mountinfo
"""


def prepare_folder(connection: Connection, folder: str, owner: int) -> None:
    script = f"""
        folder={shlex.quote(folder)}
        mkdir -p "$folder"
        user=$(stat -c %u "$folder/")
        if [ "$user" != 0 ] && [ "$user" != {owner} ] && [ -n "$(ls -A "$folder/")" ]; then
            echo "$user"
            exit 0
        fi
        chown {owner}:{owner} "$folder/"
        chmod 700 "$folder/"
    """
    if user := connection.run(script, doing=f"making {folder}").stdout.strip():
        cause = f"{folder} belongs to user {user} and is not empty, so paictl did not take it."
        fix = f"Choose another `data-path`. If it is this service's data, `chown -R {owner}` it."
        raise PaiError(Problem(cause, fix, connection.name))


def measure_folder(connection: Connection, folder: str) -> int | None:
    """Its size in bytes, or None if it holds no file. Refuses one that is not safe to erase."""
    script = f"folder={shlex.quote(folder)}{MEASURE_SCRIPT}"
    output = connection.run(script, doing=f"measuring {folder}", timeout=600).stdout
    if not output:
        return None
    kibibytes, parent, real, *mounts = output.splitlines()
    if real != f"{parent.rstrip('/')}/{folder.rpartition('/')[2]}":
        cause = f"{folder} is a link to {real}, and paictl never deletes through a link."
        raise PaiError(Problem(cause, "Empty it yourself, or remove the link.", connection.name))
    for mount in map(_unescape, mounts):
        if f"{mount}/".startswith(f"{real}/"):
            cause = f"Something is mounted at {mount}, and paictl never deletes through a mount."
            raise PaiError(Problem(cause, "Unmount it, and try again.", connection.name))
    return int(kibibytes) * 1024


def erase_folder(connection: Connection, folder: str) -> None:
    # The admin may have pondered the question for long, so the mounts are looked at again.
    if measure_folder(connection, folder) is None:
        return
    # Renamed first, so that an interruption never leaves half a database to be started. The
    # deletion outlives paictl, since no later run looks for the new name.
    script = f"""
        folder={shlex.quote(folder)}
        rm -rf --one-file-system -- "$folder.erasing"
        mv -T -- "$folder" "$folder.erasing"
        setsid --wait rm -rf --one-file-system -- "$folder.erasing"
    """
    connection.run(script, doing=f"erasing {folder}", timeout=3600)


def _unescape(mount: str) -> str:
    """The kernel writes a space in a mount's path as \\040."""
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), mount)
