"""The gateway's configuration, in a real nginx, before two small servers."""

import json
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest

from tests.support.services import make_configuration, rendered, secret_files
from tests.support.sshd import free_port, wait_until

first_line_read = threading.Event()


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.close_connection = True
        if self.headers["Upgrade"] and self.headers["Connection"] == "upgrade":
            self.wfile.write(b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n")
            self.wfile.write(self.rfile.readline().upper())
            return
        size = len(self.rfile.read(int(self.headers["Content-Length"] or 0)))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        if self.path.endswith("/stream"):
            self.wfile.write(b"first\n")
            self.wfile.write(b"second\n" if first_line_read.wait(20) else b"held back\n")
            return
        seen = {"server": self.server.name, "path": self.path, "size": size, **self.headers}
        self.wfile.write(json.dumps(seen).encode())

    do_PUT = do_GET  # noqa: N815


@contextmanager
def upstream(name, secure=lambda listener: listener):
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.name, server.socket = name, secure(server.socket)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@contextmanager
def running_gateway(folder, api_port, portal_port, tls=False, machines="127.0.9.", **more):
    """The machines' addresses begin with `machines`, so that nothing leaves loopback."""
    port, det_port, pages_port = free_port(), free_port(), free_port()
    sections = {
        "rest-server": {"server-port": api_port},
        "webportal": {"server-port": portal_port},
        "pylon": {"det-port": det_port, "pages-port": pages_port, "port": port}
        | {"notebook-port": (notebook_port := free_port())},
        "tls": tls,
        **more,
    }
    manifests = rendered(make_configuration(folder, sections), "pylon")
    for name, text in secret_files(manifests, "pylon").items():
        local = text.replace("listen ", "listen 127.0.0.1:").replace("192.0.2.", machines)
        (folder / name).write_text(local)
    with (folder / "log").open("a") as log:
        command = ["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        nginx = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        wait_until(lambda: nginx.poll() or (folder / "nginx.pid").exists())
        assert nginx.poll() is None, (folder / "log").read_text()
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as http:
            yield SimpleNamespace(
                http=http,
                port=port,
                det_port=det_port,
                pages_port=pages_port,
                notebook_port=notebook_port,
                log=(folder / "log").read_text,
            )
    finally:
        nginx.terminate()
        nginx.wait()


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with (
        upstream("api") as api,
        upstream("portal") as portal,
        running_gateway(tmp_path_factory.mktemp("pylon"), api, portal) as running,
    ):
        yield running


@pytest.mark.parametrize(
    ("path", "server", "forwarded"),
    [
        ("/", "portal", "/"),
        ("/job-list.html?user=a%20b", "portal", "/job-list.html?user=a%20b"),
        ("/yarns", "portal", "/yarns"),
        ("/rest-server/api/v2/jobs/a~b?x=1%262", "api", "/api/v2/jobs/a~b?x=1%262"),
        ("/rest-server/api/v1/jobs/a%20b%3F", "api", "/api/v1/jobs/a%20b%3F"),
        ("/rest-server/api/v2/files?path=a", "api", "/api/v2/files?path=a"),
        ("/rest-server/api/v2/files/status?path=a", "api", "/api/v2/files/status?path=a"),
        ("/rest-server/healthz", "api", "/healthz"),
    ],
)
def test_routes(gateway, path, server, forwarded):
    seen = gateway.http.get(path).json()
    assert (seen["server"], seen["path"]) == (server, forwarded)
    assert seen.get("X-Forwarded-Prefix") == ("/rest-server" if server == "api" else None)


@pytest.mark.parametrize("path", ["/dshuttle/", "/marketplace", "/kubernetes/api/v1"])
def test_openpais_other_routes_say_that_the_service_is_absent(gateway, path):
    response = gateway.http.get(path)
    assert response.status_code == 404
    assert f"no {path.split('/')[1]} service" in response.json()["message"]


def test_it_is_no_open_proxy(gateway):
    with upstream("bystander") as port:
        assert gateway.http.get(f"/a/127.0.0.1:{port}/").status_code == 404
        assert gateway.http.get(f"/yarn/127.0.0.1:{port}/").status_code == 404
        seen = gateway.http.get("/", headers={"Host": f"127.0.0.1:{port}"}).json()
        assert seen["server"] == "portal"


def test_a_client_cannot_choose_its_address(gateway):
    claims = {"X-Forwarded-For": "192.0.2.9", "X-Forwarded-Proto": "https"}
    seen = gateway.http.get("/rest-server/", headers=claims).json()
    assert (seen["X-Forwarded-For"], seen["X-Forwarded-Proto"]) == ("127.0.0.1", "http")
    assert seen["Host"] == f"127.0.0.1:{gateway.port}"


def test_a_live_log_is_not_held_back(gateway):
    with gateway.http.stream("GET", "/rest-server/stream") as response:
        lines = response.iter_lines()
        assert next(lines) == "first"
        first_line_read.set()
        assert next(lines) == "second"


def test_uploads_pass_up_to_100_mib(gateway):
    limit = 100 * 2**20
    assert gateway.http.put("/rest-server/code", content=bytes(limit)).json()["size"] == limit
    refused = gateway.http.put("/rest-server/code", content=bytes(limit + 1))
    assert (refused.status_code, refused.json()["code"]) == (413, "InvalidParametersError")


def test_a_websocket_passes_both_ways(gateway):
    with socket.create_connection(("127.0.0.1", gateway.port), 30) as client:
        client.sendall(b"GET /rest-server/ws HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\n\r\n")
        assert b" 101 " in client.recv(4096)
        client.sendall(b"ping\n")
        assert client.recv(4096) == b"PING\n"


def test_with_the_servers_down_it_says_so_and_logs_no_token(tmp_path):
    with running_gateway(tmp_path, free_port(), free_port()) as gateway:
        assert gateway.http.get("/healthz").status_code == 200
        for path in ["/?token=sesame", "/rest-server/api/v2/tokens/sesame"]:
            response = gateway.http.delete(path)
            assert response.status_code == 503
            assert "paictl service status" in response.json()["message"]
    assert "DELETE /rest-server/api/v2/tokens/(hidden) 503" in gateway.log()
    assert "sesame" not in gateway.log()


def test_with_tls_nothing_is_served_in_the_clear(tmp_path):
    rendered(make_configuration(tmp_path, {"tls": True}), "pylon")
    certificate, key = tmp_path / "tls/certificate.pem", tmp_path / "tls/key.pem"
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with (
        upstream("api", lambda listener: context.wrap_socket(listener, server_side=True)) as api,
        running_gateway(tmp_path, api, free_port(), tls=True) as gateway,
    ):
        redirect = gateway.http.get("/rest-server/api?a=1")
        secure = f"https://127.0.0.1:{gateway.port}/rest-server/api?a=1"
        assert (redirect.status_code, redirect.headers["Location"]) == (308, secure)
        trust = ssl.create_default_context(cafile=certificate)
        seen = httpx.get(secure, verify=trust, trust_env=False).json()
        assert (seen["path"], seen["X-Forwarded-Proto"]) == ("/api?a=1", "https")
