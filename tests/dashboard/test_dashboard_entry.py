"""Who gets in, and what the dashboard itself may do."""

import logging
import re

import jwt
import pytest
from click.testing import CliRunner
from fastapi.routing import iter_route_contexts

from pai_formats.dashboard import PREFIX, SIGN_IN_ACCOUNT, SIGN_IN_AUDIENCE
from pai_management.cli.cluster import cluster
from pai_platform.dashboard.app import ROUTERS
from tests.support.api_server import ADMIN_PASSWORD, PASSWORD
from tests.support.dashboard import add_node, add_pod, start_service
from tests.support.portal_server import serving_portal

OPEN_TO_ALL = {"/", "/portal", "/login", "/logout"}


def guarded_routes():
    routes = (route for router in ROUTERS for route in iter_route_contexts(router.routes))
    return [
        (method, re.sub(r"{name}", "one", route.path.replace("{namespace}", "default")))
        for route in routes
        for method in route.methods
        if route.path not in OPEN_TO_ALL
    ]


def sign_in_at_portal(client, values, username, password):
    form = {"username": username, "password": password}
    assert client.post(f"http://127.0.0.1:{values['portal_port']}/login", data=form).is_redirect


def test_the_command_prints_a_token_that_works_with_the_platform_down(
    plane, config, stranger, caplog
):
    caplog.set_level(logging.INFO)
    plane.write_kubeconfig(config.kubeconfig)
    printed = CliRunner().invoke(cluster, ["token", "-p", str(config.folder), "--minutes", "15"])
    assert printed.exit_code == 0, printed.output
    assert "Paste it at http://192.0.2.1:9090. It lasts until 20" in printed.stderr
    token = printed.stdout.strip()
    claims = jwt.decode(token, options={"verify_signature": False})
    assert claims["exp"] - claims["iat"] == 15 * 60

    broken_by_a_terminal = f" {token[:80]}\r\n{token[80:]}\n"
    answer = stranger.post("/login?next=//elsewhere.test", data={"token": broken_by_a_terminal})
    assert answer.headers["location"] == f"{PREFIX}/map"
    assert "httponly" in answer.headers["set-cookie"].lower()
    assert stranger.get("/nodes").status_code == 200
    assert "log_in" in caplog.text
    assert token.split(".")[2] not in caplog.text

    for_kubernetes = plane.http.get("/api", headers={"Authorization": f"Bearer {token}"})
    assert for_kubernetes.status_code == 401
    stranger.post("/logout")
    assert stranger.get("/nodes").is_redirect


def test_no_other_token_gets_in(plane, stranger):
    tokens = [
        "",
        "nonsense ünd more",
        "a.b.c",
        plane.token_of(SIGN_IN_ACCOUNT),
        plane.token_of("k8s-dashboard", audiences=[SIGN_IN_AUDIENCE]),
    ]
    for token in tokens:
        answer = stranger.post("/login", data={"token": token})
        assert answer.status_code == 400
        assert "This token is wrong or has expired" in answer.text
    cookie = {"Cookie": f"pai-pai-dashboard={tokens[-1]}"}
    assert stranger.get("/pods", headers=cookie).is_redirect


def test_deleting_the_account_revokes_its_tokens(plane, config, stranger, token):
    plane.http.delete(f"/api/v1/namespaces/pai/serviceaccounts/{SIGN_IN_ACCOUNT}")
    plane.write_kubeconfig(config.kubeconfig)
    refused = CliRunner().invoke(cluster, ["token", "-p", str(config.folder)])
    start_service(plane, config, "k8s-dashboard")
    assert "The dashboard is not running" in str(refused.exception)
    assert stranger.post("/login", data={"token": token}).status_code == 400


def test_of_the_portals_sessions_only_an_admins_gets_in(api, api_lifetime, values, plane, stranger):
    add_node(plane, "one")
    add_pod(plane, "one", "one")
    api.as_user("member")
    routes = guarded_routes()
    assert {("POST", "/nodes/one/drain"), ("GET", "/pods/default/one/log")} < set(routes)

    for method, path in routes:
        assert stranger.request(method, path).headers["location"].startswith(f"{PREFIX}/login")
    with serving_portal(values):
        sign_in_at_portal(stranger, values, "member", PASSWORD)
        assert {stranger.request(method, path).status_code for method, path in routes} == {403}
        assert not plane.get("/api/v1/nodes/one")["spec"]

        sign_in_at_portal(stranger, values, "admin", ADMIN_PASSWORD)
        portal = f"http://127.0.0.1:{values['portal_port']}"
        assert f'href="{PREFIX}/services"' in stranger.get(f"{portal}/jobs").text
        led_there = stranger.get(f"{portal}{PREFIX}/nodes?search=one", follow_redirects=True)
        assert led_there.url.port == values["dashboard_port"]
        assert "192.0.2.7" in led_there.text

    forged = stranger.post("/nodes/one/cordon", headers={"Origin": portal})
    assert forged.status_code == 403
    assert not plane.get("/api/v1/nodes/one")["spec"]

    api_lifetime.close()
    answer = stranger.get("/nodes")
    assert answer.status_code == 503
    assert "sign in with a token" in answer.text


@pytest.mark.parametrize(
    "deed",
    [
        "get secrets",
        "list secrets",
        "list configmaps",
        "get configmaps",
        "create pods",
        "patch pods",
        "create pods/exec",
        "get nodes/proxy",
        "delete nodes",
        "create serviceaccounts/token",
    ],
)
def test_its_account_may_not(installed, deed):
    plane, _ = installed
    verb, _, what = deed.partition(" ")
    resource, _, part = what.partition("/")
    wish = {"verb": verb, "resource": resource, "subresource": part, "namespace": "pai"}

    def is_allowed(wish):
        spec = {"user": "system:serviceaccount:pai:k8s-dashboard", "resourceAttributes": wish}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return plane.create(path, {"spec": spec})["status"]["allowed"]

    assert is_allowed({"verb": "delete", "resource": "pods", "namespace": "pai"})
    assert not is_allowed(wish)


def test_only_its_key_adds_to_the_audit_log(api):
    deed = {"at": "2030-01-01T00:00:00Z", "username": "x", "address": "", "action": "delete_pod"}
    deed |= {"target": "a/b", "detail": "", "outcome": "done"}
    for key, status in (("wrong", 401), (api.settings.dashboard_key.get_secret_value(), 200)):
        answer = api.with_token(key).post("/api/v2/audit/dashboard", json=deed)
        assert answer.status_code == status
