import socket
from contextlib import ExitStack

import httpx
import pytest

from pai_formats.dashboard import PREFIX
from pai_management.config import load_configuration
from pai_management.services.dashboard_token import issue_sign_in
from tests.support.api_server import NO_RATE_LIMITS, plain_settings, serving
from tests.support.browser import SITE, chromium, tab
from tests.support.dashboard import install_dashboard, serving_dashboard
from tests.support.kubernetes import control_plane
from tests.support.postgres import database_url, free_port  # noqa: F401
from tests.support.services import MACHINES, make_configuration


@pytest.fixture(scope="package")
def config(tmp_path_factory):
    """Its master's SSH leads to a port that is held here and takes no calls."""
    folder = make_configuration(tmp_path_factory.mktemp("configuration")).folder
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        master = f"hostname: one, ssh-host: 127.0.0.1, sshport: {deaf.getsockname()[1]},"
        (folder / "cluster-configuration.yaml").write_text(
            MACHINES.replace("hostname: one,", master)
        )
        yield load_configuration(folder)


@pytest.fixture(scope="package")
def installed(config):
    with control_plane() as plane:
        yield plane, install_dashboard(plane, config)


@pytest.fixture
def plane(installed):
    """With no nodes, pods or events, and no service but the dashboard and its prerequisite."""
    plane, _ = installed
    yield plane
    others = "pai/{0}, pai/{0} notin (k8s-dashboard, cluster-configuration)"
    wanted = {
        "/api/v1/nodes": "",
        "/api/v1/namespaces/kube-system/configmaps": others.format("record-of"),
        "/api/v1/namespaces/pai/configmaps": others.format("service"),
        "/apis/apps/v1/namespaces/pai/deployments": others.format("service"),
        "/apis/apps/v1/namespaces/pai/daemonsets": others.format("service"),
    }
    for namespace in ("default", "pai", "pai-jobs", "kube-system"):
        wanted |= {f"/api/v1/namespaces/{namespace}/{kind}": "" for kind in ("pods", "events")}
    for path, labels in wanted.items():
        query = {"labelSelector": labels, "gracePeriodSeconds": 0}
        plane.http.delete(path, params=query).raise_for_status()


@pytest.fixture
def changes():
    """To the settings. A test overrides this."""
    return {}


@pytest.fixture
def values(installed, database_url, tmp_path, changes):  # noqa: F811
    own = {"portal_port": free_port(), "dashboard_port": free_port(), **installed[1]}
    return plain_settings(database_url, tmp_path, rate_limits=NO_RATE_LIMITS, **own) | changes


@pytest.fixture
def api_lifetime():
    """Closing it stops the REST server."""
    with ExitStack() as lifetime:
        yield lifetime


@pytest.fixture
def api(values, api_lifetime):
    """Tests that do not ask for it show that the dashboard works without it."""
    return api_lifetime.enter_context(serving(values))


@pytest.fixture
def dashboard(plane, values):
    with serving_dashboard(plane, values) as url:
        yield url


@pytest.fixture
def token(plane):
    return issue_sign_in(plane.api, minutes=10).token


@pytest.fixture
def stranger(dashboard):
    options = {"trust_env": False, "timeout": 60, "verify": False}
    with httpx.Client(base_url=dashboard + PREFIX, **options) as client:
        yield client


@pytest.fixture
def http(stranger, token):
    assert stranger.post("/login", data={"token": token}).is_redirect
    return stranger


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def blank_page(browser, dashboard):
    """Addresses with no leading slash are the dashboard's pages."""
    with tab(browser, base_url=f"{dashboard.replace('127.0.0.1', SITE)}{PREFIX}/") as page:
        yield page


@pytest.fixture
def page(blank_page, http):
    cookies = ({"name": n, "value": v, "url": f"http://{SITE}"} for n, v in http.cookies.items())
    blank_page.context.add_cookies(list(cookies))
    return blank_page
