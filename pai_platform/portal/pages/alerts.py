"""The alerts that are firing."""

from fastapi import APIRouter, Response

from pai_platform.portal.failures import PageError
from pai_platform.portal.visit import Admin

router = APIRouter()

MOST_SHOWN = 200


@router.get("/alerts")
async def show_alerts(visit: Admin) -> Response:
    try:
        alerts, outage = await visit.backend.call("GET", "/alerts"), None
    except PageError as error:
        if error.code != "MonitoringOffError":
            raise
        alerts, outage = [], error
    return visit.page("alerts.html", alerts=alerts, outage=outage, most_shown=MOST_SHOWN)
