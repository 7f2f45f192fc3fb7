"""Telling the cluster of the cards, in an annotation on this machine's node."""

import json
import logging
import ssl
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from pai_formats.gpus import CARDS_ANNOTATION, Slot, write_slots

logger = logging.getLogger(__name__)


class Node:
    def __init__(self, api_url: str, name: str, account: Path) -> None:
        self._url, self._token = f"{api_url}/api/v1/nodes/{name}/status", account / "token"
        tls = ssl.create_default_context(cafile=account / "ca.crt")
        self._opener = build_opener(ProxyHandler({}), HTTPSHandler(context=tls))
        self._published: Sequence[Slot] | None = None

    def publish(self, slots: Sequence[Slot] | None) -> None:
        """None takes the annotation away. What could not be told is told at the next call."""
        if slots == self._published:
            return
        notes = {CARDS_ANNOTATION: None if slots is None else write_slots(slots)}
        headers = {
            "Authorization": f"Bearer {self._token.read_text()}",
            "Content-Type": "application/merge-patch+json",
        }
        patch = json.dumps({"metadata": {"annotations": notes}}).encode()
        try:
            self._opener.open(Request(self._url, patch, headers, method="PATCH"), timeout=3).close()
        except (OSError, HTTPException) as error:
            logger.warning("Cannot publish the cards: %s", error)
            return
        for slot in sorted(set(slots or ()) - set(self._published or ()), key=lambda s: s.index):
            state = slot.fault or (f"Held by {slot.pod}." if slot.pod else "Free.")
            logger.info("Card %d, %s, of agent %s: %s", slot.index, slot.uuid, slot.agent, state)
        self._published = slots
