"""The `hadoop` section, and whether a generated configuration turns it on."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

from pydantic import BeforeValidator, Field

from pai_formats.documents import Document
from pai_management.config.findings import Findings
from pai_management.config.model import HadoopSettings, Machine
from pai_management.config.values import Count, Keys, Size, Switch, Word, matching

NAME_NODE_PORT = 9000
WEBHDFS_PORT = 9870

_GIB_FOR_EACH_ROLE = 8
_SEEN_OF_NOMINAL = 0.9
"""The kernel keeps some of a machine's memory, and does not count it."""


def _as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


PropertyName = Annotated[
    Word, matching(r"\w[\w.-]*", "a property's name", "Write it like `dfs.blocksize`.")
]


class HadoopKeys(Keys):
    only_warns_of_unknown_keys: ClassVar[bool] = True

    enabled: Switch = Field(False, description="Whether a plain `service start` starts Hadoop.")
    replication: Annotated[Count, Field(ge=1, le=10)] | None = Field(
        None, description="Copies of each new file. Unset: 2, or 1 with a single worker."
    )
    yarn_percent: Annotated[Count, Field(ge=1, le=80)] = Field(
        HadoopSettings().yarn_percent, description="Of each worker's memory and cores."
    )
    name_node_heap: Annotated[Size, Field(ge=128)] | None = Field(
        None, description="Unset: a sixteenth of the master's memory."
    )
    properties: dict[PropertyName, Annotated[Word, BeforeValidator(_as_text)]] = Field(
        default_factory=dict, description="Hadoop's own, which win over paictl's."
    )


def hadoop_settings(
    keys: HadoopKeys, machines: Sequence[Machine], document: Document, findings: Findings
) -> HadoopSettings:
    workers = sum(machine.takes_jobs for machine in machines)
    if keys.replication and keys.replication > workers:
        cause = f"{keys.replication} copies need as many workers, and the list has {workers}."
        findings.warn(document.where(["hadoop", "replication"]), cause, "Lower it, or add workers.")
    return HadoopSettings(
        is_enabled=keys.enabled,
        replication=keys.replication or (2 if workers > 1 else 1),
        yarn_percent=keys.yarn_percent,
        name_node_heap_mib=keys.name_node_heap,
        properties=keys.properties,
    )


def platform_hdfs(settings: HadoopSettings, machines: Sequence[Machine]) -> dict[str, object]:
    master = next((machine.address for machine in machines if machine.is_platform_master), "")
    return {
        "is_configured": settings.is_enabled,
        "uri": f"hdfs://{master}:{NAME_NODE_PORT}",
        "webhdfs_url": f"http://{master}:{WEBHDFS_PORT}",
        "replication": settings.replication,
    }


def choose_hadoop(machines: Sequence[Machine], asked: bool | None) -> tuple[bool, str]:
    """Whether a generated configuration enables it, and what to tell the admin."""
    lack = _lack_of_memory(machines)
    is_on = not lack if asked is None else asked
    why = "as asked" if asked is not None else f"since {lack or 'the machines have the memory'}"
    if not is_on:
        return False, f"  Hadoop is off, {why}. `hadoop.enabled` in that file turns it on."
    return True, (
        f"  Hadoop is on, {why}. YARN takes {HadoopSettings().yarn_percent}% of each worker, and "
        "at least 1.5 GiB. `hadoop.enabled` in that file turns it off."
    )


def _lack_of_memory(machines: Sequence[Machine]) -> str | None:
    """Why Hadoop would crowd out the jobs on these machines, if it would."""
    for machine in machines:
        wanted = _GIB_FOR_EACH_ROLE * len(machine.roles)
        found = (machine.hardware.memory_mib or 0) / 1024
        if found < wanted * _SEEN_OF_NOMINAL:
            role = " and ".join(machine.roles)
            return f"it wants {wanted} GiB on a {role}, and {machine.hostname} has {found:.1f} GiB"
    return None
