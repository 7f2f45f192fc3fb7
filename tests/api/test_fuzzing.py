"""schemathesis makes up requests, valid and not, from the server's own OpenAPI document."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.api_server import NO_RATE_LIMITS
from tests.support.prometheus import running_prometheus
from tests.support.stored_jobs import StoredJob, add_machine, v2_job

# Made-up names mostly end at a 404, so some runs are steered to things that exist.
EXISTING = """
[parameters]
"path.job" = "admin~train"
"path.user" = "owner"
"path.group" = "default"
"path.role" = "worker"
"path.vc" = "default"
"path.attempt" = "0"
"path.index" = "0"
"query.follow" = "false"
"""


@pytest.fixture
def prometheus(tmp_path):
    with running_prometheus(tmp_path) as server:
        yield server


@pytest.mark.parametrize(
    ("configuration", "phases", "examples"),
    [
        pytest.param(EXISTING, "fuzzing", 8, id="quick"),
        pytest.param(EXISTING, "coverage,fuzzing", 150, id="existing", marks=pytest.mark.long),
        pytest.param("", "coverage,fuzzing", 150, id="made-up", marks=pytest.mark.long),
    ],
)
@pytest.mark.timeout(1800)
def test_no_request_gets_a_server_error_or_an_undocumented_answer(
    start_api, prometheus, tmp_path, configuration, phases, examples
):
    api = start_api(rate_limits=NO_RATE_LIMITS, monitoring=prometheus.settings)
    admin, _ = api.as_user("admin"), api.as_user("owner")
    add_machine(api.database)
    admin.post("/api/v2/jobs", json=v2_job()).raise_for_status()
    StoredJob(api, "admin").start().write(b"output")
    (tmp_path / "schemathesis.toml").write_text(configuration)

    command = [
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{api.url}/api/openapi.json"),
        *("--header", f"Authorization: {admin.headers['Authorization']}"),
        *("--checks", "not_a_server_error,response_schema_conformance,status_code_conformance"),
        *("--phases", phases, "--max-examples", str(examples), "--seed", "1"),
        *("--generation-database", "none", "--exclude-path-regex", "logout"),
    ]
    environment = {**os.environ, "NO_PROXY": "127.0.0.1"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert admin.get("/api/v2/users/me").is_success, "the run lost its login, and tested little"
