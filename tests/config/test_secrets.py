import pytest

from pai_management.config import Secrets, admin_password_location, resolve_secrets
from tests.support.config_files import HeardProgress, described, load, refusals

RECOVERED = Secrets("recovered-password", "recovered-token", "recovered-database")


def resolve(config, recovered=None):
    progress = HeardProgress()
    return resolve_secrets(config, recovered, progress), described(progress.warnings)


def test_fresh_secrets_are_kept_private_and_then_left_alone(tmp_path, tmp_path_factory):
    config, file = load(tmp_path), tmp_path / "secrets.yaml"
    secrets, warnings = resolve(config)
    inode = file.stat().st_ino
    file.chmod(0o644)
    assert resolve(config, RECOVERED) == (secrets, warnings) == (secrets, [])
    assert (file.stat().st_ino, file.stat().st_mode & 0o777) == (inode, 0o600)
    assert secrets.jwt_secret != resolve(load(tmp_path_factory.mktemp("other")))[0].jwt_secret
    assert secrets.admin_password not in repr(secrets)
    assert admin_password_location(config).endswith("/secrets.yaml")


def test_typed_then_stored_then_recovered(tmp_path):
    (tmp_path / "secrets.yaml").write_text("admin-password: stored-password\njwt-secret: 0042")
    config = load(tmp_path, services="rest-server: {default-pai-admin-password: typed-password}")
    expected = Secrets("typed-password", "0042", "recovered-database")
    assert resolve(config, RECOVERED)[0] == expected
    assert admin_password_location(config).endswith("/services-configuration.yaml")
    assert resolve(load(tmp_path, services=""))[0] == expected


def test_a_known_token_secret_is_replaced_once(tmp_path):
    config = load(tmp_path, services="restserver:\n  jwt-secret: pai-secret")
    secrets, (warning,) = resolve(config)
    assert len(secrets.jwt_secret) == 64
    assert warning.startswith("services-configuration.yaml:2: Anyone could forge")
    assert resolve(config)[0] == secrets


@pytest.mark.parametrize(("cluster_id", "count"), [("pai", 1), ("lab", 0)])
def test_a_known_password_draws_a_warning_outside_the_lab(tmp_path, cluster_id, count):
    text = "rest-server: {default-pai-admin-password: admin-password}\n"
    secrets, warnings = resolve(
        load(tmp_path, services=f"{text}cluster: {{cluster-id: {cluster_id}}}")
    )
    assert (secrets.admin_password, len(warnings)) == ("admin-password", count)


@pytest.mark.parametrize("text", ["jwt-secret: 'open", "version: 2", "jwt-secert: a"])
def test_a_damaged_file_is_never_overwritten(tmp_path, text):
    config = load(tmp_path)
    (tmp_path / "secrets.yaml").write_text(text)
    assert refusals(resolve, config)[0].startswith("secrets.yaml:1: ")
    assert (tmp_path / "secrets.yaml").read_text() == text


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", RECOVERED.to_json().replace('"recovered-token"', "1")]
)
def test_damaged_secrets_from_a_cluster(text):
    assert "damaged" in refusals(Secrets.from_json, text)[0]
