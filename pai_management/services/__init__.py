"""The platform's services: read their folders, render, apply, wait and diagnose."""

from pai_management.services.access import Cluster, open_cluster
from pai_management.services.addresses import portal_url
from pai_management.services.catalog import Catalog, Service, load_catalog
from pai_management.services.images import images_of
from pai_management.services.logs import read_logs
from pai_management.services.manifests import preview_services
from pai_management.services.selection import Selection, in_use, select
from pai_management.services.starting import start_services
from pai_management.services.status import read_status
from pai_management.services.stopping import plan_deletion, stop_services

__all__ = [
    "Catalog",
    "Cluster",
    "Selection",
    "Service",
    "images_of",
    "in_use",
    "load_catalog",
    "open_cluster",
    "plan_deletion",
    "portal_url",
    "preview_services",
    "read_logs",
    "read_status",
    "select",
    "start_services",
    "stop_services",
]
