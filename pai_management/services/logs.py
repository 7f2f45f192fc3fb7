"""`service logs`: what the services' containers print."""

import queue
import threading
from collections.abc import Iterator

from pai_formats.health.diagnosis import container_statuses
from pai_formats.problems import PaiError, Problem
from pai_management.services.api import Api, ApiError
from pai_management.services.catalog import Service
from pai_management.services.manifests import Manifest
from pai_management.services.objects import find_pods

Source = tuple[Manifest, str]
"""A pod, and one of its containers."""


def read_logs(api: Api, services: list[Service], tail: int, follow: bool) -> Iterator[str]:
    """Each line says where it is from, unless there is only one container."""
    sources = [
        (pod, container["name"])
        for service in services
        for pod in find_pods(api, service.name)
        for container in container_statuses(pod)
    ]
    if not sources:
        names = ", ".join(service.name for service in services)
        fix = "See why with `paictl service status -p DIR`."
        raise PaiError(Problem(f"There is no log, because no pod runs for {names}.", fix))
    streams = [_lines(api, source, tail, follow, len(sources) > 1) for source in sources]
    return _interleave(streams) if follow else (line for stream in streams for line in stream)


def _lines(api: Api, source: Source, tail: int, follow: bool, labelled: bool) -> Iterator[str]:
    pod, container = source
    label = pod["metadata"]["name"]
    if len(list(container_statuses(pod))) > 1:
        label += f"/{container}"
    prefix = f"{label} | " if labelled else ""
    try:
        yield from (prefix + line for line in api.log(pod, container, tail, follow))
    except ApiError as error:
        yield f"{prefix}(no log: {error.message})"


def _interleave(streams: list[Iterator[str]]) -> Iterator[str]:
    arrived: queue.Queue[str | PaiError | None] = queue.Queue(maxsize=1000)

    def forward(stream: Iterator[str]) -> None:
        try:
            for line in stream:
                arrived.put(line)
        except PaiError as error:
            arrived.put(error)
        finally:
            arrived.put(None)

    for stream in streams:
        threading.Thread(target=forward, args=(stream,), daemon=True).start()
    for _ in streams:
        while (item := arrived.get()) is not None:
            if isinstance(item, PaiError):
                raise item
            yield item
