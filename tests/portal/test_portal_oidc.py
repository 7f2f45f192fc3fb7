"""Single sign-on through a real provider, on the portal's own port and behind the gateway."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from tests.api.conftest import node_folder  # noqa: F401
from tests.services.test_pylon import running_gateway
from tests.support.browser import press, tab
from tests.support.postgres import free_port


@pytest.fixture
def changes():
    issuer = f"http://127.0.0.1:{free_port()}"
    return {"oidc": {"issuer": issuer, "client_id": "pai", "client_secret": "client secret"}}


@pytest.fixture(params=["own port", "gateway"])
def addresses(request, api, portal, values, tmp_path):
    """Of the portal and of the REST server, as the browser reaches them."""
    if request.param == "own port":
        yield portal, api.url
        return
    with running_gateway(tmp_path, values["api_port"], values["portal_port"]) as gateway:
        yield f"http://127.0.0.1:{gateway.port}", f"http://127.0.0.1:{gateway.port}/rest-server"


@pytest.fixture
def provider(node_folder, changes, addresses, tmp_path):  # noqa: F811
    people = tmp_path / "people.json"
    people.write_text(json.dumps({"id-1": {"preferred_username": "researcher"}}))
    port = changes["oidc"]["issuer"].rpartition(":")[2]
    command = ["node", "oidc_provider.js", port, f"{addresses[1]}/api/v2/authn/oidc/return", people]
    with subprocess.Popen(command, cwd=node_folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "listening\n" in process.stdout
            yield
        finally:
            process.kill()


def test_single_sign_on_ends_at_the_page_that_was_asked_for(browser, addresses, provider):
    with tab(browser, base_url=addresses[0]) as page:
        page.goto("/jobs?state=FAILED")
        page.get_by_role("link", name="Use single sign-on").click()
        page.locator("[name=login]").fill("id-1")
        page.locator("[name=password]").fill("any")
        press(page, "Sign-in")
        press(page, "Continue")
        page.wait_for_url("/jobs?state=FAILED")
        expect(page.get_by_role("banner")).to_contain_text("researcher")


def test_a_link_with_a_token_signs_nobody_in(owner, stranger):
    token = owner.headers["Authorization"].removeprefix("Bearer ")
    for query in ("", "?state=guessed"):
        stranger.goto(f"/login/oidc/return{query}#token={token}")
        expect(stranger.get_by_role("alert")).to_contain_text("did not begin in this browser")
    assert stranger.context.cookies() == []
