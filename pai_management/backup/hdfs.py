"""Bringing the data nodes' blocks into line with an index that is older than they are.

The name node stays read-only while it sees blocks from its future, or misses some. And it would
give new blocks the numbers of those that it has forgotten, so these must go before anyone writes.
"""

import json
import shlex
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import compress
from typing import Any

import httpx

from pai_formats.problems import PaiError, Problem
from pai_formats.sizes import readable
from pai_management.backup.opening import OpenedBackup
from pai_management.config import Configuration, Machine
from pai_management.config.hadoop_keys import WEBHDFS_PORT
from pai_management.machine_paths import KUBECTL
from pai_management.progress import Progress
from pai_management.remote import Fleet, for_each
from pai_management.remote.masters import answering_master
from pai_management.services import Cluster
from pai_management.services.hadoop import NAME_NODE
from pai_management.services.manifests import NAMESPACE

DATA_NODE = "hadoop-data-node"

_PATIENCE_SECONDS = 600
_DATA_NODE_IPC_PORT = 9867
_AGAIN = "Mend that, and run the restore again with --only-data."


def refuse_foreign_blocks(backup: OpenedBackup, config: Configuration, fleet: Fleet) -> None:
    """A data node serves only the HDFS that it first joined."""
    version = shlex.quote(f"{config.services.data_path}/{DATA_NODE}/blocks/current/VERSION")

    def is_foreign(machine: Machine) -> bool:
        with suppress(PaiError):  # One that is down is no obstacle.
            look = f"grep -s ^clusterID= {version} || true"
            found = fleet[machine.login].run(look, doing="looking for HDFS's blocks").stdout.strip()
            return bool(found) and found not in backup.hdfs_version.split()
        return False

    workers = [m for m in config.machines if m.takes_jobs and backup.hdfs_version]
    if names := [m.node_name for m in compress(workers, for_each(workers, is_foreign))]:
        cause = "It holds the blocks of another HDFS than the backup's."
        fix = "If nobody needs those files, erase them: paictl service delete -n hadoop"
        raise PaiError(Problem(cause, fix, ", ".join(names)))


def settle_hdfs(cluster: Cluster, progress: Progress, expected: Collection[str]) -> None:
    """`expected` are the addresses of the data nodes that hold blocks."""
    master = cluster.config.platform_master
    with (
        cluster.fleet[master.login].forward(master.address, WEBHDFS_PORT) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http,
    ):
        name_node = _NameNode(http)
        _await("hear from every data node", lambda: name_node.data_nodes() >= set(expected))
        reporters = name_node.data_nodes()
        _await("get their reports", lambda: name_node.reports() >= len(reporters))
        newer = name_node.figure("NameNodeStatus", "BytesWithFutureGenerationStamps")
        reports = name_node.reports()
        # Only a report that comes after safe mode makes the name node delete what it does not know.
        _administer(
            cluster,
            "-safemode forceExit",
            *(f"-triggerBlockReport {each}:{_DATA_NODE_IPC_PORT}" for each in sorted(reporters)),
        )
        _await("get new reports", lambda: name_node.reports() >= reports + len(reporters))
        _await("delete the newer blocks", lambda: not name_node.pending_deletions())
        missing = name_node.figure("NameNodeInfo", "NumberOfMissingBlocks")
    if newer:
        progress.note(f"HDFS gave up {readable(newer)} of copies that are newer than the backup.")
    if missing:
        cause = (
            f"HDFS lacks {missing:,} of its blocks: of files deleted or changed since the backup."
        )
        fix = (
            "`hdfs fsck / -list-corruptfileblocks` names the files. Remove them with `hdfs fsck / "
            "-delete`, or else HDFS is read-only after its next start."
        )
        progress.warn(Problem(cause, fix, NAME_NODE))


class _NameNode:
    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    def figure(self, bean: str, name: str) -> Any:
        query = {"get": f"Hadoop:service=NameNode,name={bean}::{name}"}
        try:
            return self._http.get("/jmx", params=query).raise_for_status().json()["beans"][0][name]
        except (httpx.HTTPError, LookupError, ValueError) as error:
            cause = "HDFS's name node does not answer."
            raise PaiError(Problem(cause, _AGAIN, NAME_NODE, str(error))) from None

    def data_nodes(self) -> set[str]:
        nodes = json.loads(self.figure("NameNodeInfo", "LiveNodes")).values()
        return {n["xferaddr"].partition(":")[0] for n in nodes}

    def reports(self) -> int:
        return int(self.figure("NameNodeActivity", "StorageBlockReportNumOps"))

    def pending_deletions(self) -> int:
        return int(self.figure("FSNamesystemState", "PendingDeletionBlocks"))


def _administer(cluster: Cluster, *commands: str) -> None:
    inside = shlex.quote(" && ".join(f"hdfs dfsadmin {command}" for command in commands))
    cluster.fleet[answering_master(cluster.config, cluster.fleet).login].run(
        f"{KUBECTL} -n {NAMESPACE} exec deployment/{NAME_NODE} -c name-node -- sh -c {inside}",
        timeout=_PATIENCE_SECONDS + 10 * len(commands),
        doing="taking HDFS out of safe mode",
    )


def _await(what: str, is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(PaiError):
            if is_done():
                return
        time.sleep(1)
    cause = f"HDFS's name node did not {what} in {_PATIENCE_SECONDS // 60} minutes."
    raise PaiError(Problem(cause, f"`paictl service status` may say why. {_AGAIN}", NAME_NODE))
