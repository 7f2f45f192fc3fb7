"""Starting the services on their restored data."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from pai_formats.health.diagnosis import is_pod_ready
from pai_formats.problems import Problem
from pai_management.backup.hdfs import settle_hdfs
from pai_management.progress import Progress
from pai_management.services import Catalog, Cluster, Selection, start_services
from pai_management.services.api import POD, Api
from pai_management.services.hadoop import NAME_NODE
from pai_management.services.objects import find_pods, remove
from pai_management.services.sparing import machines_with_tasks

_DATA_NODE = "hadoop-data-node"
# These write to HDFS as they start, so they wait until it takes writes.
_AFTER_HDFS = frozenset({"hadoop-jobhistory", "hadoop-node-manager", "end-to-end-test"})


def resume_services(
    cluster: Cluster,
    catalog: Catalog,
    restored: Collection[str],
    progress: Progress,
    bundle_file: Path | None,
    *,
    only_running: bool,
) -> None:
    api = cluster.api

    def start_afresh(name: str) -> None:
        # Made before their images and folders were there, they could wait minutes to try again.
        pods = find_pods(api, name)
        remove(api, [pod for pod in pods if _is_stale(pod, name in restored, cluster)])

    start = partial(
        start_services,
        cluster,
        catalog,
        progress=progress,
        bundle_file=bundle_file,
        only_running=only_running,
    )
    later = _AFTER_HDFS & catalog.keys() if NAME_NODE in restored else frozenset()
    ready = start(Selection(skipped=later), before_each=start_afresh)
    if "storage" in restored and "storage" in ready:
        _forget_cached_names(api, progress)
    if NAME_NODE in restored:
        _settle(cluster, ready, progress)
    if later and ready:
        start(Selection(skipped=frozenset(ready)), before_each=start_afresh)


def _is_stale(pod: dict[str, object], holds_restored_data: bool, cluster: Cluster) -> bool:
    raise NotImplementedError
