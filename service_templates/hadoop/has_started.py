"""The startup probe of the servers whose open port does not yet mean that they can be used."""

import json
import os
import socket
import sys
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

# OpenPAI's jobs expect to make folders of their own in the root.
OPEN_FOLDERS = ("/", "/tmp", "/yarn/staging", "/yarn/logs")
# The history server would make its own with mode 770, and no user's MapReduce job could start.
OWN_FOLDERS = ("/user/hadoop", "/Output", "/yarn/history")
HEARTBEAT_SECONDS = 3


def name_node() -> bool:
    """A new HDFS counts as started once it has its folders."""
    address, marker = os.environ["MASTER_IP"], Path(os.environ["HADOOP_DATA"], "lacks-folders")

    def webhdfs(method: str, path: str, operation: str) -> None:
        _ask(address, 9870, f"/webhdfs/v1{path}?user.name=hadoop&op={operation}", method)

    webhdfs("GET", "/", "GETFILESTATUS")
    if marker.exists():
        for folder in (*OWN_FOLDERS, *OPEN_FOLDERS):
            webhdfs("PUT", folder, "MKDIRS")
        for folder in OPEN_FOLDERS:
            webhdfs("PUT", folder, "SETPERMISSION&permission=1777")
        marker.unlink()
    return True


def data_node() -> bool:
    """Once the name node hears its heartbeats. It may still list the process before this one."""
    address, port = os.environ["HOST_IP"], int(os.environ.get("HTTP_PORT", "9864"))
    socket.create_connection((address, port), timeout=5).close()
    query = "/jmx?get=Hadoop:service=NameNode,name=NameNodeInfo::LiveNodes"
    [about] = _ask(os.environ["MASTER_IP"], 9870, query)["beans"]
    return any(
        node["infoAddr"] == f"{address}:{port}" and node["lastContact"] <= HEARTBEAT_SECONDS
        for node in json.loads(about["LiveNodes"]).values()
    )


def node_manager() -> bool:
    """Once the resource manager knows it. One with a full disk has started too."""
    address = os.environ["HOST_IP"]
    socket.create_connection((address, 8042), timeout=5).close()
    about = _ask(os.environ["MASTER_IP"], 8088, f"/ws/v1/cluster/nodes/{address}:8041")
    return about["node"]["state"] in ("RUNNING", "UNHEALTHY")


def _ask(address: str, port: int, path: str, method: str = "GET") -> Any:
    connection = HTTPConnection(address, port, timeout=20)
    connection.request(method, path, headers={"Accept": "application/json"})
    answer = connection.getresponse()
    if answer.status != 200:
        raise ConnectionError(f"{path} answers {answer.status}: {answer.read(300)!r}")
    return json.loads(answer.read() or "null")


if __name__ == "__main__":
    probes = {"name-node": name_node, "data-node": data_node, "node-manager": node_manager}
    try:
        sys.exit(None if probes[sys.argv[1]]() else "It has not joined yet.")
    except (OSError, ValueError) as error:
        sys.exit(f"It is not up yet: {error}")
