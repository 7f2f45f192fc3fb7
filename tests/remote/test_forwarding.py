import random
import socket
import socketserver
import threading

import pytest

from pai_management.remote import for_each
from tests.support.ssh_logins import connected
from tests.support.sshd import User, free_port, running_sshd


class GreetThenEcho(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"hello\n")
        while data := self.request.recv(65536):
            self.request.sendall(data)


@pytest.fixture(scope="module")
def echo_port():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), GreetThenEcho) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.fixture(scope="module", params=["DisableForwarding no", "DisableForwarding yes"])
def server(request):
    noise = "echo 'echo Welcome' >/home/admin/.bashrc"
    settings = f"{request.param}\nMaxSessions 1"
    with running_sshd(User("admin"), settings=settings, setup=noise) as sshd:
        yield sshd


def test_callers_get_through_while_commands_run(server, echo_port):
    def converse(seed):
        message = random.Random(seed).randbytes(300_000)
        with socket.create_connection(("127.0.0.1", port)) as caller, caller.makefile("rb") as file:
            assert file.readline() == b"hello\n"
            assert connection.run("echo busy").stdout == "busy\n"
            caller.sendall(message)
            assert file.read(len(message)) == message

    with connected(server.login("admin")) as connection:
        with connection.forward("127.0.0.1", echo_port) as port:
            for_each(range(3), converse)
            lingering = socket.create_connection(("127.0.0.1", port))
            assert lingering.recv(6) == b"hello\n"
        with lingering:
            assert lingering.recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))


def test_a_caller_is_hung_up_on_when_nothing_listens(server, capfd):
    with (
        connected(server.login("admin")) as connection,
        connection.forward("127.0.0.1", free_port()) as port,
        socket.create_connection(("127.0.0.1", port)) as caller,
    ):
        assert caller.recv(1) == b""
    assert capfd.readouterr().err == ""
