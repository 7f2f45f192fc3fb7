"""Where the dashboard, which has no database, reports what admins did in it."""

import hmac
from typing import Annotated, Literal

from fastapi import Depends, Header

from pai_platform import audit
from pai_platform.api import auditing
from pai_platform.api.access import token_in
from pai_platform.api.dependencies import ConfiguredDep, DatabaseDep
from pai_platform.api.wire import Done, ShortText, UtcTime, Wire, new_router
from pai_platform.errors import UnauthorizedUserError

router = new_router("audit")


class Deed(Wire):
    at: UtcTime
    """It may have waited for this server to come back."""
    username: ShortText
    address: ShortText
    action: Literal["log_in", "delete_pod", "cordon_node", "uncordon_node", "drain_node"]
    target: ShortText
    detail: ShortText
    outcome: audit.Outcome


async def _dashboard(settings: ConfiguredDep, authorization: Annotated[str, Header()] = "") -> None:
    key = settings.dashboard_key.get_secret_value()
    if not key or not hmac.compare_digest(token_in(authorization).encode(), key.encode()):
        raise UnauthorizedUserError("Only the dashboard can report here.")


@router.post("/dashboard", dependencies=[Depends(_dashboard)])
def report_deed(deed: Deed, database: DatabaseDep) -> Done:
    auditing.leave_out()
    audit.record(database, audit.Entry(**deed.model_dump()))
    return Done(message="Recorded.")
