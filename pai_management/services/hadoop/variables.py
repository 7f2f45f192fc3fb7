"""What the services' templates see as `hadoop`."""

import hashlib
import re

from pai_management.config import Configuration
from pai_management.services.hadoop.properties import configuration_files
from pai_management.services.hadoop.sizes import master_sizes, worker_sizes


def hadoop_variables(config: Configuration) -> dict[str, object]:
    return {
        "files": configuration_files(config),
        "hosts": _hosts_file(config),
        "master": master_sizes(config),
        "workers": {_suffix(sizes.machine_type): sizes for sizes in worker_sizes(config)},
    }


def _hosts_file(config: Configuration) -> str:
    """Hadoop looks addresses up in reverse, and hands out the result: so that is the address."""
    lines = [f"{m.address} {m.address} {m.hostname} {m.node_name}\n" for m in config.machines]
    return "127.0.0.1 localhost\n" + "".join(lines)


def _suffix(machine_type: str) -> str:
    """A type's name may hold what an object's name may not."""
    if re.fullmatch(r"[a-z0-9-]{1,30}", machine_type):
        return machine_type
    return hashlib.sha256(machine_type.encode()).hexdigest()[:10]
