"""The startup probe of the servers whose open port does not yet mean that they can be used."""

import json
import os
import socket
import sys
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

FOLDERS = {"/tmp": 1777, "/user": 755, "/yarn": 755, "/yarn/staging": 1777, "/yarn/logs": 1777}


def name_node() -> bool:
    """A new HDFS counts as started once it has its folders."""
    address, marker = os.environ["MASTER_IP"], Path(os.environ["HADOOP_DATA"], "lacks-folders")

    def webhdfs(method: str, path: str, operation: str) -> None:
        _ask(address, 9870, f"/webhdfs/v1{path}?user.name=hadoop&op={operation}", method)

    webhdfs("GET", "/", "GETFILESTATUS")
    if marker.exists():
        for folder, mode in FOLDERS.items():
            webhdfs("PUT", folder, "MKDIRS")
            webhdfs("PUT", folder, f"SETPERMISSION&permission={mode}")
        marker.unlink()
    return True


def data_node() -> bool:
    """Once it has told the name node which blocks it holds."""
    query = "/jmx?qry=Hadoop:service=DataNode,name=DataNodeInfo"
    [about] = _ask(os.environ["HOST_IP"], int(os.environ.get("HTTP_PORT", "9864")), query)["beans"]
    return any(int(peer["maxBlockReportSize"]) for peer in json.loads(about["BPServiceActorInfo"]))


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
