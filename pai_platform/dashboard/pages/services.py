"""The services' health, and the history of the end-to-end test."""

from fastapi import APIRouter, Response

from pai_platform.dashboard.topology import SERVICE_WORDS
from pai_platform.dashboard.visit import Admin
from pai_platform.self_test_history import HISTORY_KEY, read_history

router = APIRouter()


@router.get("/services")
async def show_services(visit: Admin) -> Response:
    services = await visit.services.read()
    result = next((each.result for each in services if each.name == "end-to-end-test"), {})
    return visit.page(
        "dashboard/services.html",
        services=services,
        words=SERVICE_WORDS,
        runs=read_history(result.get(HISTORY_KEY)),
    )
