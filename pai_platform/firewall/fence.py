"""The fence around a machine that may still run tasks which have been started again elsewhere.

The scheduler labels their pods. Until those have ended, the master refuses that machine at the
indexes of the shared files and of HDFS, without which no file can be made, changed or closed.
"""

from collections.abc import Collection

from pai_platform.firewall.members import Machine, Manifest

GIVEN_UP = "pai/given-up"
FILER_PORTS = (4334, 14334)
NAME_NODE_PORTS = (9000, 9870, 50070)

# Deleting a table that does not exist is an error, and adding one that does is not.
REMOVAL = "add table inet paictl_fence\ndelete table inet paictl_fence\n"
# Open connections are reset too, so that no write which waits in one arrives later.
_TABLE = """\
table inet paictl_fence {{
    chain input {{
        type filter hook input priority filter;
        iif != lo ip saddr {{ {senders} }} tcp dport {{ {ports} }} reject with tcp reset
    }}
}}
"""


def read_fenced(pod: Manifest) -> str | None:
    """The name of the machine on which a given-up pod may still run."""
    is_over = pod["status"].get("phase") in ("Succeeded", "Failed")
    return None if is_over else pod["spec"].get("nodeName")


def render_fence(here: Machine, machines: Collection[Machine], fenced: Collection[str]) -> str:
    senders = sorted(f"{m.address}, {m.pod_subnet}" for m in machines if m.name in fenced)
    if not (here.is_master and senders):
        return REMOVAL
    ports = ", ".join(map(str, FILER_PORTS + NAME_NODE_PORTS))
    return REMOVAL + _TABLE.format(senders=", ".join(senders), ports=ports)
