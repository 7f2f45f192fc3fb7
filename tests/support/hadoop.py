"""The bundle's Hadoop on this host's Java: a client of a cluster, or a small HDFS on loopback."""

import os
import secrets
import socket
import subprocess
import sys
from contextlib import closing, contextmanager

from pai_management.bundle.hadoop import hadoop_layer
from pai_management.config import load_configuration
from pai_management.local_files import cache_folder
from pai_management.services.catalog import BUILT_IN
from pai_management.services.hadoop import configuration_files
from pai_platform.settings import Hdfs
from tests.support.admin import eventually
from tests.support.bundles import new_workshop, unpack
from tests.support.services import MACHINES, make_configuration

SCRIPTS = BUILT_IN / "hadoop"
QUICK_START = "-Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"


def install_hadoop(root):
    """Returns its home. From the real registry, by way of the default cache."""
    with closing(new_workshop(cache_folder() / "bundle")) as workshop:
        return unpack([hadoop_layer(workshop).blob], root) / "opt/hadoop"


class HadoopClient:
    def __init__(self, config, folder):
        self.home = install_hadoop(folder / "hadoop")
        (self.home / "etc/hadoop").mkdir(parents=True, exist_ok=True)
        for name, text in configuration_files(config).items():
            (self.home / "etc/hadoop" / name).write_text(text)

    def environment(self, user="hadoop", **more):
        path = f"{self.home}/bin:{os.environ['PATH']}"
        own = {"HADOOP_USER_NAME": user, "HADOOP_OPTS": QUICK_START, "HADOOP_HOME": str(self.home)}
        return os.environ | own | {"PATH": path} | more

    def run(self, *command, user="hadoop", check=True, **options):
        done = subprocess.run(
            list(map(str, command)),
            env=self.environment(user),
            capture_output=True,
            text=True,
            **options,
        )
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done


class LocalHdfs(HadoopClient):
    """The services' own settings, start script and probes, without Kubernetes."""

    def __init__(self, folder, data_nodes, properties):
        self.folder, self._running = folder, {}
        self.address = f"127.{1 + secrets.randbelow(250)}.{secrets.randbelow(256)}.1"
        # Connections on loopback all come from 127.0.0.1, so the data nodes differ by their ports.
        own = {
            "dfs.datanode.address": "127.0.0.1:0",
            "dfs.datanode.ipc.address": "127.0.0.1:0",
            "dfs.datanode.http.address": "127.0.0.1:${env.HTTP_PORT:-0}",
            "dfs.replication": min(data_nodes, 2),
        }
        make_configuration(folder, {"hadoop": {"enabled": True, "properties": own | properties}})
        machines = MACHINES.replace("192.0.2.1", self.address)
        (folder / "cluster-configuration.yaml").write_text(machines)
        config = load_configuration(folder)
        super().__init__(config, folder)
        told = config.services.platform["hdfs"] | {"replication": own["dfs.replication"]}
        self.settings = Hdfs(**told)
        self.uri, self.webhdfs_url = self.settings.uri, self.settings.webhdfs_url

    def start_name_node(self):
        self._start("name-node", "name-node", ["sh", SCRIPTS / "name-node.sh"])

    def start_data_node(self, index):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = str(spare.getsockname()[1])
        self._start(f"data-node-{index}", "data-node", ["hdfs", "datanode"], HTTP_PORT=port)

    def stop_name_node(self):
        self._stop("name-node")

    def stop_data_node(self, index):
        self._stop(f"data-node-{index}")

    def close(self):
        for name in list(self._running):
            self._stop(name)

    def server_environment(self, name, **more):
        (self.folder / name).mkdir(exist_ok=True)
        place = {"HOST_IP": "127.0.0.1", "MASTER_IP": self.address}
        return self.environment(HADOOP_DATA=str(self.folder / name), **place, **more)

    def _start(self, name, role, command, **more):
        environment, log = self.server_environment(name, **more), self.folder / f"{name}.log"
        with log.open("a") as file:
            process = subprocess.Popen(command, env=environment, stdout=file, stderr=file)
        self._running[name] = process

        def has_started():
            assert process.poll() is None, log.read_text()[-4000:]
            probe = [sys.executable, "-IS", SCRIPTS / "has_started.py", role]
            return subprocess.run(probe, env=environment, capture_output=True).returncode == 0

        eventually(has_started, 240)

    def _stop(self, name):
        process = self._running.pop(name)
        process.kill()
        process.wait()


@contextmanager
def running_hdfs(folder, data_nodes=1, properties=None):
    hdfs = LocalHdfs(folder, data_nodes, properties or {})
    (folder / "name-node").mkdir()
    (folder / "name-node/may-format").touch()
    try:
        hdfs.start_name_node()
        for index in range(data_nodes):
            hdfs.start_data_node(index)
        yield hdfs
    finally:
        hdfs.close()
