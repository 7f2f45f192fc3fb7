"""Decommissioning HDFS's data nodes. The name node does the copying, and fsck says when it is done.

Its own verdict would never come where fewer machines stay than a file has copies.
"""

import io
import json
import math
import shlex
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pai_formats.health.diagnosis import is_pod_ready
from pai_formats.problems import PaiError, Problem
from pai_management.config import Machine
from pai_management.config.hadoop_keys import WEBHDFS_PORT
from pai_management.machines.naming import in_words
from pai_management.machines.refreshing import refresh_alone
from pai_management.machines.stores.blocks import Census, parse_fsck, take_census
from pai_management.machines.stores.store import Assessment, SilentServerError, Store
from pai_management.services.hadoop import EXCLUDED, NAME_NODE
from pai_management.services.objects import find_pods, remove

_FSCK = "/fsck?user.name=hadoop&path=%2F"
_EVERY_REPLICA = "&files=1&blocks=1&replicadetails=1&openforwrite=1&includeSnapshots=1"
_IN_SERVICE = "In Service"

_LOOK_SECONDS = 3
_STALE_SECONDS = 30
_START_SECONDS = 300
_REPORT_SECONDS = 90
# The name node takes over ten minutes to give a data node up, and five to give up on a copy.
_STALL_SECONDS = 900


@dataclass(frozen=True)
class _DataNode:
    is_serving: bool
    is_in_service: bool
    room: int


