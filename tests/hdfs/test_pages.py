"""Hadoop's and Spark's pages at the real gateway. Servers behind it tell what they were sent."""

import json
import secrets
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest

from tests.services.test_pylon import running_gateway
from tests.support.api_server import plain_settings, serving
from tests.support.postgres import database_url, free_port  # noqa: F401

BROWSER = {"Accept": "text/html"}
PAGES = ["/webhdfs/", "/yarn/", "/jobhistory/", "/spark/"]


class Engine(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Set-Cookie", "pai-pai-session=planted")
        self.send_header("X-Accel-Redirect", "/healthz")
        self.end_headers()
        seen = {"server": self.server.name, "path": self.path, "headers": str(self.headers)}
        self.wfile.write(json.dumps(seen).encode())


@pytest.fixture(scope="module")
def engines():
    machines, spark_port = f"127.{1 + secrets.randbelow(250)}.9.", free_port()
    places = {
        "name node": (f"{machines}1", 9870),
        "resource manager": (f"{machines}1", 8088),
        "history": (f"{machines}1", 19888),
        "node manager": (f"{machines}2", 8042),
        "stranger": (f"{machines}3", 8042),
        "spark": ("127.0.0.1", spark_port),
    }
    with ExitStack() as stack:
        for name, place in places.items():
            server = stack.enter_context(ThreadingHTTPServer(place, Engine))
            server.name = name
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            stack.callback(server.shutdown)
        yield {"machines": machines, "spark": {"ui-port": spark_port}}


@pytest.fixture
def at(engines, database_url, tmp_path):  # noqa: F811
    values = plain_settings(database_url, tmp_path)
    with (
        serving(values) as api,
        running_gateway(tmp_path, values["api_port"], free_port(), **engines) as gateway,
        httpx.Client(base_url=f"http://127.0.0.1:{gateway.pages_port}", trust_env=False) as pages,
    ):
        bearer = api.as_user("ada").headers["Authorization"]
        yield SimpleNamespace(
            main=gateway.http,
            pages=pages,
            machines=engines["machines"],
            token={"Authorization": bearer},
            cookie={"Cookie": f"theme=dark; pai-pai-session={bearer.split()[1]}"},
        )


def test_each_prefix_leads_to_its_server_which_hears_of_no_login(at):
    routes = {
        "/webhdfs/": ("name node", "/"),
        "/webhdfs/jmx?qry=a%26b": ("name node", "/jmx?qry=a%26b"),
        "/yarn/cluster/a%20b%3F": ("resource manager", "/cluster/a%20b%3F"),
        f"/yarn/{at.machines}1:8088/proxy/app/": ("resource manager", "/proxy/app/"),
        f"/yarn/{at.machines}2:8042/node": ("node manager", "/node"),
        "/jobhistory/ws/v1/history": ("history", "/ws/v1/history"),
        "/spark/proxy/app-1/": ("spark", "/proxy/app-1/"),
    }
    for client, login in [(at.main, at.token | at.cookie), (at.pages, at.cookie)]:
        for path, expected in routes.items():
            response = client.get(path, headers=login)
            seen = response.json()
            assert (seen["server"], seen["path"]) == expected
            assert at.token["Authorization"].split()[1] not in seen["headers"]
            assert "set-cookie" not in response.headers


def test_without_a_login_nothing_is_shown(at):
    forged = [{}, {"Authorization": "Bearer forged"}, {"Cookie": "pai-pai-session=forged"}]
    for path in [*PAGES, "/webhdfs/v1/?op=LISTSTATUS", "/webhdfs/api/v1/?op=LISTSTATUS"]:
        for client in (at.main, at.pages):
            assert {client.get(path, headers=each).status_code for each in forged} == {401}
        assert at.main.get(path, headers=at.cookie).status_code == 401


def test_no_page_runs_a_script_on_the_portal_s_origin(at):
    for path in PAGES:
        assert at.main.get(path, headers=at.token).headers["Content-Security-Policy"] == "sandbox"
        moved = at.main.get(f"{path}?a=1", headers=BROWSER | at.cookie)
        assert moved.headers["Refresh"] == f"0; url={at.pages.base_url}{path}?a=1"
    for path in ["/jobs", "/rest-server/api/v2/tokens"]:
        assert at.pages.get(path, headers=at.cookie).headers["Location"] == f"{at.main.base_url}/"


def test_a_browser_is_sent_to_sign_in_and_back(at):
    assert at.main.get("/yarn").headers["Location"] == "/yarn/"
    location = at.pages.get("/yarn/cluster", headers=BROWSER).headers["Location"]
    assert location == f"{at.main.base_url}/login?next=/yarn/cluster"


def test_a_login_changes_nothing_and_reaches_no_other_server(at):
    for path in ["/yarn/ws/v1/cluster/apps", "/spark/app/kill/"]:
        assert at.main.post(path, headers=at.token).status_code == 403
    assert at.pages.put("/webhdfs/v1/a?op=MKDIRS", headers=at.cookie).status_code == 403
    for path in [
        f"/yarn/{at.machines}3:8042/node",
        f"/yarn/{at.machines}1:9870/webhdfs/v1/",
        "/webhdfs/webhdfs/v1/?op=LISTSTATUS&user.name=hadoop",
        "/webhdfs/static/%2e%2e/fsck",
        "/webhdfs/static/..;/fsck",
        "/yarn/%6cogLevel",
        "/yarn/logLevel%0Ax",
    ]:
        assert at.main.get(path, headers=at.token).status_code == 404, path


def test_a_stopped_engine_is_named(at):
    response = at.main.get(f"/yarn/{at.machines}1:8042/", headers=at.token)
    assert response.status_code == 503
    assert "service start -n hadoop" in response.json()["message"]
