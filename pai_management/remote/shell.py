"""One long-lived `sh` on a machine, so that a command costs a single round trip.

The login shell sees only `_FIRST_COMMAND`, which sh, bash, fish and tcsh all read alike. All else
travels on stdin. There the shell takes one line at a time, and obeys it only if it starts with
this session's random token, so a stray password or payload is never run. The same token marks the
end of each output, which sets it apart from whatever start-up files print.
"""

import math
import secrets
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import paramiko

from pai_management.remote import refusals
from pai_management.remote.routes import Route
from pai_management.remote.streams import (
    SSH_ERRORS,
    ChannelEndedError,
    DeadlinePassedError,
    Streams,
)

_START_TIMEOUT = 30
_FRAME_BYTES = 2 << 20

# `read` takes a byte at a time, so it never swallows what is meant for the next reader.
_OBEY_ONE_LINE = 'read -r line; eval "$line"'
_FIRST_COMMAND = f"/bin/sh -c '{_OBEY_ONE_LINE}'"
_DEFINE_NEWLINE = r"""pai_newline=$(printf '\n.'); pai_newline=${pai_newline%.}"""

_SERVE = r"""
export LC_ALL=C PATH="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH"
umask 022
cd /
printf %s "$pai_token" >&2
printf '%s%s %s%s' "$pai_token" "$(id -u)" "${SSH_CONNECTION-}" "$pai_token"
while IFS= read -r line && [ "${line%% *}" = "$pai_token" ]; do eval "${line#* }"; done
exit 1
"""

# Runs one script, in the process group that `timeout` makes. Its stdin arrives in frames: a size
# on a line, then the bytes. If paictl goes away, the group is killed before the script can mistake
# that for the end of its input. Lingering on TERM lets `timeout` follow up with KILL. PIPE comes
# with it, as sh reports the killed processes on a stderr that is gone.
_RUN = r"""
trap 'sleep 5; exit 1' TERM PIPE
IFS= read -r line && eval "$line" || exit
pai_feed() {
    while read -r size || kill 0; [ "$size" != 0 ]; do
        dd bs=128K count="$size" iflag=count_bytes,fullblock status=none || kill 0
    done
    exec >&-
    read -r receipt || kill 0
}
pai_run() {
    # Signals come more than once, and the later ones must not cut the script's EXIT trap short.
    (trap 'trap "" TERM PIPE; exit 143' TERM PIPE
     unset line pai_token; set -eu; eval "$pai_script")
    printf '%s%s ' "$pai_token" "$?"
}
pai_feed | {
    { pai_run 2>&1 >&3 3>&- | cat >&2; } 3>&1 | cat
    printf %s "$pai_token" >&2
    printf %s "$pai_token"
    exec cat >/dev/null
}
"""


@dataclass(frozen=True)
class Result:
    exit_code: int
    stdout: str
    stderr: str


