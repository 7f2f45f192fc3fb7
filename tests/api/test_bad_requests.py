import json
import re
import socket

import pytest

from pai_platform import jobs
from pai_platform.api import bodies

LOGIN = "/api/v1/token"


def test_an_unknown_route_or_method_has_openpais_code(api):
    for response in (api.anonymous.get("/api/v3/jobs"), api.anonymous.patch("/api/v2/jobs")):
        assert (response.status_code, response.json()["code"]) == (404, "NoApiError")


def test_a_body_that_is_too_large_is_refused_before_it_is_sent(api):
    for request, size in (("POST /api/v2/jobs", 1_000_001), ("PUT /api/v2/code/0", 95 * 2**20 + 1)):
        with socket.create_connection(("127.0.0.1", api.settings.api_port)) as connection:
            connection.sendall(
                f"{request} HTTP/1.1\r\nHost: x\r\nContent-Length: {size}\r\n\r\n".encode()
            )
            assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_a_body_of_unannounced_length_is_cut_off_at_the_limit(owner):
    for path in ("/api/v2/jobs", LOGIN):
        response = owner.post(path, content=(b"x" * 100_000 for _ in range(11)))
        assert (response.status_code, response.json()["code"]) == (413, "PayloadTooLargeError")


def test_what_cannot_be_parsed_or_stored_is_a_bad_request(admin):
    def user(extension):
        return '{"username": "new", "password": "password", "extension": {"a": ' + extension + "}}"

    for body in (
        user('"\\u0000"'),
        user('{"\\ud800": 1}'),
        user("NaN"),
        user("1e999"),
        user("9" * 5000),
        user("[" * 30 + "]" * 30),
        user("[" * 100_000),
        "[]",
        "",
        b"\xff\xfe",
        "username=%ff",
        "a=1&a[b]=2",
        "a" + "[b]" * 10_000 + "=1",
        "a=1&" * 20_000,
    ):
        response = admin.post("/api/v2/users", content=body)
        assert (response.status_code, response.json()["code"]) == (400, "InvalidParametersError")
    assert admin.post("/api/v2/users", content=user("1")).status_code == 201
    for path in ("/api/v2/users/a%00", "/api/v2/jobs?keyword=%00"):
        assert admin.get(path).status_code == 400


@pytest.mark.parametrize(
    ("form", "data"),
    [
        ("a=1+2&b=", {"a": "1 2", "b": ""}),
        ("a[]=x&a[]=y", {"a": ["x", "y"]}),
        ("a%5B10%5D[b]=y&a[9][b]=x", {"a": [{"b": "x"}, {"b": "y"}]}),
        ('\ufeff {"a": 1}', {"a": 1}),
    ],
)
def test_bodies_decode(form, data):
    assert bodies.decode(form.encode()) == data


def test_a_bug_gives_an_error_body_that_tells_nothing_of_it(owner, monkeypatch):
    def fail(*_):
        raise RuntimeError("a private detail")

    monkeypatch.setattr(jobs, "list_jobs", fail)
    response = owner.get("/api/v2/jobs")
    assert (response.status_code, response.json()["code"]) == (500, "UnknownError")
    assert "private" not in response.text


def test_pages_of_any_origin_may_call_but_not_with_cookies(api):
    asking = {"Origin": "https://example.org", "Access-Control-Request-Method": "PUT"}
    allowed = api.anonymous.options("/api/v2/jobs", headers=asking).headers
    assert allowed["Access-Control-Allow-Origin"] == "*"
    assert "Access-Control-Allow-Credentials" not in allowed


@pytest.mark.parametrize("prefix", ["", "/rest-server"])
def test_the_documents_need_no_other_server_even_behind_the_gateway(api, prefix):
    gateway = {"X-Forwarded-Prefix": prefix}
    page = api.anonymous.get("/api/docs", headers=gateway).text
    addresses = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", page)
    assert len(addresses) >= 3
    assert "//" not in "".join(addresses)
    for address in addresses:
        assert address.startswith(f"{prefix}/api/")
        assert api.anonymous.get(address.removeprefix(prefix), headers=gateway).is_success
    assert "/api/v2/jobs" in json.loads(api.anonymous.get("/api/openapi.json").text)["paths"]
