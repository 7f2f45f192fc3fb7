"""From a request and its answer to an entry."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from pydantic import ValidationError
from starlette.requests import HTTPConnection

from pai_platform import accounts, audit
from pai_platform.api.access import token_in, without_tokens
from pai_platform.api.auditing.notes import Notes
from pai_platform.errors import UnauthorizedUserError

ACTIONS = {
    "added_clusters.set_status": "set_virtual_cluster_status",
    "enrolment.set_status": "set_user_status",
    "entering.connect": "forward_port",
    "entering.execute": "enter_task",
    "entering.speak_ssh": "enter_task",
    "experiments.set_state": "set_experiment_state",
    "files.finish_upload": "write_file",
    "files.write_content": "write_file",
    "gateway.relay_webhdfs": "change_hdfs",
    "jobs_v1.set_execution_type": "stop_job",
    "jobs_v1.submit_named_job": "submit_job",
    "jobs_v2.set_execution_type": "stop_job",
}
"""Where the name of the route's function would not say enough."""

# Nothing else is ever taken from a body.
NAMING_FIELDS = ("username", "groupname")
SHOWN_FIELDS = (
    *("admin", "disabled", "groupname", "grouplist", "virtualCluster", "virtualClusters"),
    *("quotaBytes", "vcCapacity", "vcMaxCapacity", "vcStatus", "pool", "value"),
)
PASSWORD_FIELDS = ("password", "newPassword")


def route_of(request: HTTPConnection) -> str:
    """`module.function`."""
    endpoint = request.scope["endpoint"]
    return f"{endpoint.__module__.rpartition('.')[2]}.{endpoint.__name__}"


def entry_for(request: HTTPConnection, notes: Notes, status: int) -> audit.Entry:
    outcome: audit.Outcome = "done" if status < 400 else "refused" if status < 500 else "failed"
    if notes.login is not None:
        username, is_proven, fields = notes.login, outcome == "done", {}
    else:
        username = _name_in_token(request)
        is_proven = bool(username) and status != HTTPStatus.UNAUTHORIZED
        fields = _fields(notes) if is_proven else {}
    target = notes.target or _target(request)
    if not target and (naming := next(filter(fields.get, NAMING_FIELDS), None)):
        target = fields.pop(naming)
    return audit.Entry(
        username=username,
        is_anonymous=not is_proven,
        address=request.client.host if request.client else "",
        action=notes.action or ACTIONS.get(route_of(request), request.scope["endpoint"].__name__),
        target=without_tokens(target),
        detail=without_tokens(notes.detail or ", ".join(_details(fields))),
        outcome=outcome,
        error="" if outcome == "done" else notes.error,
    )


def _name_in_token(request: HTTPConnection) -> str:
    with suppress(UnauthorizedUserError):
        token = token_in(request.headers.get("Authorization", ""))
        return accounts.tokens.issued_to(request.app.state.settings, token)
    return ""


def _target(request: HTTPConnection) -> str:
    # OpenPAI's route for revoking a token has the token in its path.
    parts = (str(part) for name, part in request.path_params.items() if name != "token")
    return "/".join(parts) or request.query_params.get("path", "")


def _fields(notes: Notes) -> dict[str, Any]:
    """As the route reads them, so that no other field can mislead the log."""
    if notes.body is None:
        return {}
    model, decoded = notes.body
    try:
        fields = model.model_validate(decoded).model_dump(by_alias=True, exclude_unset=True)
    except ValidationError:
        return {}
    fields = fields.get("data") or fields
    rights = (fields.get("extension") or {}).get("acls") if "groupname" in fields else None
    return fields | (rights or {})


def _details(fields: Mapping[str, Any]) -> Iterator[str]:
    for name in SHOWN_FIELDS:
        if (value := fields.get(name)) is not None:
            shown = " ".join(map(str, value)) if isinstance(value, list | tuple) else value
            yield f"{name}={str(shown).lower() if isinstance(shown, bool) else shown}"
    if any(map(fields.get, PASSWORD_FIELDS)):
        yield "new password"
