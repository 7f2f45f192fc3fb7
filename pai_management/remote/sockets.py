"""The three ways to an SSH port: directly, through a jump host, or through a ProxyCommand."""

import socket
import subprocess
import tempfile
from contextlib import suppress

import paramiko

from pai_formats.problems import PaiError
from pai_management.remote.refusals import last_lines
from pai_management.remote.routes import Route
from pai_management.remote.streams import SSH_ERRORS

_KEEPALIVE_OPTIONS = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_USER_TIMEOUT": 50_000}


def open_socket(route: Route) -> socket.socket:
    try:
        sock = socket.create_connection((route.hostname, route.port), route.connect_timeout)
    except (socket.gaierror, UnicodeError) as error:
        cause = f"The name {route.hostname} is not known."
        fix = "Correct the spelling, or give the IP address."
        raise PaiError(route.problem(cause, fix)) from error
    except ConnectionRefusedError as error:
        cause = f"Nothing listens on port {route.port} of {route.hostname}."
        fix = "Start sshd on the machine, or correct the SSH port."
        raise PaiError(route.problem(cause, fix)) from error
    except TimeoutError as error:
        raise no_answer(route) from error
    except OSError as error:
        cause = f"Cannot reach {route.hostname}: {error.strerror}."
        fix = "Check the address, and that the machine is on and connected."
        raise PaiError(route.problem(cause, fix)) from error
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # So that a machine that loses power is noticed in under a minute.
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE_OPTIONS.items():
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return sock


def open_tunnel(
    transport: paramiko.Transport, host: str, port: int, timeout: int
) -> paramiko.Channel:
    return transport.open_channel("direct-tcpip", (host, port), ("127.0.0.1", 0), timeout=timeout)


def open_through_jump(route: Route, jump: paramiko.Transport) -> paramiko.Channel:
    try:
        return open_tunnel(jump, route.hostname, route.port, route.connect_timeout)
    except SSH_ERRORS as error:
        cause = f"The jump host cannot reach port {route.port} of {route.hostname}."
        fix = "Check the address as the jump host sees it, and that its sshd allows TCP forwarding."
        raise PaiError(route.problem(cause, fix)) from error


def no_answer(route: Route) -> PaiError:
    return PaiError(
        route.problem(
            f"No SSH answer from port {route.port} of {route.hostname} "
            f"in {route.connect_timeout} s.",
            "Check the address and port, that the machine is on, and that no firewall is in the "
            "way. For a slow link, raise ConnectTimeout in ~/.ssh/config.",
        )
    )


class ProxyProcess:
    """paramiko's ProxyCommand uses no shell, spins when the command dies, and hides its errors."""

    def __init__(self, command: str) -> None:
        self.socket, theirs = socket.socketpair()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (close() ends it)
        with theirs:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", f"exec {command}"],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._errors,
            )

    def complaints(self) -> str:
        self._errors.seek(0)
        return last_lines(self._errors.read().decode(errors="replace"))

    def close(self) -> None:
        self.socket.close()
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self._errors.close()
