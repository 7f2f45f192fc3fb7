"""Users' images: building them, and getting them into the registry and onto the machines."""

from pai_management.images.building import Cookbook
from pai_management.images.commands import load, own_name, publish, recipes_of, remove, survey
from pai_management.images.docker_engine import build_dockerfile
from pai_management.images.for_services import provide_job_image
from pai_management.images.prepulling import prepull
from pai_management.images.saving import write_archive

__all__ = [
    "Cookbook",
    "build_dockerfile",
    "load",
    "own_name",
    "prepull",
    "provide_job_image",
    "publish",
    "recipes_of",
    "remove",
    "survey",
    "write_archive",
]
