"""Fetch, verify and assemble the machines' programs and images, and deliver them."""

from pai_management.bundle.build import BundleRequest, build_bundle, fetch_kubectl, obtain_bundle
from pai_management.bundle.delivery import ensure_files, ensure_images, send_files, send_images
from pai_management.bundle.gpu_parts import ROCM_PLUGIN
from pai_management.bundle.inventory import INVENTORY_SCRIPT, Inventory, parse_inventory
from pai_management.bundle.model import Blob, Bundle, HostFile, Image, host_architecture
from pai_management.bundle.relay import DIRECT, Relay, relay_among

__all__ = [
    "DIRECT",
    "INVENTORY_SCRIPT",
    "ROCM_PLUGIN",
    "Blob",
    "Bundle",
    "BundleRequest",
    "HostFile",
    "Image",
    "Inventory",
    "Relay",
    "build_bundle",
    "ensure_files",
    "ensure_images",
    "fetch_kubectl",
    "host_architecture",
    "obtain_bundle",
    "parse_inventory",
    "relay_among",
    "send_files",
    "send_images",
]
