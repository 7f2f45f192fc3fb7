"""A web server that serves a folder, with ranges, and misbehaves on request."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class FileServer(ThreadingHTTPServer):
    def __init__(self, folder, address):
        super().__init__((address, 0), _Handler)
        self.folder = folder
        self.url = f"http://{address}:{self.server_port}"
        self.requests = []
        """The path and the headers of each."""
        self.faults = []
        """One for each of the next requests: a status, "cut" or "no ranges"."""

    def put(self, path, content):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)


@contextmanager
def serving(folder, certificate=None, address="127.0.0.1"):
    """`certificate` is a PEM file that also holds the key."""
    with FileServer(folder, address) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http", "https")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers))
        fault = server.faults.pop(0) if server.faults else None
        file = server.folder / unquote(urlsplit(self.path).path).lstrip("/")
        if isinstance(fault, int) or not file.is_file():
            self.send_error(fault if isinstance(fault, int) else 404)
            return
        wanted = None if fault == "no ranges" else self.headers["Range"]
        content = file.read_bytes()[int(wanted[len("bytes=") : -1]) if wanted else 0 :]
        self.send_response(416 if wanted and not content else 206 if wanted else 200)
        self.send_header("Content-Length", str(len(content)))
        if file.suffix == ".html":
            self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    def log_message(self, *_):
        pass
