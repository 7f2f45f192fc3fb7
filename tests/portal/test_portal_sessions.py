"""Signing in and out, and what guards a session."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.api_server import PASSWORD
from tests.support.browser import SITE, press, sign_in
from tests.support.stored_jobs import v2_job

OWNER = {"username": "owner", "password": PASSWORD}


def test_from_a_link_through_the_login_page_and_out_again(api, owner, stranger):
    owner.post("/api/v2/jobs", json=v2_job())
    stranger.goto("/job-detail.html?username=owner&jobName=train")
    expect(stranger.locator("main")).to_contain_text("/cluster-configuration/secrets.yaml")

    sign_in(stranger, "owner", "wrong")
    expect(stranger.get_by_role("alert")).to_have_text("The user name or the password is wrong.")
    expect(stranger.get_by_label("User name")).to_have_value("owner")
    sign_in(stranger, "owner", PASSWORD)
    expect(stranger.get_by_role("heading", level=1)).to_have_text("train")

    [cookie] = stranger.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    assert cookie["value"] not in stranger.content()
    press(stranger, "Sign out")
    stranger.wait_for_url("/login")
    assert stranger.context.cookies() == []
    assert api.with_token(cookie["value"]).get("/api/v2/users/me").status_code == 401


def test_an_open_page_notices_that_its_session_has_ended(api, page):
    page.goto("/jobs")
    [cookie] = page.context.cookies()
    api.with_token(cookie["value"]).delete("/api/v2/authn/basic/logout")
    expect(page.locator("main")).to_contain_text("Your session has ended.")


def test_a_form_on_another_port_of_the_same_host_does_nothing(api, owner, page, values):
    owner.post("/api/v2/jobs", json=v2_job())
    action = f"http://{SITE}:{values['portal_port']}/jobs/owner~train/stop"
    form = f'<form method="post" action="{action}"><button>Go</button></form>'
    elsewhere = f"http://{SITE}:{values['api_port']}/form"
    page.route(elsewhere, lambda route: route.fulfill(body=form, content_type="text/html"))
    page.goto(elsewhere)
    press(page, "Go")
    expect(page.get_by_role("alert")).to_contain_text("came from another site")
    assert owner.get("/api/v2/jobs/train").json()["jobStatus"]["executionType"] == "START"


def test_a_planted_cookie_is_not_believed_beside_the_real_one_nor_silently_in_its_place(api, page):
    planted = api.as_user("stranger").headers["Authorization"].split()[1]
    cookie = {"name": "pai-pai-session", "value": planted, "domain": SITE}
    page.context.add_cookies([cookie | {"path": "/jobs"}])
    page.goto("/jobs")
    expect(page.locator("main")).to_contain_text("Your session has ended.")
    assert page.context.cookies() == []
    sign_in(page, "owner", PASSWORD)
    page.wait_for_url("/jobs")
    expect(page.get_by_role("alert")).to_have_count(0)

    page.context.add_cookies([cookie | {"path": "/"}])
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("as owner, but this session is of stranger")
    press(page, "Sign out")
    sign_in(page, "stranger", PASSWORD)
    page.wait_for_url("/")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_under_tls_only_a_cookie_that_is_bound_to_the_host_counts(http, owner):
    def status(cookie):
        return http.get("/jobs", headers=secure | {"Cookie": cookie}).status_code

    secure = {"X-Forwarded-Proto": "https"}
    cookie = http.post("/login", data=OWNER, headers=secure).headers["Set-Cookie"]
    assert re.fullmatch(r"__Host-\S+; HttpOnly; Max-Age=\d+; Path=/; SameSite=lax; Secure", cookie)
    pair = cookie.partition(";")[0].encode()
    assert status(pair) == 200
    assert status(pair.removeprefix(b"__Host-")) == status(b"a=b; \xa0" + pair) == 303


def test_every_change_is_refused_from_another_origin(owner_http):
    for path in ("/login", "/login/oidc/return", "/logout", "/submit", "/jobs/owner~train/stop"):
        for headers in ({"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
            assert owner_http.post(path, data=OWNER, headers=headers).status_code == 403
    assert owner_http.get("/jobs").status_code == 200


def test_a_login_leads_only_to_the_portals_own_pages(owner_http):
    def destination(after):
        return owner_http.post("/login", data=OWNER, params={"next": after}).headers["Location"]

    assert destination("/jobs?state=FAILED") == "/jobs?state=FAILED"
    for elsewhere in ("//example.org", "/\\example.org", "/\t/example.org", "http://example.org"):
        assert destination(elsewhere) == "/"


@pytest.mark.parametrize("changes", [{"rate_limits": {"failed_logins_per_minute": 1}}])
def test_failed_logins_count_against_the_visitors_own_address(portal, owner):
    def log_in(address, password, **headers):
        transport = httpx.HTTPTransport(local_address=address)
        with httpx.Client(transport=transport, timeout=60) as client:
            form = {"username": "owner", "password": password}
            return client.post(f"{portal}/login", data=form, headers=headers)

    assert log_in("127.0.0.2", "wrong").status_code == 400
    assert "Too many failed logins" in log_in("127.0.0.2", PASSWORD).text
    assert log_in("127.0.0.3", PASSWORD).status_code == 303
    # Only the gateway, at 127.0.0.1, may speak for another address.
    assert log_in("127.0.0.2", PASSWORD, **{"X-Forwarded-For": "127.0.0.3"}).status_code == 429
    assert log_in("127.0.0.1", PASSWORD, **{"X-Forwarded-For": "127.0.0.2"}).status_code == 429


def test_a_user_reads_and_stops_only_their_own_jobs(api, owner_http):
    api.as_user("colleague").post("/api/v2/jobs", json=v2_job("private"))
    assert "private" not in owner_http.get("/jobs").text
    for method, part in (("GET", ""), ("GET", "/log"), ("POST", "/stop")):
        assert owner_http.request(method, f"/jobs/colleague~private{part}").status_code == 403


@pytest.mark.parametrize("changes", [{"anonymous_reads": True}])
def test_anonymous_reads_show_jobs_but_change_nothing(http, owner):
    owner.post("/api/v2/jobs", json=v2_job())
    assert "train" in http.get("/jobs").text
    assert 'id="stop"' not in http.get("/jobs/owner~train").raise_for_status().text
    assert http.get("/submit").headers["Location"] == "/login?next=%2Fsubmit"
    assert http.post("/jobs/owner~train/stop").headers["Location"] == "/login"


def test_a_damaged_cookie_or_a_huge_form_is_turned_away(http):
    for cookie in (b"a.b.c", b"\xff\xfe", b'"a\\012b"'):
        response = http.get("/jobs", headers={"Cookie": b"pai-pai-session=" + cookie})
        assert response.headers["Location"] == "/login?next=%2Fjobs"
    assert http.post("/login", data={"username": "x" * 20_000}).status_code == 413


def test_pages_are_never_cached_and_run_only_the_portals_own_files(owner_http):
    page = owner_http.get("/submit")
    assert page.headers["Cache-Control"] == "no-store"
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    script = re.search(r'<script type="module" src="(.*?)"', page.text)[1]
    assert "immutable" in owner_http.get(script).raise_for_status().headers["Cache-Control"]
