"""OpenPAI 1.x's virtual clusters, which are counted in HiveD's cells, as weights."""

from typing import Any

from pai_formats.documents import Node, parse_yaml
from pai_formats.problems import PaiError
from pai_management.config.draft import Draft, unsupported
from pai_management.config.findings import Findings

_SET_THEM = "Say the same under `virtual-clusters` and `pools`, and remove `hivedscheduler`."
_MAX_CELL_LEVELS = 16


def read_hived_section(draft: Draft, findings: Findings) -> None:
    for _, node in draft.take("hivedscheduler.config"):
        weights = {} if draft.find("virtual-clusters") else _weights(node)
        if not weights:
            cause = (
                "Not read: `hivedscheduler.config`, with `physicalCluster` and `virtualClusters`."
            )
            findings.warn(draft.where(node), cause, _SET_THEM)
            continue
        clusters = {
            name: Node(node.line, {"capacity": Node(node.line, weight)})
            for name, weight in weights.items()
        }
        draft.put("virtual-clusters", Node(node.line, clusters))
        cause = (
            "Of `hivedscheduler.config`, each virtual cluster's count of leaf cells is read as its"
            " weight. Not read: `skuTypes`, `physicalCells`, `pinnedCells`, and which type of cell"
            " a virtual cluster gets."
        )
        findings.warn(draft.where(node), cause, _SET_THEM)
    draft.retire({"hivedscheduler": unsupported("The platform has its own scheduler.")})


def _weights(node: Node) -> dict[str, int]:
    """Empty where the text is not a HiveD configuration, as in OpenPAI's own `none`."""
    try:
        config = parse_yaml(node.value, "").data if isinstance(node.value, str) else node.plain()
        cell_types = config["physicalCluster"].get("cellTypes") or {}
        return {
            name: sum(
                int(cells["cellNumber"]) * _leaves(cells["cellType"].split(".")[-1], cell_types)
                for cells in cluster.get("virtualCells") or ()
            )
            for name, cluster in config["virtualClusters"].items()
        }
    except (PaiError, AttributeError, LookupError, OverflowError, TypeError, ValueError):
        return {}


def _leaves(cell_type: str, cell_types: dict[str, Any]) -> int:
    count = 1
    for _ in range(_MAX_CELL_LEVELS):
        if cell_type not in cell_types:
            return count
        count *= int(cell_types[cell_type]["childCellNumber"])
        cell_type = cell_types[cell_type]["childCellType"]
    raise ValueError("the cell types contain each other")
