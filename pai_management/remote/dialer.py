"""From a route to a logged-in SSH transport."""

import logging
import random
import socket
import threading
import time
from contextlib import ExitStack, suppress

import paramiko

from pai_formats.problems import PaiError
from pai_management.remote import sockets
from pai_management.remote.authentication import KeyFiles, log_in
from pai_management.remote.host_keys import HostKeys
from pai_management.remote.refusals import LoginRefusedError
from pai_management.remote.routes import Route
from pai_management.remote.streams import SSH_ERRORS

# paramiko logs a traceback for each failure that it also raises.
logging.getLogger("paramiko").setLevel(logging.CRITICAL)

_FAST_CIPHERS = ("aes128-gcm@openssh.com", "aes256-gcm@openssh.com")
_WINDOW_BYTES = 16 << 20
_KEEPALIVE_SECONDS = 30
_STEP_TIMEOUT = 20


class _DroppedError(Exception):
    """The other end hung up before any login was attempted."""


class Dialer:
    """Owns every transport of a fleet, and shares the jump hosts among them."""

    def __init__(self) -> None:
        self._host_keys = HostKeys()
        self._key_files = KeyFiles()
        self._refusals: dict[Route, PaiError] = {}
        self._jump_hosts: dict[Route, paramiko.Transport | PaiError] = {}
        self._jump_locks: dict[Route, threading.Lock] = {}
        self._open: dict[paramiko.Transport, ExitStack] = {}
        self._closed = False
        self._lock = threading.Lock()

    def dial(self, route: Route) -> paramiko.Transport:
        """A new transport. A hang-up is retried, since a busy sshd drops callers at random."""
        if refusal := self._refusals.get(route):
            raise LoginRefusedError(*refusal.problems)
        deadline = time.monotonic() + route.connect_timeout
        pause = 0.1
        while True:
            try:
                return self._attempt(route)
            except LoginRefusedError as error:
                self._refusals[route] = error
                raise
            except _DroppedError as error:
                if time.monotonic() + pause > deadline:
                    raise _kept_hanging_up(route) from error
            time.sleep(random.uniform(0, pause))
            pause = min(pause * 2, 1)

    def hang_up(self, transport: paramiko.Transport) -> None:
        with self._lock:
            cleanup = self._open.pop(transport, None)
        if cleanup:
            cleanup.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            transports = list(self._open)
        for transport in transports:  # Jump hosts come first, so a dead one holds nothing up.
            self.hang_up(transport)

    def _attempt(self, route: Route) -> paramiko.Transport:
        self._require_open(route)
        with ExitStack() as cleanup:
            transport = self._greet(route, cleanup)
            self._host_keys.check(route, transport.get_remote_server_key())
            log_in(transport, route, self._key_files)
            transport.set_keepalive(_KEEPALIVE_SECONDS)
            with self._lock:
                self._require_open(route)
                self._open[transport] = cleanup.pop_all()
        return transport

    def _greet(self, route: Route, cleanup: ExitStack) -> paramiko.Transport:
        if route.jump:
            tunnel = sockets.open_through_jump(route, self._jump_host(route.jump))
            return self._handshake(route, tunnel, cleanup)
        if not route.proxy_command:
            return self._handshake(route, sockets.open_socket(route), cleanup)
        proxy = sockets.ProxyProcess(route.proxy_command)
        cleanup.callback(proxy.close)
        try:
            return self._handshake(route, proxy.socket, cleanup)
        except _DroppedError as error:
            if not (complaints := proxy.complaints()):
                raise
            fix = "Correct the ProxyCommand in ~/.ssh/config."
            raise PaiError(route.problem("Its ProxyCommand failed.", fix, complaints)) from error

    def _handshake(
        self, route: Route, sock: socket.socket | paramiko.Channel, cleanup: ExitStack
    ) -> paramiko.Transport:
        transport = paramiko.Transport(sock, default_window_size=_WINDOW_BYTES)
        cleanup.callback(_close, transport, sock)
        sock.settimeout(1)  # paramiko's own setting wakes each idle connection ten times a second.
        transport.banner_timeout = route.connect_timeout
        transport.handshake_timeout = transport.auth_timeout = _STEP_TIMEOUT
        transport.channel_timeout = _STEP_TIMEOUT
        known = self._host_keys.known_algorithms(route)
        options = transport.get_security_options()
        options.ciphers = sorted(options.ciphers, key=lambda name: name not in _FAST_CIPHERS)
        options.key_types = sorted(options.key_types, key=lambda name: name not in known)
        try:
            transport.start_client(timeout=route.connect_timeout + _STEP_TIMEOUT)
        except paramiko.ssh_exception.IncompatiblePeer as error:
            cause = "Its SSH server offers no algorithm that is still considered safe."
            raise PaiError(route.problem(cause, "Update its OpenSSH.", str(error))) from error
        except SSH_ERRORS as error:
            if isinstance(error.__context__, TimeoutError):
                raise sockets.no_answer(route) from error
            raise _DroppedError from error
        if not transport.initial_kex_done:
            raise sockets.no_answer(route)
        return transport

    def _jump_host(self, route: Route) -> paramiko.Transport:
        """Its failure is shared too, or every machine behind it would wait for it in turn."""
        with self._jump_locks.setdefault(route, threading.Lock()):
            known = self._jump_hosts.get(route)
            if isinstance(known, PaiError):
                raise PaiError(*known.problems)
            if known and known.is_active():
                return known
            try:
                self._jump_hosts[route] = transport = self.dial(route)
            except PaiError as error:
                self._jump_hosts[route] = error
                raise
            return transport

    def _require_open(self, route: Route) -> None:
        if self._closed:
            raise PaiError(route.problem("The connection was closed.", "Run the command again."))


def _close(transport: paramiko.Transport, sock: socket.socket | paramiko.Channel) -> None:
    with suppress(*SSH_ERRORS):
        if isinstance(sock, socket.socket):
            # Closing alone would not reach the machine while another thread is reading.
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
        transport.close()
        sock.close()


def _kept_hanging_up(route: Route) -> PaiError:
    return PaiError(
        route.problem(
            f"Port {route.port} of {route.hostname} keeps hanging up before the SSH login.",
            "Check that this is the SSH port, and that MaxStartups, hosts.deny or fail2ban "
            "on the machine does not turn this computer away.",
        )
    )
