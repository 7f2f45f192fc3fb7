"""One round of the plugin's work: read the cards, the agents and the holders, and offer."""

import logging
from collections.abc import Sequence
from pathlib import Path

import grpc

from pai_formats.gpus import CHECK_RESOURCE, SHARES_FILE, Card, Slot, read_shares
from pai_platform.device_plugin.kubelet import Endpoint, read_holders
from pai_platform.device_plugin.ledger import Ledger
from pai_platform.device_plugin.machine import Machine

logger = logging.getLogger(__name__)


class Plugin:
    def __init__(self, machine: Machine, kubelet_folder: Path) -> None:
        self._machine, self._kubelet_folder = machine, kubelet_folder
        self._ledger = Ledger()
        self._endpoints: dict[str, Endpoint] = {}

    def offer(self, cards: Sequence[Card]) -> list[Slot]:
        """While kubelet is away nothing changes, since nobody can say which cards are free."""
        shares = read_shares(self._machine.read(SHARES_FILE) or "[]")
        try:
            self._ledger.update(cards, shares, read_holders(self._kubelet_folder))
            held = (slot.resource for slot in self._ledger.slots if slot.resource)
            self._serve({CHECK_RESOURCE, *held, *(share.resource for share in shares)})
        except grpc.RpcError as error:
            logger.warning("kubelet does not answer: %s", error.details())
        return self._ledger.slots

    def close(self) -> None:
        self._serve(set())

    def _serve(self, resources: set[str]) -> None:
        for resource, endpoint in list(self._endpoints.items()):
            if resource not in resources or not endpoint.is_connected:
                self._endpoints.pop(resource).close()
        for resource in sorted(resources - self._endpoints.keys()):
            endpoint = Endpoint(self._kubelet_folder, resource, self._ledger)
            endpoint.open()
            self._endpoints[resource] = endpoint
            logger.info("Offering %s.", resource)
