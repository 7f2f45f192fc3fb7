"""The `spark` section of services-configuration.yaml."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from pai_formats.documents import Document
from pai_formats.images import REGISTRY
from pai_management.config.findings import Findings
from pai_management.config.model import Machine
from pai_management.config.values import Cores, Keys, Port, Size, Switch, Word, matching

_LEAST_MEMORY_MIB = 2048
_USUAL_MEMORY_MIB = 3072


def _holds_an_executor(mebibytes: int) -> int:
    if mebibytes < _LEAST_MEMORY_MIB:
        raise ValueError("a worker and one executor do not fit into this.", "Give `2Gi` or more.")
    return mebibytes


class SparkKeys(Keys):
    enabled: Switch | None = Field(None, description="Unset: it runs once it is started by name.")
    port: Port = 7077
    ui_port: Port = Field(7080, description="On the master's loopback.")
    cores: Cores | None = Field(
        None, description="On each worker. Unset: a quarter of the smallest one's, or 1."
    )
    memory: Annotated[Size, AfterValidator(_holds_an_executor)] | None = Field(
        None, description="On each worker. Unset: a quarter of the smallest one's, or 3Gi."
    )
    image: Annotated[Word, matching(r"\w[\w./:@-]*", "an image", "Correct it.")] = Field(
        f"{REGISTRY}/spark", description="What the master, the executors and the drivers run."
    )

    def for_platform(self) -> dict[str, object]:
        return self.model_dump(include={"ui_port", "image"})


def spark_section(
    keys: SparkKeys, machines: Sequence[Machine], document: Document, findings: Findings
) -> dict[str, object]:
    """The slice is the same on every worker, so the smallest one decides what it can be."""
    workers = [machine for machine in machines if machine.takes_jobs]

    def amount(key: str, wanted: int | None, sizes: list[int | None], usual: int, unit: str) -> int:
        known = [(size, m.node_name) for size, m in zip(sizes, workers, strict=True) if size]
        smallest, name = min(known, default=(0, ""))
        if wanted and known and wanted > smallest:
            cause = f"Spark cannot have {wanted} {unit} on each worker: {name} has {smallest}."
            findings.refuse(document.where(["spark", key]), cause, "Lower it.")
        return wanted or max(smallest // 4, usual)

    cores = [machine.hardware.cores for machine in workers]
    memory = [machine.hardware.memory_mib for machine in workers]
    return keys.model_dump(by_alias=True) | {
        "cores": amount("cores", keys.cores, cores, 1, "cores"),
        "memory": amount("memory", keys.memory, memory, _USUAL_MEMORY_MIB, "MiB"),
    }
