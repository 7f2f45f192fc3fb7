"""Starting the services on their restored data."""

import re
from collections.abc import Collection
from pathlib import Path

from pai_formats.health.diagnosis import container_statuses
from pai_formats.health.services import Switch
from pai_formats.problems import PaiError, Problem
from pai_management.agents.draining import ready_nodes
from pai_management.backup.data import HOLDING_PODS
from pai_management.backup.hdfs import DATA_NODE, settle_hdfs
from pai_management.images import provide_job_image
from pai_management.progress import Progress
from pai_management.services import Catalog, Cluster, Selection, in_use, start_services
from pai_management.services.api import POD, Api
from pai_management.services.hadoop import NAME_NODE
from pai_management.services.manifests import NAMESPACE, Manifest
from pai_management.services.objects import find_pods, remove
from pai_management.services.records import have_run, read_records
from pai_management.services.selection import with_prerequisites
from pai_management.services.sparing import machines_with_tasks

# The others use these, and so wait until the indexes and the workers' contents agree.
_FIRST = ("postgresql", "storage", NAME_NODE, DATA_NODE)


def resume_services(
    cluster: Cluster,
    catalog: Catalog,
    restored: Collection[str],
    progress: Progress,
    bundle_file: Path | None,
    *,
    is_rebuilt: bool,
) -> list[str]:
    """A rebuilt cluster gets the services that ran at the backup, any other `service start`'s."""
    api, records = cluster.api, read_records(cluster.api)
    used = in_use(catalog, cluster.config, Selection(), have_run(records))
    wanted = {name for name in used if not is_rebuilt or records[name].switch is Switch.ON}

    def start_afresh(name: str) -> None:
        provide_job_image(cluster, progress, not bundle_file, name)
        # Made before their images and folders were there, they could wait minutes to try again.
        remove(api, [pod for pod in _reachable(api, find_pods(api, name)) if _is_waiting(pod)])

    def start(names: set[str]) -> list[str]:
        if not names:
            return []
        return start_services(
            cluster,
            catalog,
            Selection(skipped=frozenset(catalog.keys() - names)),
            progress,
            bundle_file=bundle_file,
            only_running=is_rebuilt,
            before_each=start_afresh,
        )

    if not is_rebuilt:
        # Their containers were killed, and their pods may not say so yet.
        pods = _reachable(api, api.find(POD, namespace=NAMESPACE))
        remove(api, [pod for pod in pods if re.match(HOLDING_PODS, pod["metadata"]["name"])])
    if "storage" in restored:
        _forget_cached_names(api, progress)
    first = wanted & with_prerequisites(catalog, _FIRST)
    ready = start(first)
    if NAME_NODE in restored:
        _settle(cluster, ready, progress)
    try:
        return ready + start(wanted - first)
    except PaiError as error:
        fix = "Mend the above, and run `paictl service refresh`. No second restore is needed."
        done = Problem("The data is restored, but not every service runs.", fix)
        raise PaiError(*error.problems, done) from None


def _forget_cached_names(api: Api, progress: Progress) -> None:
    """A mount goes on showing what the index has forgotten. Tasks would lose their folders."""
    busy = machines_with_tasks(api)
    mounts = _reachable(api, api.find(POD, labels="pai/storage=mount"))
    remove(api, [pod for pod in mounts if pod["spec"]["nodeName"] not in busy])
    for pod in mounts:
        if (machine := pod["spec"]["nodeName"]) in busy and not _is_waiting(pod):
            cause = "Jobs use its shared files, so it may go on listing some that are gone."
            name = pod["metadata"]["name"]
            fix = f"Once they have ended: kubectl -n {NAMESPACE} delete pod {name}"
            progress.warn(Problem(cause, fix, machine))


def _settle(cluster: Cluster, ready: Collection[str], progress: Progress) -> None:
    if not {NAME_NODE, DATA_NODE} <= set(ready):
        cause = "HDFS does not run. If it was written to after the backup, it will start read-only."
        fix = "Then run `paictl service start -n hdfs`, and the restore again with --only-data."
        progress.warn(Problem(cause, fix, NAME_NODE))
        return
    data_nodes = _reachable(cluster.api, find_pods(cluster.api, DATA_NODE))
    with progress.step("Bring HDFS's blocks into line with its index"):
        settle_hdfs(cluster, progress, {pod["status"]["hostIP"] for pod in data_nodes})


def _reachable(api: Api, pods: list[Manifest]) -> list[Manifest]:
    """A pod on a machine that is down would never go."""
    ready = ready_nodes(api)
    return [pod for pod in pods if pod["spec"].get("nodeName") in ready]


def _is_waiting(pod: Manifest) -> bool:
    return any("waiting" in each.get("state", {}) for each in container_statuses(pod))
