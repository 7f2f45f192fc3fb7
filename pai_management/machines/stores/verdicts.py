"""Whether the data can do without some machines, and if not, what the admin can do."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.filesize import decimal

from pai_formats.problems import Problem
from pai_management.local_files import write_atomically
from pai_management.machines.naming import in_words
from pai_management.machines.stores.store import Assessment, Store

_FILES_SHOWN = 10


def lack_of_room(store: Store, found: Assessment) -> Iterator[Problem]:
    fix = "Add a machine first, with `paictl machine add`"
    if store.index_service == "storage":
        fix += ", and list it under `storage.disks` if that is set"
    if found.silent:
        fix = f"Bring back {in_words(found.silent)}, where it does not run. Or: {fix}"
    if found.is_stranded:
        yield Problem(f"No other machine can take the data of {store.title}.", f"{fix}.")
    elif found.bytes_to_copy > found.room:
        sizes = f"{decimal(found.bytes_to_copy)}, and the others have {decimal(found.room)} free"
        yield Problem(f"Of {store.title}, the copies would take {sizes}.", f"{fix}.")


def loss(store: Store, found: Assessment, remedy: str, *, is_accepted: bool) -> Iterator[Problem]:
    """Files are never given up while a machine that may hold them is merely down."""
    if not found.unreadable or (is_accepted and not found.silent):
        return
    fix = f"{remedy} To give those files up, add --accept-data-loss."
    if found.silent:
        fix = f"Bring back {in_words(found.silent)}, which may hold them, or remove it too."
    yield Problem(f"{_losses(store, found)} no copy within reach.", fix, detail=_sample(found))


def give_up(store: Store, found: Assessment) -> None:
    """The list comes first, so that the admin can tell the owners."""
    if not found.unreadable:
        return
    file = store.cluster.config.folder / f"lost-{store.group}-{datetime.now():%Y%m%d-%H%M%S}.txt"
    write_atomically(file, "".join(f"{path}\n" for path in found.unreadable), 0o600)
    store.give_up_unreadable()
    cause = f"{_losses(store, found)} been lost."
    store.progress.warn(
        Problem(cause, f"Tell the owners. {file} lists all.", detail=_sample(found))
    )


def intentions(store: Store, found: Assessment) -> Iterator[str]:
    if found.bytes_to_copy:
        yield f"copy {decimal(found.bytes_to_copy)} of {store.title} to {in_words(found.holders)}"
    if len(found.holders) == 1:
        yield f"leave {store.title} with a single copy of each file, on {in_words(found.holders)}"
    if found.unreadable:
        yield f"GIVE UP {_count(found.unreadable)} of {store.title}"


def _losses(store: Store, found: Assessment) -> str:
    return (
        f"{_count(found.unreadable)} of {store.title} {'have' if found.unreadable[1:] else 'has'}"
    )


def _count(files: Sequence[str]) -> str:
    return f"{len(files):,} {'file' if len(files) == 1 else 'files'}"


def _sample(found: Assessment) -> str:
    return "\n".join(found.unreadable[:_FILES_SHOWN])
