"""What the side bar offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pai_formats.dashboard import PREFIX as DASHBOARD
from pai_platform.portal.i18n import N_
from pai_platform.settings import Settings


@dataclass(frozen=True)
class Link:
    label: str
    path: str
    icon: str
    also: Sequence[str] = ()
    """Other paths under which this link is the current one."""
    shown: Callable[[Settings], bool] = lambda settings: True

    def leads_to(self, path: str) -> bool:
        return any(path == own or path.startswith(f"{own}/") for own in (self.path, *self.also))


@dataclass(frozen=True)
class Section:
    title: str
    links: Sequence[Link]
    admins_only: bool = False


@dataclass(frozen=True)
class Site:
    """The portal, or another process whose pages look like it."""

    navigation: Sequence[Section]
    name: str = ""
    prefix: str = ""
    """Of all its addresses."""


PORTAL = Site(
    [
        Section(
            "",
            [
                Link(N_("Home"), "/", "home"),
                Link(N_("Jobs"), "/jobs", "list"),
                Link(N_("Submit"), "/submit", "plus"),
                Link(N_("Experiments"), "/experiments", "flask", also=["/trials"]),
                # Next: Experiments (flask)
                Link(N_("Notebooks"), "/notebooks", "book"),
                Link(N_("Files"), "/files", "folder"),
            ],
        ),
        Section(
            N_("Resources"),
            [
                Link(N_("Cluster"), "/cluster", "server"),
                Link(N_("Virtual clusters"), "/virtual-clusters", "pie", ["/new-virtual-cluster"]),
                Link(N_("Queue"), "/queue", "clock"),
                Link(N_("Usage"), "/usage", "chart"),
            ],
        ),
        Section(
            N_("Administration"),
            [
                Link(N_("Users"), "/users", "user", also=["/new-user", "/import-users"]),
                Link(N_("Groups"), "/groups", "users", also=["/new-group"]),
                Link(N_("Alerts"), "/alerts", "bell"),
                Link(N_("Services"), f"{DASHBOARD}/services", "pulse"),
                Link(N_("Kubernetes"), f"{DASHBOARD}/map", "box"),
                Link(N_("Audit log"), "/audit", "shield"),
            ],
            admins_only=True,
        ),
    ]
)
