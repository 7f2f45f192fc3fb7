"""Where each user's files lie: in the shared file system, and as a task sees them."""

from dataclasses import dataclass
from pathlib import PurePosixPath

TOP = "pai"
"""The folder below the mount point that holds everything. Without a mount it is not there."""

HOMES, DATA_SETS, UPLOADS = "homes", "datasets", "uploads"
DATA_SETS_IN_TASK = PurePosixPath("/datasets")


@dataclass(frozen=True)
class Owner:
    """A user. Their folders are named from `TOP` down."""

    name: str
    uid: int
    has_open_modes: bool = False
    """SeaweedFS ignores a task's further groups. Only mounts keep its users apart, not modes."""

    @property
    def home(self) -> PurePosixPath:
        """Uids are never given out again, so a later user of the same name gets another home."""
        return PurePosixPath(HOMES, f"{self.name}.{self.uid}")

    @property
    def data_sets(self) -> PurePosixPath:
        return PurePosixPath(DATA_SETS, self.name)

    @property
    def uploads(self) -> PurePosixPath:
        """Holds unfinished uploads, out of the reach of the user's tasks."""
        return PurePosixPath(UPLOADS, self.home.name)

    @property
    def folders(self) -> tuple[PurePosixPath, ...]:
        return self.home, self.data_sets, self.uploads

    @property
    def home_in_task(self) -> PurePosixPath:
        return PurePosixPath("/home", self.name)

    @property
    def data_sets_in_task(self) -> PurePosixPath:
        return DATA_SETS_IN_TASK / self.name
