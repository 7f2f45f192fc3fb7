"""The machines, and how they are shared."""

from fastapi import APIRouter

from pai_platform.portal.pages.resources import cluster, queue, usage, virtual_clusters

router = APIRouter()
for _part in (cluster, virtual_clusters, queue, usage):
    router.include_router(_part.router)
