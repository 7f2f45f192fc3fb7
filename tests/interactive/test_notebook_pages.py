"""The gateway's port for notebooks, with the real nginx. JupyterLab itself runs on the lab."""

import json

import httpx
import pytest
from websockets import InvalidStatus
from websockets.sync.client import connect

from tests.services.test_pylon import running_gateway
from tests.support.sshd import wait_until
from tests.support.stored_jobs import v2_job

# It tells what it was asked, and tries to speak for the gateway.
SERVER = """exec python3 - '<% $secrets.token %>' <<'END'
import http.server, json, os
class Echo(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = {"path": self.path, "headers": headers, "size": len(sent)}
        body = json.dumps(seen | {"peer": self.client_address[1]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("Set-Cookie", "pai-pai-session=mine; Path=/")
        self.send_header("Access-Control-Allow-Origin", "*")
        self.send_header("X-Accel-Redirect", "/healthz")
        self.end_headers()
        self.wfile.write(body)
    do_PUT = do_GET
http.server.ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Echo).serve_forever()
END"""


def submit(owner, name, kind="notebook", **variables):
    variables["PORT"] = "8888" if kind == "notebook" else "6006"
    own = {"interactive": kind, "env": variables}
    job = v2_job(name, extras={"paictl": own}, secrets={"token": "jupyters"})
    job["taskRoles"]["worker"]["commands"] = [SERVER]
    owner.post("/api/v2/jobs", json=job).raise_for_status()


def session_of(client):
    return f"pai-pai-session={client.headers['Authorization'].removeprefix('Bearer ')}"


@pytest.fixture
def browser(api, owner, tmp_path):
    """With the owner's cookie."""
    (tmp_path / "gateway").mkdir()
    with running_gateway(tmp_path / "gateway", api.settings.api_port, 9286) as gateway:
        url, headers = f"http://127.0.0.1:{gateway.notebook_port}", {"Cookie": session_of(owner)}
        with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client:
            yield client


def running(owner, start, name):
    assert not owner.get(f"/api/v2/notebooks/{name}").json()["isReady"]
    start(name)
    wait_until(lambda: owner.get(f"/api/v2/notebooks/{name}").json()["isReady"])


def test_a_notebook_never_meets_the_login_and_answers_only_its_owner(api, owner, start, browser):
    submit(owner, "thesis", JUPYTER_BASE_PATH="/thesis")
    running(owner, start, "thesis")

    answer = browser.get("/thesis/lab/a%2Fb/?x=%20", headers={"Authorization": "token stale"})
    seen = answer.json()
    assert seen["path"] == "/thesis/lab/a%2Fb/?x=%20"
    assert seen["headers"]["authorization"] == "token jupyters"
    assert session_of(owner).partition("=")[2] not in json.dumps(seen)
    assert not {"set-cookie", "access-control-allow-origin"} & set(answer.headers)
    own_origin = {"Origin": str(browser.base_url)}
    saved = browser.put("/thesis/api", content=bytes(3_000_000), headers=own_origin).json()
    assert (saved["size"], saved["peer"]) == (3_000_000, seen["peer"])

    admin = session_of(api.as_user("admin"))
    for headers, status in (
        ({"Cookie": ""}, 401),
        ({"Cookie": admin}, 404),
        ({"Cookie": f"{admin}; {session_of(owner)}"}, 401),
        ({"Origin": "http://127.0.0.1:9287"}, 403),
        ({"Origin": "null"}, 403),
    ):
        assert browser.put("/thesis/api", headers=headers).status_code == status, headers
    assert browser.get("/owner~thesis/", headers={"Cookie": admin}).status_code == 404
    assert browser.get("/rest-server/api/v2/users/me").json()["code"] == "NoJobError"
    with pytest.raises(InvalidStatus, match="403"):
        connect(
            f"ws://127.0.0.1:{browser.base_url.port}/thesis/api/kernels",
            origin="http://127.0.0.1:9287",
            additional_headers={"Cookie": session_of(owner)},
            proxy=None,
        )

    page = browser.get("/thesis/lab", headers={"Cookie": "", "Accept": "text/html"})
    assert page.headers["Location"] == "http://127.0.0.1:80/notebooks/thesis"


def test_tensorboard_is_at_its_own_root_and_other_jobs_are_not_served(owner, start, browser):
    submit(owner, "curves", "tensorboard")
    submit(owner, "from-pai")
    submit(owner, "work", "shell")
    running(owner, start, "curves")

    assert browser.get("/curves/data/runs").json()["path"] == "/data/runs"
    assert "pai notebook --attach from-pai" in browser.get("/from-pai/").json()["message"]
    assert browser.get("/work/").status_code == 404
    listed = owner.get("/api/v2/notebooks").json()
    paths = [(notebook["job"]["name"], notebook["path"]) for notebook in listed]
    assert paths == [("from-pai", None), ("curves", "/curves/")]
