"""`paictl demo` on a lone machine, by a paictl installed from a git URL."""

import re

import httpx
import pytest

from pai_management.lab import current_lab
from tests.support.admin import Admin
from tests.support.installs import install_from_git
from tests.support.lab import host_snapshot

pytestmark = [pytest.mark.lab, pytest.mark.timeout(1200)]


def test_the_demo_runs_a_job_and_lab_down_leaves_the_host_as_it_was(tmp_path):
    assert current_lab() is None, "a lab is up already: run `paictl lab down` first"
    admin = Admin(tmp_path / "unused", tmp_path, install_from_git(tmp_path))
    before = host_snapshot()
    try:
        output = admin.run(*admin.program, "demo", "--machines", "1").stdout
        assert re.search(r"^Hello from task 0 at 10\.244\.0\.\d+, with Python 3", output, re.M)
        portal = re.search(r"The portal is at (http://127\.0\.0\.1:\d+)", output)[1]
        page = httpx.get(portal, follow_redirects=True, trust_env=False)
        assert 'type="password"' in page.text
    finally:
        admin.run(*admin.program, "lab", "down")

    assert host_snapshot() == before
    assert "paictl-lab" not in (tmp_path / ".kube/config").read_text()
    with pytest.raises(httpx.ConnectError):
        httpx.get(portal, trust_env=False)