class Shell:
    """For one thread at a time. After any exception it is out of step, and must be closed."""

    def __init__(self, channel: paramiko.Channel, route: Route) -> None:
        self.streams = Streams(channel)
        self._route = route
        self._token = secrets.token_hex(16)
        self._marker = self._token.encode()
        self.under_sudo = False
        self.streams.allow(_START_TIMEOUT)
        try:
            channel.exec_command(_FIRST_COMMAND)
            user_id, *ssh_connection = self._serve()
        except (*SSH_ERRORS, ChannelEndedError, DeadlinePassedError) as error:
            self.streams.close()
            if not channel.get_transport().is_active():
                raise ChannelEndedError from error
            raise refusals.shell_refused(route, self.streams.unread_text()) from error
        self._logged_in_as_root = user_id == "0"
        self.server_address = ssh_connection[2] if len(ssh_connection) == 4 else route.hostname
        self.client_address = ssh_connection[0] if len(ssh_connection) == 4 else None

    def become_root(self) -> None:
        """There is no way back: sudo may leave the channel in a state that sh cannot read from."""
        if not (self._logged_in_as_root or self.under_sudo):
            self.streams.allow(_START_TIMEOUT)
            self._enter_sudo()
            self.under_sudo = True

    def run(self, script: str, stdin: Iterable[bytes], timeout: float) -> Result:
        streams = self.streams
        streams.allow(timeout)
        # The machine keeps time too, a little behind us, in case our hanging up never reaches it.
        self._tell(f'timeout -k 2 {math.ceil(timeout) + 1} sh -c "$pai_runner" || exit')
        streams.send(self._line(f"pai_script={_one_line(script)}"))
        for frame in _frames(stdin):
            if self._marker in streams.stderr[-len(self._marker) :]:
                break  # The script has ended without reading it all.
            streams.send(b"%d\n" % len(frame))
            streams.send(frame)
        streams.send(b"0\n")
        stdout = streams.read_until(streams.stdout, self._marker)
        exit_code, _, late = streams.read_until(streams.stdout, self._marker).partition(b" ")
        stderr = self._errors_until_marker()
        streams.send(b"\n")
        return Result(int(exit_code), (stdout + late).decode(errors="replace"), stderr)

    def hand_over(self, script: str, patience: float = 0) -> None:
        """Gives the channel to a script for good. Returns once the script calls `ready`."""
        self.streams.allow(_START_TIMEOUT + patience)
        ready = 'ready() { printf %s "$pai_token" >&2; }'
        self._tell(f"{ready}; eval {_one_line(script)}; exit 1")
        self._errors_until_marker()

    def _serve(self) -> list[str]:
        """Starts the loop in a new shell. Returns the user id and SSH_CONNECTION, as words."""
        streams = self.streams
        streams.send(self._line(f"pai_runner={_one_line(_RUN)}; eval {_one_line(_SERVE)}"))
        streams.read_until(streams.stdout, self._marker)
        self._errors_until_marker()
        return streams.read_until(streams.stdout, self._marker).decode().split()

    def _enter_sudo(self) -> None:
        """The password is sent only if sudo asks for it, and nothing else until sudo is done."""
        password = self._route.login.password
        # Not the token, since any user of the machine can read sudo's arguments. printf puts the
        # sign of success together, so that sudo cannot give it by quoting a command it forbids.
        signal = secrets.token_hex(8)
        ask = ["-n"] if password is None else ["-S", "-p", f"ask<{signal}>"]
        announce = f"printf 'root<%s>' {signal} >&2; {_OBEY_ONE_LINE}"
        sudo = shlex.join(["sudo", *ask, "/bin/sh", "-c", announce])
        self._tell(f"exec {sudo}")

        streams, marker = self.streams, f"<{signal}>".encode()
        try:
            said = streams.read_until(streams.stderr, marker)
            if said.endswith(b"ask") and not refusals.says_expired(said.decode(errors="replace")):
                streams.send((password or "").partition("\n")[0].encode() + b"\n")
                said = streams.read_until(streams.stderr, marker)
        except (ChannelEndedError, DeadlinePassedError) as error:
            if not streams.channel.get_transport().is_active():
                raise
            raise refusals.sudo_refused(self._route, streams.unread_text()) from error
        if not said.endswith(b"root"):
            output = said.removesuffix(b"ask").decode(errors="replace")
            raise refusals.sudo_refused(self._route, output)
        self._serve()

    def _tell(self, command: str) -> None:
        self.streams.send(f"{self._token} {command}\n".encode(errors="surrogateescape"))

    def _line(self, command: str) -> bytes:
        """The first line for a new shell, which knows nothing yet."""
        line = f"{_DEFINE_NEWLINE}; pai_token={self._token}; {command}\n"
        return line.encode(errors="surrogateescape")

    def _errors_until_marker(self) -> str:
        return self.streams.read_until(self.streams.stderr, self._marker).decode(errors="replace")


def _one_line(text: str) -> str:
    """A shell word that holds `text` exactly, and has no line break in it."""
    if "\0" in text:
        raise ValueError("A shell script cannot hold a NUL character.")
    return shlex.quote(text).replace("\n", "'\"$pai_newline\"'")


def _frames(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each frame costs the machine a process, so small chunks are gathered."""
    gathered: list[bytes] = []
    size = 0
    for chunk in chunks:
        gathered.append(chunk)
        size += len(chunk)
        if size >= _FRAME_BYTES:
            yield b"".join(gathered)
            gathered, size = [], 0
    if size:
        yield b"".join(gathered)