class Hdfs(Store):
    title, group = "HDFS", "hdfs"
    index_service, index_folder = NAME_NODE, "name"
    contents_service, contents_folder = "hadoop-data-node", "blocks"

    def assess(self, leaving: Sequence[Machine]) -> Assessment:
        nodes = self._settled_nodes()
        holders = self._holders(nodes)
        census = self._census(nodes, leaving)
        return Assessment(
            bytes_to_copy=census.missing_bytes,
            room=sum(nodes[machine.address].room for machine in holders),
            holders=holders,
            silent=[m for m in self.cluster.config.machines if m.takes_jobs and m not in holders],
            unreadable=census.unreadable,
            is_stranded=census.is_stranded,
        )

    def evacuate(self, leaving: Sequence[Machine]) -> None:
        if not (serving := _serving(leaving, self._settled_nodes())):
            return
        addresses = {machine.address for machine in serving}
        with self.progress.step(f"Copy HDFS's blocks off {in_words(serving)}"):
            self._exclude(self._excluded() | addresses)
            if addresses & _in_service(self._nodes()):
                # A name node that an earlier paictl started knows nothing of the file.
                refresh_alone(self.cluster, NAME_NODE, self.progress, self.bundle_file)
                if addresses & _in_service(self._settled_nodes()):
                    fix = "Take `dfs.hosts.exclude` out of `hadoop.properties`, and run this again."
                    raise PaiError(Problem("The name node does not decommission.", fix, NAME_NODE))
            self._await_copies(serving)

    def forget(self, gone: Sequence[Machine]) -> None:
        """For ten minutes a name node counts on a silent data node's copies, unless it restarts."""
        addresses = {machine.address for machine in gone}
        refresh_alone(self.cluster, NAME_NODE, self.progress, self.bundle_file)
        if addresses & self._settled_nodes().keys():
            self._restart_name_node()
        self.readmit(gone)

    def readmit(self, machines: Sequence[Machine]) -> None:
        addresses, excluded = {machine.address for machine in machines}, self._excluded()
        nodes = self._nodes() if self.is_running() else {}
        if addresses & (excluded | (nodes.keys() - _in_service(nodes))):
            self._exclude(excluded - addresses)

    def give_up_unreadable(self) -> None:
        """While blocks are missing, the name node stays read-only after every start."""
        self._administer("-safemode", "leave")
        with self._get(self._address, WEBHDFS_PORT, f"{_FSCK}&delete=1", 600) as report:
            list(parse_fsck(io.TextIOWrapper(report, "utf-8", "replace")))

    def refill(self) -> None:
        with self.progress.step("Restore the copies of HDFS's blocks"):
            self._settled_nodes()
            self._await_copies(None)

    @property
    def _address(self) -> str:
        return self.cluster.config.platform_master.address

    def _await_copies(self, leaving: Sequence[Machine] | None) -> None:
        fewest, advanced_at, told_at = math.inf, time.monotonic(), time.monotonic()
        while True:
            started = time.monotonic()
            census = self._census(self._nodes(), leaving)
            if not census.missing_copies:
                return
            now = time.monotonic()
            if census.missing_copies < fewest:
                fewest, advanced_at = census.missing_copies, now
            if now - advanced_at > _STALL_SECONDS:
                raise PaiError(self._stall(census))
            if now - told_at > 60:
                told_at = now
                self.progress.note(f"HDFS has {census.missing_copies:,} blocks left to copy.")
            # A census of many files is work for the name node.
            time.sleep(max(_LOOK_SECONDS, now - started))

    def _stall(self, census: Census) -> Problem:
        cause = f"HDFS has copied no block for {_STALL_SECONDS // 60} minutes."
        fix = "Make room on the other workers, or end what writes these files, and run this again."
        if safe_mode := self._about()["Safemode"]:
            cause, fix = f"{cause} {safe_mode}", "Bring its data nodes back, and run this again."
        return Problem(cause, fix, self.title, "\n".join(census.waiting[:10]))

    def _census(self, nodes: Mapping[str, _DataNode], leaving: Sequence[Machine] | None) -> Census:
        staying = {machine.address for machine in self._holders(nodes)}
        going = None if leaving is None else {each.address for each in _serving(leaving, nodes)}
        with self._get(self._address, WEBHDFS_PORT, _FSCK + _EVERY_REPLICA, 600) as report:
            lines = io.TextIOWrapper(report, "utf-8", "replace")
            return take_census(parse_fsck(lines), staying, going)

    def _holders(self, nodes: Mapping[str, _DataNode]) -> list[Machine]:
        serving = _serving(self.cluster.config.machines, nodes)
        return [machine for machine in serving if nodes[machine.address].is_in_service]

    def _settled_nodes(self) -> dict[str, _DataNode]:
        """After a start of the name node, the data nodes take a while to report their blocks."""
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            with suppress(SilentServerError):
                about = self._about()
                deadline = min(deadline, time.monotonic() + _REPORT_SECONDS)
                pods = filter(is_pod_ready, find_pods(self.cluster.api, self.contents_service))
                nodes = _parse_nodes(about)
                serving = {address for address, node in nodes.items() if node.is_serving}
                if not about["Safemode"] and serving >= {pod["status"]["hostIP"] for pod in pods}:
                    return nodes
            time.sleep(_LOOK_SECONDS)
        return self._nodes()

    def _nodes(self) -> dict[str, _DataNode]:
        return _parse_nodes(self._about())

    def _about(self) -> Mapping[str, Any]:
        query = "/jmx?qry=Hadoop:service=NameNode,name=NameNodeInfo"
        with self._get(self._address, WEBHDFS_PORT, query, 60) as response:
            # Its pages are up before it has read its index.
            if not (beans := json.load(response)["beans"]):
                raise ConnectionError("It is still starting.")
            return dict(beans[0])

    def _excluded(self) -> set[str]:
        file = shlex.quote(f"{self._folder_of(NAME_NODE)}/{EXCLUDED}")
        read = self._on_master(f"[ ! -e {file} ] || cat {file}", "reading HDFS's exclusions")
        return set(read.stdout.split())

    def _exclude(self, addresses: Collection[str]) -> None:
        master = self.cluster.fleet[self.cluster.config.platform_master.login]
        lines = "".join(f"{address}\n" for address in sorted(addresses))
        master.put(f"{self._folder_of(NAME_NODE)}/{EXCLUDED}", lines.encode(), 0o644)
        if self.is_running():
            self._administer("-refreshNodes")

    def _administer(self, *arguments: str) -> None:
        command = ["hdfs", "dfsadmin", *arguments]
        self._execute(f"{NAME_NODE}/name-node", command, f"running `{' '.join(command)}`", 300)

    def _restart_name_node(self) -> None:
        with self.progress.step("Restart HDFS's name node"):
            remove(self.cluster.api, find_pods(self.cluster.api, NAME_NODE))
            self._settled_nodes()


def _parse_nodes(about: Mapping[str, Any]) -> dict[str, _DataNode]:
    """By address."""
    return {
        node["xferaddr"].partition(":")[0]: _DataNode(
            is_serving=node["lastContact"] < _STALE_SECONDS,
            is_in_service=node["adminState"] == _IN_SERVICE,
            room=node["remaining"],
        )
        for node in json.loads(about["LiveNodes"]).values()
    }


def _serving(machines: Sequence[Machine], nodes: Mapping[str, _DataNode]) -> list[Machine]:
    return [m for m in machines if m.address in nodes and nodes[m.address].is_serving]


def _in_service(nodes: Mapping[str, _DataNode]) -> set[str]:
    return {address for address, node in nodes.items() if node.is_in_service}
