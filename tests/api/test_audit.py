import csv
import json
import re
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from alembic import command, config
from fastapi.routing import APIRoute, iter_route_contexts
from sqlalchemy import text
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from pai_platform import audit
from pai_platform.api.app import create_app
from pai_platform.api.auditing import allowances
from pai_platform.api.submitting import LARGE_FILE_BYTES
from pai_platform.store import Database, utc_now
from pai_platform.store.database import MIGRATIONS
from tests.services.test_pylon import running_gateway
from tests.support.api_server import NO_RATE_LIMITS, PASSWORD, plain_settings, serving
from tests.support.det import digest_of
from tests.support.portal_server import serving_portal
from tests.support.postgres import free_port, shared_postgres
from tests.support.stored_audit import store_audit_entries
from tests.support.stored_jobs import v1_job, v2_job

AUDIT = "/api/v2/audit"
RELEASED_USER = """
INSERT INTO users (name, used_bytes, email, is_disabled, extension)
VALUES ('veteran', 0, '', false, '{}')
"""


def logged(admin, *keys, **query):
    """Oldest first."""
    entries = admin.get(AUDIT, params={"limit": 1000, **query}).raise_for_status().json()["data"]
    return [tuple(entry[key] for key in keys) for entry in reversed(entries)]


def in_process(api, app=None, address="127.0.0.1"):
    app = app or create_app(api.settings, api.database)
    transport = httpx.ASGITransport(app, raise_app_exceptions=False, client=(address, 40000))
    return httpx.AsyncClient(transport=transport, base_url=api.url)


@pytest.fixture
def anyio_backend():
    return "asyncio"


def test_it_tells_who_did_what_to_which_thing(api, admin, owner):
    owner.post("/api/v2/jobs", json=v2_job())
    owner.post("/api/v1/jobs", content=json.dumps(v1_job("old")) + " " * LARGE_FILE_BYTES)
    api.as_user("stranger").put("/api/v2/jobs/owner~train/executionType", json={"value": "STOP"})
    admin.put("/api/v1/jobs/train/executionType", json={"value": "STOP"})
    owner.put("/api/v2/files/content", params={"path": "notes.txt"}, content=b"text")
    owner.post("/api/v2/files/move", params={"path": "notes.txt", "to": "old.txt"})
    owner.put("/api/v2/users", json={"data": {"username": "owner", "admin": True}})
    admin.put("/api/v1/user", data={"username": "new", "password": PASSWORD, "modify": False})
    admin.put("/api/v2/users/new/group", json={"groupname": "vision", "username": "decoy"})
    admin.post("/api/v2/groups", json={"groupname": "ops", "extension": {"acls": {"admin": True}}})
    for dry_run in (True, False):
        people = [{"username": name, "password": PASSWORD, "admin": name == "b"} for name in "ab"]
        admin.post("/api/v2/users/import", json={"users": people, "dryRun": dry_run})
    owner.get("/api/v2/jobs")
    owner.post("/api/v2/no-such-route")

    assert logged(admin, "username", "action", "target", "detail", "error") == [
        ("owner", "submit_job", "owner~train", "", ""),
        ("owner", "submit_job", "owner~old", "", ""),
        ("stranger", "stop_job", "owner~train", "value=STOP", "ForbiddenUserError"),
        ("admin", "stop_job", "owner~train", "value=STOP", ""),
        ("owner", "write_file", "notes.txt", "", ""),
        ("owner", "move_file", "notes.txt", "to=old.txt", ""),
        ("owner", "update_user", "owner", "admin=true", "ForbiddenUserError"),
        ("admin", "create_user", "new", "new password", ""),
        ("admin", "join_group", "new", "groupname=vision", ""),
        ("admin", "create_group", "ops", "admin=true", ""),
        ("admin", "import_users", "a", "grouplist=default", ""),
        ("admin", "import_users", "b", "grouplist=admingroup default", ""),
    ]
    assert logged(admin, "username", outcome="refused") == [("stranger",), ("owner",)]


def test_every_route_that_may_change_something_is_recorded(start_api):
    api = start_api(rate_limits=NO_RATE_LIMITS)
    admin, unrecorded = api.as_user("admin"), set()
    api.as_user("owner")
    for route in iter_route_contexts(create_app(api.settings, api.database).routes):
        is_http = isinstance(route.original_route, APIRoute)
        for method in route.methods - {"GET", "HEAD"} if is_http else ():
            before = logged(admin, "id")
            api.as_user("owner").request(method, re.sub(r"{.*?}", "x", route.path))
            if logged(admin, "id") == before:
                unrecorded.add(re.sub("^/api/v2/task/.*", "a task's report", route.path))
    assert unrecorded == {
        "a task's report",
        *("/api/v2/files/upload", "/api/v2/files/upload/stream"),  # The parts, not the end.
        *("/api/v1", "/det/{rest:path}"),  # A greeting, and "not supported".
    }


