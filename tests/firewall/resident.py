"""Lives in a test's network namespace. Reads a request a line, and answers each on a line."""

import json
import socket
import subprocess
import sys
import threading

heard = set()


def shell(script, stdin):
    done = subprocess.run(["sh", "-ec", script], input=stdin, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def listen(port):
    """On TCP and UDP, IPv4 and IPv6. What comes by UDP is remembered."""
    server = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    receiver = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    receiver.bind(("", port))

    def accept():
        while True:
            server.accept()[0].close()

    def receive():
        while True:
            heard.add(receiver.recv(100).decode())

    for loop in (accept, receive):
        threading.Thread(target=loop, daemon=True).start()


def connect(address, port, seconds):
    try:
        socket.create_connection((address, port), seconds).close()
    except TimeoutError:
        return False
    return True


def is_refused(address, port):
    try:
        socket.create_connection((address, port), 30).close()
    except ConnectionRefusedError:
        return True
    return False


def send(address, port, text, source="", source_port=0):
    family, kind, *_, target = socket.getaddrinfo(address, port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as sender:
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        if source:
            sender.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
            sender.bind((source, source_port))
        try:
            sender.sendto(text.encode(), target)
        except PermissionError:  # The machine's own rules have dropped it.
            return


def send_bytes(address, port, hexadecimal):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(bytes.fromhex(hexadecimal), (address, port))


def has_heard(text):
    return text in heard


for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(json.dumps(globals()[name](*arguments)), flush=True)
