"""Under which resource each card is offered right now."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from threading import Condition

from pai_formats.gpus import CHECK_RESOURCE, Card, Share, Slot, claimants

# kubelet's list of holders may be this far behind a grant.
GRANT_SECONDS = 5
_EVERY_CARD = "all"


@dataclass(frozen=True)
class Holder:
    resource: str
    pod: str | None


class NotOnOfferError(Exception):
    """kubelet asked for a card that has just failed, or gone to another agent."""


class Ledger:
    """Any thread may call any method."""

    def __init__(self) -> None:
        self.changed = Condition()
        self.slots: list[Slot] = []
        self._grants: dict[str, tuple[str, float]] = {}

    def update(
        self, cards: Sequence[Card], shares: Sequence[Share], holders: Mapping[str, Holder]
    ) -> None:
        with self.changed:
            recent = {
                uuid: Holder(resource, None)
                for uuid, (resource, moment) in self._grants.items()
                if time.monotonic() - moment < GRANT_SECONDS
            }
            slots = [_slot(card, shares, {**recent, **holders}.get(card.uuid)) for card in cards]
            if slots != self.slots:
                self.slots = slots
                self.changed.notify_all()

    def offer(self, resource: str) -> dict[str, bool]:
        """Whether each of the resource's devices is healthy."""
        if resource == CHECK_RESOURCE:
            return {_EVERY_CARD: any(slot.healthy for slot in self.slots)}
        return {slot.uuid: slot.healthy for slot in self.slots if slot.resource == resource}

    def grant(self, resource: str, devices: Sequence[str]) -> list[str]:
        """The UUIDs of the cards that these devices stand for."""
        with self.changed:
            offer = self.offer(resource)
            if refused := [device for device in devices if not offer.get(device)]:
                raise NotOnOfferError(f"{', '.join(refused)} is no longer on offer as {resource}")
            if resource == CHECK_RESOURCE:
                return [slot.uuid for slot in self.slots if slot.healthy]
            self._grants |= dict.fromkeys(devices, (resource, time.monotonic()))
            return list(devices)


def _slot(card: Card, shares: Sequence[Share], holder: Holder | None) -> Slot:
    agent, resource, fault = None, None, card.fault
    match claimants(card, shares):
        case [share]:
            agent, resource = share.agent, share.resource
        case [first, second, *_]:
            fault = fault or f"The agents {first.agent} and {second.agent} both name it."
    if holder:
        # It moves only once it is free: kubelet does not know that two resources can be one card.
        resource = holder.resource
    pod = holder.pod if holder else None
    return Slot(card.index, card.uuid, card.model, agent, resource, fault, pod)
