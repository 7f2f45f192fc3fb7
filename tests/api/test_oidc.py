"""Signing in through a real provider, as a browser would."""

import json
import subprocess
from urllib.parse import parse_qsl

import httpx
import pytest
from sqlalchemy import update

from pai_platform.store.job_tables import JobRow
from tests.support.postgres import free_port
from tests.support.stored_jobs import v2_job

LOGIN, ME = "/api/v2/authn/oidc/login", "/api/v2/users/me"


class Provider:
    def __init__(self, folder):
        self.port, self.api_port, self.people = free_port(), free_port(), folder / "people.json"
        self.api_url = f"http://127.0.0.1:{self.api_port}"

    def settings(self, **changes):
        oidc = {"issuer": f"http://127.0.0.1:{self.port}/", "client_id": "pai"}
        oidc |= {"client_secret": "client secret", **changes}
        return {"oidc": oidc, "api_port": self.api_port, "api_url": self.api_url}

    def approve(self, browser, login, claims, **query):
        """Goes through the provider's pages, and gives the address that they lead back to."""
        self.people.write_text(json.dumps({login: claims}))
        answers = iter(
            [{"prompt": "login", "login": login, "password": "x"}, {"prompt": "consent"}]
        )
        response = browser.get(LOGIN, params=query)
        while (url := response.next_request.url).port != self.api_port:
            response = browser.get(url)
            if response.is_success:
                response = browser.post(url, data=next(answers))
        return url

    def sign_in(self, api, login, claims, **query):
        browser = api.with_token(None)
        return browser.get(self.approve(browser, login, claims, **query))


@pytest.fixture(scope="module")
def provider(node_folder, tmp_path_factory):
    provider = Provider(tmp_path_factory.mktemp("oidc"))
    return_url = f"{provider.api_url}/api/v2/authn/oidc/return"
    command = ["node", "oidc_provider.js", str(provider.port), return_url, provider.people]
    with subprocess.Popen(command, cwd=node_folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "listening\n" in process.stdout
            yield provider
        finally:
            process.kill()


@pytest.fixture
def api(start_api, provider):
    return start_api(**provider.settings())


def test_the_first_sign_in_makes_an_account_whose_groups_follow_the_provider(api, admin, provider):
    assert api.anonymous.get("/api/v2/info").json()["authnMethod"] == "OIDC"
    admin.put("/api/v2/groups", json={"data": {"groupname": "vision", "externalName": "cv-lab"}})
    claims = {"preferred_username": "researcher", "email": "researcher@example.org"}

    login = provider.sign_in(api, "id-1", {**claims, "groups": ["cv-lab", "admingroup"]}).json()
    client = api.with_token(login["token"])
    me = client.get(ME).json()
    assert (me["username"], me["email"]) == tuple(claims.values())
    assert (me["admin"], me["virtualCluster"]) == (False, ["default", "vision"])
    assert api.log_in("researcher", "").status_code == 400
    password = {"username": "researcher", "password": "a way round", "modify": True}
    assert client.put("/api/v1/user", json=password).status_code == 403

    renamed = provider.sign_in(api, "id-1", {"preferred_username": "admin"}).json()
    assert (renamed["user"], renamed["admin"]) == ("researcher", False)
    assert client.get(ME).json()["virtualCluster"] == ["default"]
    entry = admin.get("/api/v2/audit").json()["data"][0]
    assert (entry["username"], entry["action"], entry["detail"]) == ("researcher", "log_in", "OIDC")


def test_a_chosen_name_opens_no_other_account_and_no_left_behind_job(api, admin, owner, provider):
    owner.post("/api/v2/jobs", json=v2_job())
    with api.database.transaction() as session:
        session.execute(update(JobRow).values(completed_at=JobRow.submitted_at))
    admin.delete("/api/v2/users/owner").raise_for_status()
    for name, status in (("admin", 409), ("owner", 409), ("admin~x", 403)):
        assert provider.sign_in(api, "id-2", {"preferred_username": name}).status_code == status


def test_the_token_goes_only_to_the_clusters_own_pages(api, provider):
    portal = "http://127.0.0.1:9286/signed-in?state=1"
    response = provider.sign_in(api, "id-3", {"preferred_username": "new"}, redirect_uri=portal)
    page, _, fragment = response.headers["Location"].partition("#")
    assert page == portal
    assert api.with_token(dict(parse_qsl(fragment))["token"]).get(ME).json()["username"] == "new"
    for elsewhere in (
        "//example.org/",
        "http://127.0.0.1:9286@example.org/",
        "http://127.0.0.1:81/",
    ):
        assert api.anonymous.get(LOGIN, params={"redirect_uri": elsewhere}).status_code == 400


def test_a_return_counts_once_and_only_in_the_browser_that_began_it(api, provider):
    browser = api.with_token(None)
    back = provider.approve(browser, "id-4", {"preferred_username": "new"})
    cookies = httpx.Cookies(browser.cookies)
    assert api.with_token(None).get(back).status_code == 401
    assert browser.get(back).status_code == 200
    assert browser.get(ME).status_code == 401, "the cookie must not be a login"
    browser.cookies = cookies
    assert browser.get(back).status_code == 401
    assert f":{provider.port}/" in browser.get("/api/v2/authn/oidc/logout").headers["Location"]


def test_a_wrong_client_secret_is_named(start_api, provider):
    api = start_api(**provider.settings(client_secret="wrong"))
    response = provider.sign_in(api, "id-5", {"preferred_username": "new"})
    assert (response.status_code, "invalid_client" in response.text) == (401, True)


def test_admins_can_still_log_in_while_the_provider_is_away(start_api, provider):
    api = start_api(**provider.settings(issuer=f"http://127.0.0.1:{free_port()}"))
    assert api.anonymous.get(LOGIN).status_code == 503
    assert api.log_in("admin", api.settings.admin_password.get_secret_value()).is_success
