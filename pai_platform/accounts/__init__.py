"""Who may use the platform: users, their groups, and the tokens that stand for them.

As in OpenPAI, rights come from groups: a group may make its members admins, and opens virtual
clusters to them. Each function here is one short transaction.
"""

from pai_platform.accounts import (
    external,
    groups,
    importing,
    seeding,
    tokens,
    users,
    virtual_clusters,
)
from pai_platform.accounts.model import NAME_PATTERN, Caller, Group, User

__all__ = [
    "NAME_PATTERN",
    "Caller",
    "Group",
    "User",
    "external",
    "groups",
    "importing",
    "seeding",
    "tokens",
    "users",
    "virtual_clusters",
]
