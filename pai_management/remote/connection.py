"""What paictl can do on one machine."""

import os
import shlex
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import PurePosixPath

import paramiko
from paramiko.common import OPEN_FAILED_CONNECT_FAILED

from pai_formats.problems import PaiError, Problem
from pai_management.remote import forwarding, locks
from pai_management.remote.dialer import Dialer
from pai_management.remote.full_disks import LIST_DISKS, blame_full_disk
from pai_management.remote.refusals import LoginRefusedError, last_lines
from pai_management.remote.routes import Route
from pai_management.remote.shell import Result, Shell
from pai_management.remote.sockets import open_tunnel
from pai_management.remote.streams import (
    MAX_OUTPUT_BYTES,
    SSH_ERRORS,
    ChannelEndedError,
    DeadlinePassedError,
    TooMuchOutputError,
)

_PUT_TIMEOUT = 3600

# Staged beside the destination: a rename is atomic only there, and /tmp may be small or noexec.
_PUT = """
mkdir -p -- {folder}
staged=$(mktemp -p {folder} .paictl.XXXXXXXX)
trap 'rm -f -- "$staged"' EXIT
cat >"$staged"
chmod {mode:o} "$staged"
sync "$staged"
mv -fT -- "$staged" {destination}
"""


class Connection:
    """Connects when first used, and again after a loss. Threads may share it; they take turns."""

    def __init__(self, route: Route, dialer: Dialer) -> None:
        self.name = route.name
        self.username = route.username
        self.port = route.port
        self._route = route
        self._dialer = dialer
        self._transport: paramiko.Transport | None = None
        self._shell: Shell | None = None
        self._sudo_refusal: LoginRefusedError | None = None
        self._lock_holders: dict[PurePosixPath, Shell] = {}
        self._dialling = threading.Lock()
        self._turn = threading.Lock()

    @property
    def peer_address(self) -> str:
        """The IP address dialled or, behind a jump host or proxy, the one that sshd answered on."""
        sock = self._connected().sock
        if isinstance(sock, socket.socket) and not self._route.proxy_command:
            return str(sock.getpeername()[0])
        if shell := self._shell:
            return shell.server_address
        with self._own_shell("reading its address", root=False) as shell:
            return shell.server_address

    @property
    def own_address(self) -> str | None:
        """Ours, as the machine sees it. Behind a jump host or proxy it sees only theirs."""
        if self._route.jump or self._route.proxy_command:
            return None
        if shell := self._shell:
            return shell.client_address
        with self._own_shell("reading this machine's address", root=False) as shell:
            return shell.client_address

    def run(
        self,
        script: str,
        *,
        sudo: bool = True,
        stdin: bytes | Iterable[bytes] = b"",
        timeout: float = 120,
        check: bool = True,
        doing: str = "",
    ) -> Result:
        """Runs POSIX sh with `set -eu`, in `/`. Script and stdin may hold secrets.

        `doing` completes "Failed while …". `timeout` includes the time that stdin takes.
        """
        doing = doing or "running a command"
        with self._own_shell(doing, root=sudo) as shell:
            try:
                result = shell.run(script, [stdin] if isinstance(stdin, bytes) else stdin, timeout)
            except DeadlinePassedError as error:
                cause = f"Gave up after {timeout:g} s while {doing}."
                fix = "Check that the machine is not overloaded or stuck, then try again."
                said = shell.streams.stderr[-4000:].decode(errors="replace")
                raise self._error(cause, fix, said) from error
            except TooMuchOutputError as error:
                cause = f"Got over {MAX_OUTPUT_BYTES >> 20} MiB of output while {doing}."
                raise self._error(cause, "Ask for less output.") from error
        if check and result.exit_code:
            raise self._failed(doing, result.exit_code, result.stderr)
        return result

    def stream(self, script: str, *, doing: str) -> Iterator[bytes]:
        """A root script's output, of any size and with no deadline. Its failure raises last."""
        with self._explaining_loss(doing), self._further_shell() as shell:
            self._become_root(shell)
            shell.hand_over(f"ready; (set -eu; eval {shlex.quote(script)}) </dev/null; exit")
            yield from shell.streams.read_to_end()
            if (exit_code := shell.streams.channel.recv_exit_status()) < 0:
                raise ChannelEndedError
            errors = shell.streams.unread_text()
        if exit_code:
            raise self._failed(doing, exit_code, errors)

    @contextmanager
    def keep_running(self, script: str, *, doing: str) -> Iterator[None]:
        """A root script, from when it calls `ready`. The end of its input tells it to stop."""
        with ExitStack() as held:
            with self._explaining_loss(doing):
                shell = held.enter_context(self._further_shell())
                self._become_root(shell)
                shell.hand_over(script)
            held.callback(shell.streams.finish)
            yield

    def failure(self, cause: str, fix: str, errors: str) -> PaiError:
        """The error for a script that failed here. It names a full disk, if there is one."""
        disks, as_before = "", bool(self._shell and self._shell.under_sudo)
        with suppress(PaiError):
            disks = self.run(LIST_DISKS, sudo=as_before, timeout=10, check=False).stdout
        return self._error(*blame_full_disk(cause, fix, errors, disks), errors)

    def put(
        self, destination: str | os.PathLike[str], content: bytes | Iterable[bytes], mode: int
    ) -> None:
        """Writes a file as root. It appears whole, with its mode, or not at all."""
        path = PurePosixPath(destination)
        folder, quoted = shlex.quote(str(path.parent)), shlex.quote(str(path))
        script = _PUT.format(folder=folder, destination=quoted, mode=mode)
        self.run(script, stdin=content, timeout=_PUT_TIMEOUT, doing=f"writing {path}")

    def forward(self, host: str, port: int) -> AbstractContextManager[int]:
        """Yields a port on 127.0.0.1 that leads to host:port as the machine sees it."""
        self._connected()  # A failed login is reported here, and not as a puzzling hang-up later.
        return forwarding.listen(lambda: self._tunnel(host, port))

    @contextmanager
    def hold_lock(self, path: str | os.PathLike[str], holder: str) -> Iterator[None]:
        """A flock, taken as root. `holder` is what others are told while we have it."""
        lock = PurePosixPath(path)
        with ExitStack() as held:
            with self._explaining_loss(f"taking the lock {lock}"):
                shell = held.enter_context(self._further_shell())
                self._become_root(shell)
                held.enter_context(locks.locked(shell, self.name, lock, holder))
            self._lock_holders[lock] = shell
            held.callback(self._lock_holders.pop, lock)
            yield

    def _connected(self) -> paramiko.Transport:
        with self._dialling:
            if self._transport and not self._transport.is_active():
                self._dialer.hang_up(self._transport)
                self._transport = None
            self._transport = self._transport or self._dialer.dial(self._route)
            return self._transport

    @contextmanager
    def _own_shell(self, doing: str, *, root: bool) -> Iterator[Shell]:
        with self._turn, self._explaining_loss(doing):
            self._require_locks()
            if self._shell and self._shell.under_sudo and not root:
                self._shell.streams.finish()
            if self._shell is None or self._shell.streams.ended:
                self._shell = Shell(self._open_session(), self._route)
            try:
                if root:
                    self._become_root(self._shell)
                yield self._shell
            except BaseException:
                self._shell.streams.close()  # The machine takes this as the order to stop.
                self._shell = None
                raise

    def _open_session(self) -> paramiko.Channel:
        with suppress(ChannelEndedError):
            return _new_session(self._connected())
        # With MaxSessions 1, a command that is being stopped still takes up the one session.
        # The old transport stays open until the fleet closes, as it may be carrying tunnels.
        with self._dialling:
            self._transport = None
        return _new_session(self._connected())

    @contextmanager
    def _further_shell(self) -> Iterator[Shell]:
        """On a connection of its own, as sshd may allow one session on each."""
        transport = self._dialer.dial(self._route)
        try:
            yield Shell(_new_session(transport), self._route)
        finally:
            self._dialer.hang_up(transport)

    def _become_root(self, shell: Shell) -> None:
        if self._sudo_refusal:
            raise LoginRefusedError(*self._sudo_refusal.problems)
        try:
            shell.become_root()
        except LoginRefusedError as refusal:
            self._sudo_refusal = refusal
            raise

    @contextmanager
    def _tunnel(self, host: str, port: int) -> Iterator[forwarding.Tunnel]:
        with ExitStack() as cleanup:
            try:
                channel = open_tunnel(self._connected(), host, port, self._route.connect_timeout)
                tunnel = cleanup.enter_context(channel), b""
            except paramiko.SSHException as error:
                # paramiko keeps one reason for all threads, so a prohibition may arrive unnamed.
                if getattr(error, "code", None) == OPEN_FAILED_CONNECT_FAILED:
                    raise
                shell = cleanup.enter_context(self._further_shell())
                tunnel = forwarding.start_relay(shell, host, port)
            yield tunnel

    def _require_locks(self) -> None:
        for path, shell in list(self._lock_holders.items()):
            if shell.streams.ended:
                cause = f"The lock {path} was lost along with its connection."
                raise self._error(cause, "Run the command again.")

    @contextmanager
    def _explaining_loss(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (ChannelEndedError, DeadlinePassedError) as error:
            fix = "Check that the machine is up and reachable, and run the command again."
            raise self._error(f"Lost the connection while {doing}.", fix) from error

    def _failed(self, doing: str, exit_code: int, errors: str) -> PaiError:
        fix = "Deal with the error shown, and run the command again."
        return self.failure(f"Failed while {doing} (exit code {exit_code}).", fix, errors)

    def _error(self, cause: str, fix: str, output: str = "") -> PaiError:
        return PaiError(Problem(cause, fix, self.name, last_lines(output)))


def _new_session(transport: paramiko.Transport) -> paramiko.Channel:
    try:
        return transport.open_session()
    except SSH_ERRORS as error:
        raise ChannelEndedError from error
