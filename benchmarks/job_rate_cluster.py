"""A cluster on loopback in which all is real but the nodes, so pods are bound and never run."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from sqlalchemy import func, select

from pai_platform import accounts
from pai_platform.accounts.users import Changes
from pai_platform.settings import Settings
from pai_platform.store import Database
from pai_platform.store.job_tables import NodeRow
from tests.support.kubernetes import ControlPlane, control_plane
from tests.support.postgres import Postgres, free_port
from tests.support.services import make_configuration, rendered, secret_files

NODE_SIZE = {"cpu": "8", "memory": "64Gi", "pods": "110"}
JOB_NAMESPACE, BARE_NAMESPACE = "pai-jobs", "default"
PATIENCE_SECONDS = 120

# In a pod, kubelet puts the service account's files into a fixed folder.
_WITH_ACCOUNT = """
import pathlib, sys
from pai_platform.kube import service_account
service_account.FOLDER = pathlib.Path(sys.argv.pop())
from pai_platform.__main__ import main
main()
"""


@dataclass(frozen=True)
class Platform:
    port: int
    tokens: list[str]
    """One for each user."""
    pids: dict[str, int]


class Cluster:
    def __init__(
        self, plane: ControlPlane, postgres: Postgres, settings: dict[str, Any], folder: Path
    ) -> None:
        self.plane, self.nodes = plane, 0
        self._postgres, self._settings, self._folder = postgres, settings, folder

    def grow_to(self, nodes: int) -> None:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(self._add_node, range(self.nodes, nodes)))
        self.nodes = nodes

    def clear(self) -> None:
        """Removes what a turn has made. The platform must not be running."""
        for namespace in (JOB_NAMESPACE, BARE_NAMESPACE):
            for kind, labels in (("pods", ""), ("secrets", "pai/job"), ("events", "")):
                path = f"/api/v1/namespaces/{namespace}/{kind}"
                query = {"labelSelector": labels, "gracePeriodSeconds": "0"}
                # The API server gives up on a request after a minute.
                while self.plane.http.delete(path, params=query, timeout=None).is_server_error:
                    pass

    @contextmanager
    def platform(self, users: int) -> Iterator[Platform]:
        """The REST server and the job controller, newly started on an empty database."""
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=self._folder)))
            url, port = cleanup.enter_context(self._postgres.fresh_database()), free_port()
            values = self._settings | {
                "database_url": url,
                "listen_address": "127.0.0.1",
                "api_port": port,
                "api_url": f"http://127.0.0.1:{port}",
                "artifact_folder": str(folder / "artifacts"),
            }
            (folder / "settings.json").write_text(json.dumps(values))
            database = cleanup.enter_context(closing(Database(url)))
            server = cleanup.enter_context(self._process("api", "rest-server", folder))
            controller = cleanup.enter_context(self._process("scheduler", "scheduler", folder))

            def is_ready() -> bool:
                if server.poll() is not None or controller.poll() is not None:
                    raise RuntimeError(f"The platform has ended: {(folder / 'log').read_text()}")
                with database.transaction() as session:
                    nodes = session.scalar(select(func.count()).select_from(NodeRow))
                return nodes == self.nodes and _answers(port)

            wait_until(is_ready)
            settings = Settings.model_validate(values)
            tokens = [_new_user(database, settings, f"user{number}") for number in range(users)]
            with database.transaction() as session:
                postmaster = parent_of(session.execute(select(func.pg_backend_pid())).scalar_one())
            pids = {"PostgreSQL": postmaster, "REST server": server.pid}
            yield Platform(port, tokens, pids | {"job controller": controller.pid})

    @contextmanager
    def _process(self, name: str, account: str, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
        (files := folder / account).mkdir()
        (files / "token").write_text(self.plane.token_of(account))
        (files / "ca.crt").write_bytes(self.plane.authority.read_bytes())
        host, _, port = self.plane.address.partition(":")
        environment = os.environ | {
            "PAI_SETTINGS": str(folder / "settings.json"),
            "KUBERNETES_SERVICE_HOST": host,
            "KUBERNETES_SERVICE_PORT": port,
            "TMPDIR": str(folder),
        }
        command = [sys.executable, "-u", "-c", _WITH_ACCOUNT, name, str(files)]
        with (
            (folder / "log").open("ab") as log,
            subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process,
        ):
            try:
                yield process
            finally:
                process.kill()

    def _add_node(self, number: int) -> None:
        """It has no address, so nothing can try to reach it."""
        name = f"node-{number:04}"
        labels = {"pai-worker": "true", "kubernetes.io/hostname": name}
        ready = {"type": "Ready", "status": "True"}
        status = {"capacity": NODE_SIZE, "allocatable": NODE_SIZE, "conditions": [ready]}
        node = {"metadata": {"name": name, "labels": labels}, "status": status}
        self.plane.create("/api/v1/nodes", node)


@contextmanager
def simulated_cluster() -> Iterator[Cluster]:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="job-rate-")))
        plane = cleanup.enter_context(control_plane(with_scheduler=True))
        postgres = Postgres()
        cleanup.callback(postgres.remove)
        settings = _install(plane, folder)
        # HDFS and Prometheus are off: their port is held here, and refuses every connection.
        closed = cleanup.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        settings["hdfs"] |= {"uri": f"hdfs://{address}", "webhdfs_url": f"http://{address}"}
        settings["monitoring"]["url"] = f"http://{address}"
        settings["spark"]["ui_port"] = closed.getsockname()[1]
        settings["storage"]["mount"] = str(folder / "no-mount")
        yield Cluster(plane, postgres, settings, folder)


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up after {PATIENCE_SECONDS} seconds.")
        time.sleep(0.1)


def cpu_seconds(pid: int) -> float:
    """With its children, which is where PostgreSQL works."""
    try:
        ticks = sum(map(int, _stat(pid)[11:15]))
    except OSError:
        return 0  # A child that has just ended.
    children = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
    own = ticks / os.sysconf("SC_CLK_TCK")
    return own + sum(cpu_seconds(child) for child in children if parent_of(child) == pid)


def parent_of(pid: int) -> int:
    try:
        return int(_stat(pid)[1])
    except OSError:
        return 0


def _stat(pid: int) -> list[str]:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _install(plane: ControlPlane, folder: Path) -> dict[str, Any]:
    """Applies what paictl renders for a cluster, and returns the platform's settings."""
    config = make_configuration(folder)
    manifests = [*rendered(config, "cluster-configuration"), *rendered(config, "rest-server")]
    for manifest in manifests:
        plane.api.apply(manifest)
        if manifest["kind"] == "PersistentVolumeClaim":
            # In place of the controller manager. kube-scheduler waits for this.
            name = manifest["metadata"]["name"]
            path = f"/api/v1/namespaces/{JOB_NAMESPACE}/persistentvolumeclaims/{name}"
            bound = {"pv.kubernetes.io/bind-completed": "yes"}
            plane.patch(path, {"metadata": {"annotations": bound}})
            plane.set_status(path, {"phase": "Bound"})
    return dict(json.loads(secret_files(manifests, "rest-server-settings")["settings.json"]))


def _new_user(database: Database, settings: Settings, name: str) -> str:
    accounts.users.create(database, settings, name, Changes(password=f"the password of {name}"))
    return accounts.tokens.issue_login(database, settings, name, 3600)


def _answers(port: int) -> bool:
    try:
        with httpx.Client(trust_env=False, verify=False) as client:
            return client.get(f"http://127.0.0.1:{port}/healthz").is_success
    except httpx.TransportError:
        return False
