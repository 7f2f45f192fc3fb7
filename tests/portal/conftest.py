from contextlib import ExitStack

import httpx
import pytest

from tests.support.api_server import (
    ADMIN_PASSWORD,
    NO_RATE_LIMITS,
    PASSWORD,
    plain_settings,
    serving,
)
from tests.support.browser import SITE, chromium, log_in, tab
from tests.support.portal_server import serving_portal
from tests.support.postgres import database_url, free_port  # noqa: F401


@pytest.fixture
def changes():
    """To the settings. A test overrides this."""
    return {}


@pytest.fixture
def values(database_url, tmp_path, changes):  # noqa: F811
    location = "under the key `admin-password` in /cluster-configuration/secrets.yaml"
    own = {"portal_port": free_port(), "admin_password_location": location}
    return plain_settings(database_url, tmp_path, rate_limits=NO_RATE_LIMITS, **own) | changes


@pytest.fixture
def api_lifetime():
    """Closing it stops the REST server."""
    with ExitStack() as lifetime:
        yield lifetime


@pytest.fixture
def api(values, api_lifetime):
    return api_lifetime.enter_context(serving(values))


@pytest.fixture
def owner(api):
    return api.as_user("owner")


@pytest.fixture
def admin(api):
    return api.as_user("admin")


@pytest.fixture
def portal(api, values):
    with serving_portal(values):
        yield f"http://127.0.0.1:{values['portal_port']}"


@pytest.fixture
def http(portal):
    with httpx.Client(base_url=portal, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def owner_http(http, owner):
    assert http.post("/login", data={"username": "owner", "password": PASSWORD}).is_redirect
    return http


@pytest.fixture
def admin_http(portal):
    with httpx.Client(base_url=portal, trust_env=False, timeout=60) as client:
        form = {"username": "admin", "password": ADMIN_PASSWORD}
        assert client.post("/login", data=form).is_redirect
        yield client


# Playwright runs an event loop in the main thread, which other areas' tests must not meet.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def stranger(browser, portal):
    with tab(browser, base_url=portal.replace("127.0.0.1", SITE)) as page:
        yield page


@pytest.fixture
def page(stranger, portal, owner):
    """Signed in as `owner`, and still blank."""
    log_in(stranger, portal, "owner", PASSWORD)
    return stranger


@pytest.fixture
def admin_page(browser, portal):
    with tab(browser, base_url=portal.replace("127.0.0.1", SITE)) as page:
        log_in(page, portal, "admin", ADMIN_PASSWORD)
        yield page
