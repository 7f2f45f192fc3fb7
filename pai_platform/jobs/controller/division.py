"""Dividing a machine's room among its agents, so that none of it is given out twice."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

from pai_platform.scheduler import Resources


def divide(room: Resources, weights: Mapping[str, int]) -> dict[str, Resources]:
    """All but the cards, which are kubelet's to divide."""
    if len(weights) <= 1:
        return dict.fromkeys(weights, room._replace(gpus=0))
    shares = list(weights.values())
    # Tasks take whole cores, so a part of one would be of no use to either side.
    cores = _parts(room.cpu_millis // 1000, shares)
    amounts = zip(cores, _parts(room.memory_mib, shares), _parts(room.pods, shares), strict=True)
    return {
        agent: Resources(0, count * 1000, memory, pods)
        for agent, (count, memory, pods) in zip(weights, amounts, strict=True)
    }


def _parts(total: int, weights: Sequence[int]) -> list[int]:
    """They add up to the total, and none is 0 if that can be helped."""
    edges = [total * reached // sum(weights) for reached in accumulate(weights, initial=0)]
    parts = [end - start for start, end in pairwise(edges)]
    while 0 in parts and max(parts) > 1:
        parts[parts.index(max(parts))] -= 1
        parts[parts.index(0)] = 1
    return parts