@pytest.mark.anyio
async def test_a_new_route_is_recorded_with_no_word_from_its_author(api, admin, owner):
    app = create_app(api.settings, api.database)

    @app.post("/api/v2/racks/{rack}/fans/{fan}")
    def spin_fan(rack: str, fan: int) -> float:
        return 1 / fan

    async with in_process(api, app) as client:
        for fan in (1, 0):
            await client.post(f"/api/v2/racks/north/fans/{fan}", headers=owner.headers)
    assert logged(admin, "username", "action", "target", "outcome") == [
        ("owner", "spin_fan", "north/1", "done"),
        ("owner", "spin_fan", "north/0", "failed"),
    ]


def test_logins_of_every_client_are_recorded_and_no_secret_is(api, admin, owner):
    api.log_in("owner", PASSWORD)
    api.log_in("owner", "a wrong secret")
    api.log_in("a secret in the wrong field", "owner")
    for password in (PASSWORD, "a wrong secret"):
        credentials = {"username": "owner", "password": digest_of(password)}
        api.anonymous.post("/det/api/v1/auth/login", json=credentials)
    api.anonymous.get("/api/v2/registry/token", auth=("owner", "a wrong secret"))
    token = owner.post("/api/v2/tokens/application").json()["token"]
    admin.delete(f"/api/v2/tokens/{token}")
    admin.delete("/api/v2/tokens/a-mistyped-secret")
    api.with_token(token).delete(f"/api/v2/groups/{token}")
    change = {"username": "owner", "oldPassword": PASSWORD, "newPassword": "a new secret"}
    owner.put("/api/v2/users/me", json={"data": change | {"extension": {"key": "a secret"}}})

    assert logged(admin, "username", "isAnonymous", "action", "target", "detail", "error") == [
        ("owner", False, "log_in", "", "", ""),
        ("owner", True, "log_in", "", "", "IncorrectPasswordError"),
        ("", True, "log_in", "", "", "NoUserError"),
        ("owner", False, "log_in", "", "det", ""),
        ("owner", True, "log_in", "", "det", "UnauthorizedUserError"),
        ("owner", True, "log_in", "", "registry", "UnauthorizedUserError"),
        ("owner", False, "create_application_token", "", "", ""),
        ("admin", False, "revoke_token", "owner", "", ""),
        ("admin", False, "revoke_token", "", "", "NoTokenError"),
        ("owner", True, "remove_group", "TOKEN", "", "UnauthorizedUserError"),
        ("owner", False, "update_own_account", "owner", "new password", ""),
    ]
    with api.database.transaction() as session:
        stored = str(session.execute(text("SELECT * FROM audit_entries")).all())
    assert not re.search(f"secret|eyJ|pass&word|{digest_of(PASSWORD)}", stored)


def test_the_address_is_the_visitors_by_every_way_in(database_url, tmp_path):
    values = plain_settings(database_url, tmp_path, portal_port=free_port())
    forged, form = {"X-Forwarded-For": "192.0.2.9"}, {"username": "admin", "password": "guess"}
    with (
        serving(values) as api,
        serving_portal(values),
        running_gateway(tmp_path, values["api_port"], values["portal_port"]) as gateway,
    ):
        ways = [
            (gateway.port, "/rest-server/api/v1/token"),
            (gateway.det_port, "/api/v1/auth/login"),
            (gateway.port, "/login"),
            (values["portal_port"], "/login"),
        ]
        with httpx.Client(transport=httpx.HTTPTransport(local_address="127.0.0.7")) as visitor:
            for port, path in ways:
                origin = f"http://127.0.0.1:{port}"
                visitor.post(origin + path, data=form, headers=forged | {"Origin": origin})
        with pytest.raises(InvalidStatus):
            url = f"ws://127.0.0.1:{gateway.port}/rest-server/api/v2/jobs/admin~train/exec"
            connect(url, additional_headers=forged, source_address=("127.0.0.7", 0), proxy=None)
        assert logged(api.as_user("admin"), "action", "address") == [
            *[("log_in", "127.0.0.7")] * len(ways),
            ("enter_task", "127.0.0.7"),
        ]


