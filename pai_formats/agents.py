"""What paictl and the platform tell each other of agents, in Kubernetes' annotations."""

from collections.abc import Mapping
from enum import StrEnum

AGENT_ANNOTATION = "pai/agent"
"""On a task's pod: whose room it holds."""
DRAIN_PREFIX = "drain.pai/"
"""On a node, followed by an agent's id: that agent takes no new tasks."""


class Drain(StrEnum):
    """What becomes of the tasks that the agent has."""

    FINISH = "finish"
    REQUEUE = "requeue"


def read_drains(annotations: Mapping[str, str]) -> dict[str, Drain]:
    return {
        key.removeprefix(DRAIN_PREFIX): Drain.REQUEUE if value == Drain.REQUEUE else Drain.FINISH
        for key, value in annotations.items()
        if key.startswith(DRAIN_PREFIX)
    }
