"""`utility ssh` and `utility sftp-copy`: the same command or file for many machines."""

import os
import shlex
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

from pai_formats.documents import nearest
from pai_formats.problems import PaiError, Problem
from pai_management.cluster.shell import assignments
from pai_management.config import Configuration, Machine
from pai_management.remote import Connection, Result

MAX_FILES = 1000

_CHUNK_BYTES = 2**20
_COPY_SECONDS = 6 * 3600

# In the account's own shell, as `ssh HOST COMMAND` would have it.
_RUN = 'cd ~ 2>/dev/null || true\nexec "${{SHELL:-/bin/sh}}" -c {command}'
# Staged beside its place, so that it appears whole. A file that is replaced keeps its owner.
_RECEIVE = """
case $file in /*) ;; *) file=$(getent passwd "$account" | cut -d: -f6)/$file ;; esac
make_folder() {
    [ -d "$1" ] && return
    make_folder "$(dirname -- "$1")"
    mkdir -m 755 -- "$1"
    chown -h -- "$account:" "$1"
}
make_folder "$(dirname -- "$file")"
staged=$(mktemp -p "$(dirname -- "$file")" .paictl.XXXXXXXX)
trap 'rm -f -- "$staged"' EXIT
cat >"$staged"
if [ -e "$file" ]; then
    chown --reference="$file" -- "$staged"
    chmod --reference="$file" -- "$staged"
else
    chown -- "$account:" "$staged"
    chmod "$mode" -- "$staged"
fi
sync -- "$staged"
mv -fT -- "$staged" "$file"
"""


def filter_machines(config: Configuration, filters: Sequence[str]) -> list[Machine]:
    """Each filter is `KEY=VALUE`, with a key of the list of machines. All must hold."""
    machines = list(config.machines)
    for typed in filters:
        key, has_value, value = (part.strip().lower() for part in typed.partition("="))
        key, known = key.replace("_", "-"), _keys_of(config.master)
        if not has_value or key not in known:
            guess = nearest(key, known) if has_value else None
            fix = (
                f"Did you mean `{guess}`?"
                if guess
                else f"Write KEY=VALUE, with one of: {', '.join(known)}."
            )
            raise PaiError(Problem(f"`{typed[:60]}` is not a filter.", fix))
        machines = [machine for machine in machines if _keys_of(machine)[key] == value]
    if not machines:
        cause = f"No machine has {' and '.join(filters)}."
        raise PaiError(Problem(cause, "`paictl machine list` shows the machines."))
    return machines


def run_command(connection: Connection, command: str, seconds: float, *, as_root: bool) -> Result:
    """A command that begins with sudo needs no password typed: it runs as root already."""
    return connection.run(
        _RUN.format(command=shlex.quote(command)),
        sudo=as_root or command.split()[:1] == ["sudo"],
        timeout=seconds,
        check=False,
        doing="running the command",
    )


@dataclass(frozen=True)
class Copy:
    source: Path
    destination: PurePosixPath

    def send(self, connection: Connection) -> None:
        mode = f"{stat.S_IMODE(self.source.stat().st_mode) & 0o777:o}"
        values = assignments(file=self.destination, account=connection.username, mode=mode)
        doing = f"writing {self.destination}"
        connection.run(values + _RECEIVE, stdin=self._chunks(), timeout=_COPY_SECONDS, doing=doing)

    def _chunks(self) -> Iterator[bytes]:
        with self.source.open("rb") as file:
            yield from iter(lambda: file.read(_CHUNK_BYTES), b"")


def plan_copies(source: Path, folder: str) -> list[Copy]:
    """A file, or a folder's files, each to its place in `folder`. That may begin with `~/`."""
    if not source.exists():
        raise PaiError(Problem("There is no such file.", "Check -s and -n.", str(source)))
    found = (each for each in source.rglob("*") if each.is_file()) if source.is_dir() else [source]
    files = sorted(islice(found, MAX_FILES + 1))
    if not 0 < len(files) <= MAX_FILES:
        cause = f"It must hold from 1 to {MAX_FILES:,} files."
        raise PaiError(Problem(cause, "Pack it with tar, and copy that.", str(source)))
    if closed := next((f for f in files if not (f.is_file() and os.access(f, os.R_OK))), None):
        raise PaiError(Problem("This is no file that you can read.", "Name another.", str(closed)))
    top = PurePosixPath(f"{folder}/".removeprefix("~/")) / Path(os.path.abspath(source)).name  # noqa: PTH100
    return [Copy(file, top / file.relative_to(source)) for file in files]


def _keys_of(machine: Machine) -> Mapping[str, str]:
    keys = {
        "hostname": machine.hostname,
        "hostip": machine.address,
        "nodename": machine.node_name,
        "machine-type": machine.hardware.name,
        "k8s-role": "master" if machine.is_control_plane else "worker",
        "pai-master": machine.is_platform_master,
        "pai-worker": machine.takes_jobs,
    }
    return {key: str(value).lower() for key, value in keys.items()}