@pytest.mark.anyio
async def test_a_direct_client_cannot_name_its_address(api, admin):
    async with in_process(api, address="192.0.2.1") as client:
        await client.delete("/api/v2/groups/x", headers={"X-Forwarded-For": "192.0.2.9"})
    assert logged(admin, "address") == [("192.0.2.1",)]


def test_a_flood_is_counted_and_hides_nobodys_change(api, admin, owner, monkeypatch):
    monkeypatch.setattr(allowances, "FROM_ONE_ADDRESS", 2)
    monkeypatch.setattr(allowances, "FROM_ALL_STRANGERS", 4)
    monkeypatch.setattr(allowances, "OF_ONE_KIND_BY_ONE_USER", 2)
    monkeypatch.setattr(audit, "hour_of", lambda _: "one hour")
    for n, host in enumerate([1] * 10 + [*range(2, 12)]):
        api.anonymous.delete(f"/api/v2/groups/g{n}", headers={"X-Forwarded-For": f"192.0.2.{host}"})
    assert logged(admin, "address", "target", "count") == [
        *[("192.0.2.1", "g0", 1), ("192.0.2.1", "g1", 1), ("192.0.2.1", "", 8)],
        *[("192.0.2.2", "g10", 1), ("192.0.2.3", "g11", 1), ("", "", 8)],
    ]
    for n in range(5):
        owner.put("/api/v2/files/content", params={"path": f"f{n}"}, content=b"")
        admin.post("/api/v2/groups", json={"groupname": f"g{n}"})
    assert logged(admin, "target", "count", username="owner") == [("f0", 1), ("f1", 1), ("", 3)]
    assert logged(admin, "target", username="admin") == [(f"g{n}",) for n in range(5)]


def test_old_entries_go_and_anonymous_ones_sooner(api, admin):
    for days in (89, 91, 364, 366):
        at = utc_now() - timedelta(days=days)
        for kind in ("user", "anonymous"):
            entry = audit.Entry(at=at, action=kind, target=str(days), is_anonymous=kind != "user")
            audit.record(api.database, entry)
    audit.prune(api.database)
    kept = [("user", "89"), ("anonymous", "89"), ("user", "91"), ("user", "364")]
    assert logged(admin, "action", "target") == kept


def test_filters_pages_and_csv(api, admin, owner):
    store_audit_entries(api.database, 2500)
    first = admin.get(AUDIT, params={"username": "user7", "limit": 30}).json()
    owner.delete("/api/v2/files", params={"path": "=HYPERLINK(1);@x\x1b[2J" + "y" * 1000})
    rest = admin.get(AUDIT, params={"username": "user7", "before": first["next"]}).json()
    assert [each["id"] for each in first["data"] + rest["data"]] == [*range(2457, 0, -50)]
    assert rest["next"] is None
    assert logged(admin, "target", keyword="TRAIN-2499") == [("user49~train-2499",)]
    assert logged(admin, "id", keyword="%") == []
    [(time,)] = logged(admin, "time", keyword="train-2400")
    moment = datetime.fromtimestamp(time / 1000, UTC)
    period = {"since": moment.isoformat(), "until": (moment + timedelta(seconds=12)).isoformat()}
    assert logged(admin, "id", **period) == [(2400,), (2401,), (2402,)]
    actions = ["delete_job", "remove_file", "stop_job", "submit_job"]
    assert admin.get(f"{AUDIT}/actions").json() == actions

    rows = list(csv.DictReader(admin.get(AUDIT, params={"format": "csv"}).text.splitlines()))
    assert len(rows) == 2501
    assert rows[0]["target"].startswith("'=HYPERLINK(1);'@x\ufffd[2Jyyy")
    assert len(rows[0]["target"]) < 310


def test_a_database_of_the_released_schema_gains_the_log_and_keeps_its_users(tmp_path):
    with shared_postgres().fresh_database("template0") as url:
        database, alembic = Database(url), config.Config()
        alembic.set_main_option("script_location", str(MIGRATIONS))
        with database.engine.begin() as alembic.attributes["connection"]:
            command.upgrade(alembic, "0002")
        with database.transaction() as session:
            session.execute(text(RELEASED_USER))
        database.migrate()
        database.close()
        with serving(plain_settings(url, tmp_path)) as api:
            admin = api.as_user("admin")
            admin.delete("/api/v2/users/veteran").raise_for_status()
            assert logged(admin, "action", "target") == [("remove_user", "veteran")]
