"""Only a task's owner enters it, and only while their token is good."""

import json
from contextlib import ExitStack

import pytest
from fastapi.routing import APIWebSocketRoute, iter_route_contexts
from sqlalchemy import update
from websockets import InvalidStatus
from websockets.sync.client import connect

from pai_client import frames
from pai_platform.api.app import create_app
from pai_platform.api.routes import entering
from pai_platform.jobs.entering import pods
from pai_platform.jobs.task_tokens import task_token
from pai_platform.store.job_tables import JobRow
from tests.support.stored_jobs import v2_job

EXEC = "/api/v2/jobs/Train/exec"


def open_socket(api, client, path):
    headers = {key: value for key, value in client.headers.items() if key == "authorization"}
    return connect(api.url.replace("http", "ws") + path, additional_headers=headers, proxy=None)


def answer(api, client, path):
    try:
        with open_socket(api, client, path):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def ending(socket):
    return next(json.loads(frame[1:]) for frame in socket if frame[:1] == frames.ENDING)


@pytest.mark.parametrize("settings", [{"anonymous_reads": True}])
def test_every_websocket_against_every_role(api, owner, task):
    script = owner.post("/api/v2/tokens/application").json()["token"]
    key = owner.get("/api/v2/jobs/Train").json()["debugId"]
    expected = [
        (owner, 101),
        (api.with_token(script), 101),
        (api.as_user("stranger"), 403),
        (api.as_user("admin"), 403),
        (api.anonymous, 401),
        (api.with_token("forged"), 401),
        (api.with_token(task_token(api.settings, key, 0)), 401),
    ]
    contexts = iter_route_contexts(create_app(api.settings, api.database).routes)
    routes = [c.path for c in contexts if isinstance(c.original_route, APIWebSocketRoute)]
    routes.remove("/api/v2/gateway/notebook")  # It takes a cookie: see test_notebook_pages.py.
    assert len(routes) == 3
    for route in routes:
        for client, status in expected:
            assert answer(api, client, route.format(job="owner~Train", port=80)) == status, route
            absent = answer(api, client, route.format(job="owner~absent", port=80))
            assert absent == (404 if status == 101 else status), route


def test_the_job_of_an_earlier_user_of_the_same_name_stays_closed(api, owner):
    owner.post("/api/v2/jobs", json=v2_job("Train"))
    assert answer(api, owner, EXEC) == 409
    with api.database.transaction() as session:
        session.execute(update(JobRow).values(uid=9999))
    assert answer(api, owner, EXEC) == 403


def test_bad_requests_are_refused(api, owner, task):
    owner.post("/api/v2/jobs", json=v2_job("queued"))
    expected = {
        "queued/exec": 409,
        "Train/exec?role=other": 404,
        "Train/exec?index=-1": 404,
        "Train/exec?index=x": 403,
        "Train/ports/65536": 403,
        "Tr%00ain/ssh": 403,
    }
    assert {path: answer(api, owner, f"/api/v2/jobs/{path}") for path in expected} == expected
    for request in ["ls", '{"command": "ls"}', '{"command": ["\\u0000"]}', b"\xff"]:
        with open_socket(api, owner, EXEC) as socket:
            socket.send(request)
            assert ending(socket)["code"] == "InvalidParametersError"


def test_logging_out_ends_what_the_token_opened(api, owner, task, monkeypatch):
    monkeypatch.setattr(entering, "CHECK_SECONDS", 0.1)
    with open_socket(api, owner, EXEC) as socket:
        socket.send(json.dumps({"command": ["sleep", "999"]}))
        owner.delete("/api/v2/authn/basic/logout").raise_for_status()
        assert "revoked" in ending(socket)["message"]


def test_one_user_cannot_hold_connections_without_end(api, owner, task, monkeypatch):
    def start_cat():
        socket = sockets.enter_context(open_socket(api, owner, EXEC))
        socket.send(json.dumps({"command": ["cat"]}))
        socket.send(frames.STDIN + b"hello")
        return socket

    monkeypatch.setattr(pods, "MOST_STREAMS_PER_USER", 1)
    with ExitStack() as sockets:
        first = start_cat()
        assert first.recv() == frames.STDOUT + b"hello"
        with open_socket(api, owner, "/api/v2/jobs/Train/ports/80") as second:
            assert ending(second)["code"] == "TooManyRequestsError"
        first.send(frames.END_OF_INPUT)
        assert ending(first) == {"exitCode": 0}
        assert start_cat().recv() == frames.STDOUT + b"hello"
