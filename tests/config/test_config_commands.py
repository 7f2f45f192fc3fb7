import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from click.testing import CliRunner

from pai_management.cli.config import config
from pai_management.cli.main import COMMANDS, paictl
from tests.support.config_files import load

PAICTL = Path(__file__).parents[2] / "paictl.py"


def check(folder):
    command = [sys.executable, PAICTL, "config", "check", "-p", folder]
    return subprocess.run(command, capture_output=True, text=True)


def test_check_shows_the_machines_and_writes_nothing(tmp_path):
    load(tmp_path, services="restserver: {jwt-secret: pai-secret}")
    before = sorted(tmp_path.iterdir())
    result = check(tmp_path)
    assert result.returncode == 0
    assert "one 192.0.2.2 jobs 16 64.0 GiB 4 x Tesla-K80" in " ".join(result.stdout.split())
    assert "well-known `jwt-secret`" in result.stderr
    assert sorted(tmp_path.iterdir()) == before


def test_a_failed_check_still_names_obsolete_keys(tmp_path):
    (tmp_path / "layout.yaml").write_text("machine-list:\n- hostname: a\n  hostip: IP\n  zkid: 1\n")
    result = check(tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert "layout.yaml:3: `machine-list[0].hostip`: `IP` is a placeholder" in result.stderr
    assert "layout.yaml:4: Obsolete" in result.stderr
    assert "Traceback" not in result.stderr


def test_schemas():
    schemas = json.loads(CliRunner().invoke(config, ["schema"]).stdout)
    assert list(schemas) == ["quick-start", "cluster", "kubernetes", "services"]
    for kind, schema in schemas.items():
        jsonschema.Draft202012Validator.check_schema(schema)
        assert json.loads(CliRunner().invoke(config, ["schema", kind]).stdout) == schema


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_that_the_help_lists_exists(name):
    assert CliRunner().invoke(paictl, [name, "--help"]).exit_code == 0
