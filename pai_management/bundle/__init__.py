"""Fetch, verify and assemble the machines' programs and images, and deliver them."""

from pai_management.bundle.inventory import INVENTORY_SCRIPT, Inventory, parse_inventory
from pai_management.bundle.model import Blob, Bundle, HostFile, Image

__all__ = [
    "INVENTORY_SCRIPT",
    "Blob",
    "Bundle",
    "HostFile",
    "Image",
    "Inventory",
    "parse_inventory",
]
