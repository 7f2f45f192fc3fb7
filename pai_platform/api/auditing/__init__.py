"""Writes each request that may change something into the audit log, whatever its route.

The action is the name of the route's function, and the target comes from the path. A route that
knows better says so with `note`.
"""

from pai_platform.api.auditing.auditor import Auditor
from pai_platform.api.auditing.notes import (
    leave_out,
    note,
    note_body,
    note_each,
    note_error,
    note_login,
)

__all__ = ["Auditor", "leave_out", "note", "note_body", "note_each", "note_error", "note_login"]
