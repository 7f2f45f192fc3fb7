"""The portal as a process, and while what it depends on is away."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx
from playwright.sync_api import expect

from tests.api.test_server import certificate_from_an_authority
from tests.support.admin import eventually
from tests.support.api_server import ADMIN_PASSWORD, PASSWORD, ServerProcess, serving
from tests.support.browser import sign_in
from tests.support.portal_server import without_secrets
from tests.support.postgres import shared_postgres
from tests.support.stored_jobs import StoredJob, v2_job


def test_a_page_and_a_login_say_that_the_database_is_away(owner_http, stranger):
    stranger.goto("/")
    with shared_postgres().stopped():
        assert "The database is not answering." in owner_http.get("/").text
        sign_in(stranger, "owner", PASSWORD)
        expect(stranger.get_by_role("alert")).to_contain_text("The database is not answering.")
    sign_in(stranger, "owner", PASSWORD)
    stranger.wait_for_url("/")


def test_an_open_page_tells_of_an_outage_and_then_carries_on(
    api, api_lifetime, values, owner, page, http
):
    owner.post("/api/v2/jobs", json=v2_job())
    StoredJob(api, "owner").start().write(b"before\n")
    page.goto("/jobs/owner~train")
    expect(page.locator("#output")).to_have_text("before")

    api_lifetime.close()
    expect(page.locator("#stale")).to_contain_text("The REST server is not answering.")
    expect(page.locator("#log-status")).to_contain_text("cannot be read just now")
    assert http.get("/healthz").is_success
    assert http.get("/login").is_success

    StoredJob(api_lifetime.enter_context(serving(values)), "owner").write(b"after\n")
    expect(page.locator("#output")).to_have_text("before\nafter")
    expect(page.locator("#stale")).to_be_hidden()


def test_the_process_speaks_tls_both_ways_and_stops_cleanly(values, tmp_path):
    tls = certificate_from_an_authority(tmp_path / "tls")
    values |= {
        "tls": tls.model_dump(mode="json"),
        "api_url": values["api_url"].replace("http:", "https:"),
    }
    address = f"https://127.0.0.1:{values['portal_port']}"
    with (
        ServerProcess(values, tmp_path) as api,
        portal_process(values, tmp_path) as portal,
        httpx.Client(
            base_url=address, verify=tls.client_context(), trust_env=False, timeout=60
        ) as http,
    ):
        api.wait_for()
        eventually(lambda: is_up(http))
        login = http.post("/login", data={"username": "admin", "password": ADMIN_PASSWORD})
        assert "Secure" in login.headers["Set-Cookie"]
        assert "No jobs yet" in http.get("/jobs").text
        portal.terminate()
        assert portal.wait() == 0
        assert "Traceback" not in portal.stderr.read()


@contextmanager
def portal_process(values, folder):
    settings = folder / "portal.json"
    settings.write_text(json.dumps(without_secrets(values)))
    command = [sys.executable, "-m", "pai_platform", "portal"]
    environment = {**os.environ, "PAI_SETTINGS": str(settings)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def is_up(http):
    with suppress(httpx.ConnectError):
        return http.get("/healthz").is_success
