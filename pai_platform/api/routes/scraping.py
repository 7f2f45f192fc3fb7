"""`/metrics`, which names users and jobs, and so is for Prometheus and admins alone."""

import hmac

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from pai_platform import accounts
from pai_platform.api.access import require_admin, token_in
from pai_platform.api.dependencies import ConfiguredDep, DatabaseDep

router = APIRouter()


@router.get("/metrics")
def read_metrics(request: Request, settings: ConfiguredDep, database: DatabaseDep) -> Response:
    token = token_in(request.headers.get("Authorization", ""))
    expected = settings.monitoring.scrape_token.get_secret_value()
    # Prometheus must get in while the database is away, to learn just that.
    if not (expected and hmac.compare_digest(token.encode(), expected.encode())):
        require_admin(accounts.tokens.authenticate(database, settings, token))
    text = generate_latest(request.app.state.metrics)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
