import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.api_server import plain_settings, serving
from tests.support.postgres import database_url  # noqa: F401


@pytest.fixture
def start_api(database_url, tmp_path):  # noqa: F811
    """Starts a server with changed settings."""
    (tmp_path / "mount/pai").mkdir(parents=True)
    storage = {"storage": {"mount": str(tmp_path / "mount")}}
    with ExitStack() as servers:
        yield lambda **changes: servers.enter_context(
            serving(plain_settings(database_url, tmp_path, **storage | changes))
        )


@pytest.fixture
def api(start_api):
    return start_api()


@pytest.fixture
def admin(api):
    return api.as_user("admin")


@pytest.fixture
def owner(api):
    return api.as_user("owner")


@pytest.fixture(scope="session")
def node_folder():
    """Where OpenPAI's client and an OIDC provider are installed, from npm."""
    assert shutil.which("npm"), "These tests need Node.js: apt-get install npm"
    folder = Path(__file__).parent / "node"
    installed = folder / "node_modules" / ".package-lock.json"
    lock = folder / "package-lock.json"
    if not installed.exists() or installed.stat().st_mtime < lock.stat().st_mtime:
        install = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(install, cwd=folder, check=True)
    return folder
