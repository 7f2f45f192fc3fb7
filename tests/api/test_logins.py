import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import jwt
import pytest

from pai_platform import accounts
from pai_platform.api.app import create_app
from tests.support.api_server import ADMIN_PASSWORD, PASSWORD

ME = "/api/v2/users/me"


def token_of(client):
    return client.headers["Authorization"].removeprefix("Bearer ")


@pytest.mark.parametrize("path", ["v1/token", "v1/authn/basic/login", "v2/authn/basic/login"])
def test_login_takes_a_form_or_json(api, path):
    credentials = {"username": "admin", "password": ADMIN_PASSWORD, "expiration": 600}
    for body in ("data", "json"):
        login = api.anonymous.post(f"/api/{path}", **{body: credentials}).json()
        assert (login["user"], login["admin"]) == ("admin", True)
        assert api.with_token(login["token"]).get(ME).json()["username"] == "admin"
    claims = jwt.decode(login["token"], options={"verify_signature": False})
    assert claims["exp"] - claims["iat"] == 600


def test_a_failed_login_has_openpais_codes(api):
    def refusal(response):
        return response.status_code, response.json()["code"]

    assert refusal(api.log_in("admin", "wrong")) == (400, "IncorrectPasswordError")
    assert refusal(api.log_in("nobody", "wrong")) == (400, "NoUserError")
    response = api.anonymous.post("/api/v1/token", json={"password": ADMIN_PASSWORD})
    assert refusal(response) == (400, "InvalidParametersError")
    assert "username" in response.text
    assert ADMIN_PASSWORD not in response.text


def test_no_login_outlasts_the_clusters_limit(start_api):
    api = start_api(token_lifetime_seconds=3600)
    credentials = {"username": "admin", "password": ADMIN_PASSWORD, "expiration": 10**30}
    token = api.anonymous.post("/api/v1/token", json=credentials).json()["token"]
    claims = jwt.decode(token, options={"verify_signature": False})
    assert claims["exp"] - claims["iat"] == 3600


def test_forged_and_expired_tokens_are_refused(api, admin):
    claims = jwt.decode(token_of(admin), options={"verify_signature": False})
    key = accounts.tokens.signing_key(api.settings, "user token")
    assert api.with_token(jwt.encode(claims, key)).get(ME).status_code == 200
    for token in (
        jwt.encode(claims, None, "none"),
        jwt.encode(claims, "another key, long enough for the library"),
        jwt.encode({**claims, "exp": int(time.time()) - 1}, key),
        "not.a.token",
    ):
        response = api.with_token(token).get(ME)
        assert (response.status_code, response.json()["code"]) == (401, "UnauthorizedUserError")
    for header in ("Basic ???", "Basic /w==", "Bearer", "Digest x", b"Bearer \xe9"):
        assert api.anonymous.get(ME, headers={"Authorization": header}).status_code == 401


def test_logging_out_ends_that_login_alone(api, owner):
    elsewhere = api.as_user("owner")
    assert owner.delete("/api/v2/authn/basic/logout").status_code == 200
    assert (owner.get(ME).status_code, elsewhere.get(ME).status_code) == (401, 200)


def test_an_application_token_is_listed_and_works_until_it_is_revoked(api, owner):
    token = owner.post("/api/v2/tokens/application").json()["token"]
    assert owner.get("/api/v2/tokens").json() == {"tokens": [token_of(owner), token]}
    assert api.anonymous.get(ME, auth=("owner", token)).json()["username"] == "owner"
    assert api.anonymous.get(ME, auth=("owner", PASSWORD)).status_code == 401

    assert owner.delete(f"/api/v2/tokens/{token}").status_code == 200
    assert "revoked" in api.with_token(token).get(ME).json()["message"]
    assert owner.get("/api/v1/token").json() == {"tokens": [token_of(owner)]}


def test_guessing_is_limited_even_in_parallel(start_api):
    api = start_api(rate_limits={"failed_logins_per_minute": 3})
    with ThreadPoolExecutor(12) as pool:
        responses = pool.map(lambda n: api.log_in("admin", f"guess {n}"), range(12))
    assert sorted(response.status_code for response in responses) == [400] * 3 + [429] * 9
    right = api.log_in("admin", ADMIN_PASSWORD)
    assert (right.status_code, right.json()["code"]) == (429, "TooManyRequestsError")
    assert 1 <= int(right.headers["Retry-After"]) <= 60


def test_one_address_cannot_try_name_after_name(start_api):
    api = start_api(rate_limits={"failed_logins_per_minute": 1})
    assert [api.log_in(f"user{n}", "guess").status_code for n in range(6)] == [400] * 5 + [429]


def test_behind_the_gateway_one_persons_failures_lock_nobody_else_out(start_api):
    api = start_api(rate_limits={"failed_logins_per_minute": 1})

    def log_in(password, forwarded):
        return api.log_in("admin", password, headers={"X-Forwarded-For": forwarded}).status_code

    assert log_in("wrong", "192.0.2.1") == 400
    assert log_in(ADMIN_PASSWORD, "203.0.113.9, 192.0.2.1") == 429
    assert [log_in(ADMIN_PASSWORD, "192.0.2.2") for _ in range(3)] == [200] * 3


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_client_on_another_host_cannot_claim_an_address(start_api, anyio_backend):
    api = start_api(rate_limits={"failed_logins_per_minute": 1})
    app = create_app(api.settings, api.database)
    transport = httpx.ASGITransport(app, client=("192.0.2.1", 40000))
    async with httpx.AsyncClient(transport=transport, base_url=api.url) as client:
        for claimed, expected in (("203.0.113.1", 400), ("203.0.113.2", 429)):
            guess = {"username": "admin", "password": "guess"}
            headers = {"X-Forwarded-For": claimed}
            response = await client.post("/api/v1/token", json=guess, headers=headers)
            assert response.status_code == expected


def test_requests_lists_and_submissions_are_limited_for_each_user(start_api):
    limits = {"requests_per_minute": 6, "job_lists_per_minute": 1, "submissions_per_hour": 1}
    api = start_api(rate_limits=limits)
    busy = api.as_user("busy")
    assert [busy.get("/api/v2/jobs").status_code for _ in range(2)] == [200, 429]
    assert [busy.post("/api/v2/jobs", content="?").status_code for _ in range(2)] == [400, 429]
    assert [busy.get(ME).status_code for _ in range(3)] == [200, 200, 429]
    assert api.as_user("calm").get("/api/v2/jobs").status_code == 200
