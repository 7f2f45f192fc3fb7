"""The images that pods ask for and that machines hold."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from pai_formats.images import ImageName
from pai_formats.problems import PaiError
from pai_platform.dashboard.views import Node, Pod


@dataclass
class Image:
    name: str
    size: int | None = None
    machines: int = 0
    pods: set[str] = field(default_factory=set)
    stuck: int = 0
    """How many pods cannot get it."""


def list_images(nodes: Iterable[Node], pods: Iterable[Pod]) -> list[Image]:
    """Those that are missed first, then those in use."""
    images: dict[str, Image] = {}

    def image(name: str) -> Image:
        return images.get(name) or images.setdefault(name, Image(name))

    for node in nodes:
        for name, size in node.images.items():
            held = image(name)
            held.size, held.machines = size, held.machines + 1
    for pod in pods:
        for container in pod.containers:
            image(full_name(container.image)).pods.add(pod.uid)
        if pod.fault and pod.fault.image:
            image(full_name(pod.fault.image)).stuck += 1
    return sorted(images.values(), key=lambda each: (not each.stuck, not each.pods, each.name))


@lru_cache(maxsize=4096)
def full_name(image: str) -> str:
    """As machines know it: `busybox` is `docker.io/library/busybox:latest`."""
    try:
        return str(ImageName.parse(image))
    except PaiError:
        return image
