"""A webhook for Alertmanager. As a program, it prints each message as a line."""

import json
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.receive({"path": self.path, **body})
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook(receive, address="127.0.0.1"):
    """Gives its URL."""
    with ThreadingHTTPServer((address, 0), _Handler) as server:
        server.receive = receive
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://{address}:{server.server_port}"
        finally:
            server.shutdown()


if __name__ == "__main__":
    with webhook(lambda message: print(json.dumps(message), flush=True), sys.argv[1]) as url:
        print(url, flush=True)
        sys.stdin.read()
