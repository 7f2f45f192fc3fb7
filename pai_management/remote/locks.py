"""A lock on a machine that lasts exactly as long as the shell that took it."""

import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath

from pai_formats.problems import PaiError, Problem
from pai_management.remote.refusals import last_lines
from pai_management.remote.shell import Shell
from pai_management.remote.streams import SSH_ERRORS, ChannelEndedError

_HEARTBEAT_SECONDS = 2
# Longer than paictl takes to notice a dead link, so it never works on under a lock that is gone.
_LAPSE_SECONDS = 70

# A holder that falls silent, such as a laptop that was shut, loses the lock. That is worth waiting
# for, while a holder that is at work is named at its next heartbeat: the file's time.
_HOLD = """
mkdir -p "$folder" && exec 9>>"$path" || exit
deadline=$(($(date +%s) + lapse + 5))
last_beat=$(stat -c %y "$path")
until flock -w 1 9; do
    [ $? = 1 ] || exit
    if [ "$(stat -c %y "$path")" != "$last_beat" ] || [ "$(date +%s)" -gt "$deadline" ]; then
        printf 'held by %s' "$(cat "$path")"
        exit 1
    fi
done
printf '%s\\n' "$holder" >"$path" || exit
ready
while timeout "$lapse" sh -c 'read -r heartbeat' 9>&-; do touch -c "$path"; done
"""


@contextmanager
def locked(shell: Shell, machine: str, path: PurePosixPath, holder: str) -> Iterator[None]:
    values = {
        "folder": path.parent,
        "path": path,
        "holder": holder,
        "lapse": _LAPSE_SECONDS,
    }
    assignments = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())
    try:
        shell.hand_over(assignments + _HOLD, patience=_LAPSE_SECONDS)
    except ChannelEndedError as error:
        raise _not_taken(machine, path, shell.streams.unread_text()) from error

    channel, released = shell.streams.channel, threading.Event()

    def beat() -> None:
        with suppress(*SSH_ERRORS):
            while not released.wait(_HEARTBEAT_SECONDS):
                channel.send(b"\n")

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        released.set()
        shell.streams.finish()


def _not_taken(machine: str, path: PurePosixPath, output: str) -> PaiError:
    if output.startswith("held by "):
        other = output.removeprefix("held by ").strip() or "another process"
        fix = "Wait for it to finish, or stop it. The lock goes away with it."
        return PaiError(Problem(f"The lock {path} is held by {other}.", fix, machine))
    fix = "Deal with the error shown, and run the command again."
    return PaiError(Problem(f"Cannot take the lock {path}.", fix, machine, last_lines(output)))
