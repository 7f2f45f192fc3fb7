"""The registry, its caches and the gateway, from their real templates, with the REST server."""

import json
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import httpx
import pytest

from pai_management.config import resolve_certificate
from pai_management.progress import Progress
from pai_management.services.catalog import BUILT_IN
from pai_management.services.registries import Registries
from tests.client.helpers import Pai
from tests.support.api_server import PASSWORD, ServerProcess, plain_settings, serving
from tests.support.postgres import database_url  # noqa: F401
from tests.support.services import SECRETS, make_configuration, rendered, secret_files
from tests.support.sshd import free_port, wait_until


class Master:
    def __init__(self, folder, database, stack, upstreams, tls):
        self.folder, self._stack = folder, stack
        gateway, scheme = free_port(), "https" if tls else "http"
        values = plain_settings(database, folder, token_secret=SECRETS.jwt_secret)
        values["gateway_port"] = gateway
        sections = {
            "rest-server": {"server-port": values["api_port"]},
            "pylon": {"det-port": 0, "pages-port": free_port(), "port": gateway}
            | {"notebook-port": free_port()},
            "registry": {"port": _free_port_with_a_free_next(), "upstreams": upstreams or {}},
            "tls": tls,
        }
        config = make_configuration(folder, sections)
        machines = tuple(replace(machine, address="127.0.0.1") for machine in config.machines)
        self.config = replace(config, machines=machines)
        self.url = f"{scheme}://127.0.0.1:{gateway}"
        self.registries = Registries(
            self.config, SECRETS, resolve_certificate(self.config, Progress())
        )
        if tls:
            files = {"certificate_file": "tls/certificate.pem", "key_file": "tls/key.pem"}
            values["tls"] = {key: str(folder / file) for key, file in files.items()}
            stack.enter_context(ServerProcess(values, folder)).wait_for()
        else:
            self.api = stack.enter_context(serving(values))
        self._start_gateway()
        self.registry = stack.enter_context(ExitStack())
        self.restart_registry()

    def restart_registry(self):
        self.registry.close()
        manifests = rendered(self.config, "registry")
        for name in (m["metadata"]["name"] for m in manifests if m["kind"] == "Secret"):
            folder = self._unpack(manifests, name)
            settings = folder / "settings.json"
            command = ["docker-registry", "serve", settings]
            if name == "registry":
                command = ["sh", BUILT_IN / "registry/start.sh", settings]
            url = f"http://{json.loads(settings.read_text())['http']['addr']}"
            self.registry.enter_context(_running(command, folder, lambda url=url: _answers(url)))

    def stored_bytes(self):
        return sum(path.stat().st_size for path in (self.folder / "data").rglob("data"))

    def _start_gateway(self):
        folder = self._unpack(rendered(self.config, "pylon"), "pylon")
        command = ["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        self._stack.enter_context(_running(command, folder, (folder / "nginx.pid").exists))

    def _unpack(self, manifests, name):
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        for file, text in secret_files(manifests, name).items():
            text = text.replace("listen ", "listen 127.0.0.1:").replace("/etc/pai", str(folder))
            (folder / file).write_text(text.replace("/var/lib/pai", f"{self.folder}/data"))
        return folder


@pytest.fixture
def start_master(database_url, tmp_path):  # noqa: F811
    with ExitStack() as stack:
        yield lambda upstreams=None, tls=False: Master(
            tmp_path, database_url, stack, upstreams, tls
        )


@pytest.fixture
def master(start_master):
    return start_master()


@pytest.fixture
def pai(capfd, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    for name in ("PAI_MASTER", "PAI_TOKEN", "PAI_CA_FILE"):
        monkeypatch.delenv(name, raising=False)
    return Pai(capfd, monkeypatch)


@pytest.fixture
def log_in(master, pai):
    def as_user(name, address=master.api.url):
        master.api.as_user(name)
        assert pai("login", "-m", address, "-u", name, stdin=PASSWORD).code == 0

    return as_user


@contextmanager
def _running(command, folder, is_ready):
    log = folder / "log"
    with log.open("a") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            wait_until(lambda: process.poll() or is_ready())
            assert process.poll() is None, log.read_text()
            yield
        finally:
            process.terminate()


def _answers(url):
    try:
        return httpx.get(url, trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False


def _free_port_with_a_free_next():
    while True:
        port = free_port()
        with suppress(OSError), socket.create_server(("127.0.0.1", port + 1)):
            return port
