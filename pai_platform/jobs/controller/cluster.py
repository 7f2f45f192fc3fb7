"""The cluster's pods and nodes as last seen, indexed for the controller's questions."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from pai_platform.jobs.controller.views import Node, Pod


class Cluster:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.tasks: dict[str, dict[str, Pod]] = {}
        """By job key and pod name."""
        self.other_pods: dict[str, Pod] = {}
        self._absent_since: dict[str, datetime] = {}

    def update_pods(self, changes: Iterable[tuple[Pod | None, Pod | None]]) -> set[str]:
        """Returns the keys of the jobs whose pods changed."""
        keys = set()
        for before, after in changes:
            if before and before.job_key:
                keys.add(before.job_key)
                self.tasks[before.job_key].pop(before.name, None)
                if not self.tasks[before.job_key]:
                    del self.tasks[before.job_key]
            elif before:
                del self.other_pods[before.uid]
            if after and after.job_key:
                keys.add(after.job_key)
                self.tasks.setdefault(after.job_key, {})[after.name] = after
            elif after:
                self.other_pods[after.uid] = after
        return keys

    def update_nodes(self, changes: Iterable[tuple[Node | None, Node | None]]) -> None:
        for before, after in changes:
            if before:
                self.nodes.pop(before.name, None)
            if after:
                self.nodes[after.name] = after
            if after and after.is_ready:
                self._absent_since.pop(after.name, None)

    def pods_of(self, job_key: str) -> Mapping[str, Pod]:
        return self.tasks.get(job_key, {})

    def absent_since(self, name: str, now: datetime) -> datetime | None:
        """Counted from when this process first saw it, so an outage of ours condemns no one."""
        if name in self.nodes and self.nodes[name].is_ready:
            return None
        return self._absent_since.setdefault(name, now)
