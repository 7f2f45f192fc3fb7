"""The gateway sends the dashboard's addresses to the dashboard. Without it, they arrive here."""

from fastapi import APIRouter, Response

from pai_formats.dashboard import PREFIX
from pai_platform.portal.visit import AnyVisit, redirect

router = APIRouter()


@router.get(PREFIX + "/{rest:path}")
async def leave_for_dashboard(visit: AnyVisit) -> Response:
    return redirect(visit.address_at(visit.settings.dashboard_port, visit.here))
