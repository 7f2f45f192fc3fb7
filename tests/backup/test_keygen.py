from click.testing import CliRunner

from pai_management.cli.backup import backup


def run(*arguments):
    return CliRunner().invoke(backup, list(map(str, arguments)))


def test_a_key_is_private_and_comes_from_no_dry_run_and_over_no_file(tmp_path):
    key = tmp_path / "backup.key"
    assert run("keygen", "-o", key, "--dry-run").exit_code == 0
    assert run("--dry-run", "keygen", "-o", key).exit_code == 0
    assert not key.exists()

    assert run("keygen", "-o", key).stdout.startswith("age1")
    assert key.stat().st_mode & 0o777 == 0o600
    written = key.read_text()
    assert "there already" in str(run("keygen", "-o", key).exception)
    assert key.read_text() == written
