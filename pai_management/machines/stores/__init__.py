"""The services that keep users' files on the machines' disks, in several copies."""

from collections.abc import Sequence
from pathlib import Path

from pai_management.machines.stores.hdfs import Hdfs
from pai_management.machines.stores.shared import SharedStorage
from pai_management.machines.stores.store import Assessment, Store
from pai_management.progress import Progress
from pai_management.services import Cluster

__all__ = ["Assessment", "Hdfs", "Store", "stores_of"]


def stores_of(
    cluster: Cluster, progress: Progress, bundle_file: Path | None = None
) -> Sequence[Store]:
    """Whether they run or not."""
    return Hdfs(cluster, progress, bundle_file), SharedStorage(cluster, progress, bundle_file)
