"""SSH to one machine, and the same action on many."""

from pai_management.remote.connection import Connection
from pai_management.remote.fleet import Fleet, connect_all
from pai_management.remote.parallel import for_each
from pai_management.remote.shell import Result

__all__ = ["Connection", "Fleet", "Result", "connect_all", "for_each"]
