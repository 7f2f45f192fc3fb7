"""What a pod has to do with the shared files: as a part of the storage service, or as a task."""

from dataclasses import dataclass

from pai_platform.jobs.volumes import COPIES_ANNOTATION, SHARED_FILES, Manifest


@dataclass(frozen=True, slots=True)
class StorageView:
    part: str | None = None
    """`index`, `disks` or `mount`, for the service's own pods."""
    is_ready: bool = False
    started_at: str = ""
    """By its machine's clock, in a form that sorts."""
    has_shared_files: bool = False
    local_copies: tuple[str, ...] = ()
    is_copying: bool = False
    copy_failure: str = ""


def read_storage_view(pod: Manifest, *, is_task: bool) -> StorageView:
    metadata, status = pod["metadata"], pod.get("status", {})
    containers = status.get("containerStatuses") or [{}]
    state = containers[0].get("state", {})
    copier = (status.get("initContainerStatuses") or [{}])[0].get("state", {})
    copied = copier.get("terminated", {})
    return StorageView(
        part=None if is_task else metadata.get("labels", {}).get("pai/storage"),
        is_ready=all(container.get("ready") for container in containers),
        started_at=(state.get("running") or state.get("terminated", {})).get("startedAt") or "",
        has_shared_files=any(v["name"] == SHARED_FILES for v in pod["spec"].get("volumes", ())),
        local_copies=tuple(metadata.get("annotations", {}).get(COPIES_ANNOTATION, "").split()),
        is_copying="running" in copier,
        copy_failure=_failure(copied),
    )


def _failure(ended: Manifest) -> str:
    if ended.get("reason") == "OOMKilled":
        return "Copying its data sets needed more memory than the task has. Raise `memoryMB`."
    # Any other code means that it was killed, which is no fault of the job's.
    is_its_own = ended.get("exitCode") == 1
    return ended.get("message", "").strip()[-500:].replace("\0", "") if is_its_own else ""
