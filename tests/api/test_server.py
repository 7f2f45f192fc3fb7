"""The server as a process: starting, TLS, its log, and losing its database."""

import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pai_formats.problems import PaiError
from pai_platform.api import server
from pai_platform.settings import Settings, Tls, load_settings
from pai_platform.store import Database, utc_now
from tests.support.api_server import ADMIN_PASSWORD, ServerProcess, plain_settings
from tests.support.postgres import shared_postgres
from tests.support.stored_jobs import StoredJob, v2_job

CREDENTIALS = {"username": "admin", "password": ADMIN_PASSWORD}


def certificate_from_an_authority(folder):
    """For a name that is not the server's address, as an admin's usually is."""
    folder.mkdir()
    key, authority = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    certificate = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=Authority"),
        subject_name=x509.Name.from_rfc4514_string("CN=pai.example.org"),
        public_key=key.public_key(),
        serial_number=1,
        not_valid_before=utc_now() - timedelta(days=1),
        not_valid_after=utc_now() + timedelta(days=1),
    ).sign(authority, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    tls = Tls(certificate_file=folder / "tls.crt", key_file=folder / "tls.key")
    tls.certificate_file.write_bytes(certificate.public_bytes(pem))
    tls.key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return tls


def test_from_an_empty_database_that_comes_late_to_a_clean_stop(tmp_path):
    postgres, tls = shared_postgres(), certificate_from_an_authority(tmp_path / "tls")
    with postgres.fresh_database("template0") as url:
        values = plain_settings(url, tmp_path, tls=tls.model_dump(mode="json"))
        address = f"127.0.0.1:{values['api_port']}"
        with ServerProcess(values, tmp_path) as process:
            with postgres.stopped():
                process.wait_for("Waiting for the database")
            process.wait_for()

            options = {"verify": tls.client_context(), "timeout": 120, "trust_env": False}
            with httpx.Client(base_url=f"https://{address}", **options) as client:
                with ThreadPoolExecutor(30) as pool:
                    logins = pool.map(
                        lambda _: client.post("/api/v1/token", data=CREDENTIALS), range(30)
                    )
                token = [login.json()["token"] for login in logins][-1]
                assert process.peak_memory_mb() < 300
                client.headers["Authorization"] = f"Bearer {token}"
                assert client.post("/api/v2/jobs", json=v2_job()).status_code == 202
                assert client.get(f"/api/v2/log?ticket={token}").status_code == 401
                assert client.delete(f"/api/v2/tokens/{token}").status_code == 200

            with pytest.raises(httpx.TransportError):
                httpx.get(f"http://{address}/healthz", trust_env=False)
            impostor = certificate_from_an_authority(tmp_path / "other").client_context()
            with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
                httpx.get(f"https://{address}/healthz", verify=impostor, trust_env=False)

            process.process.terminate()
            assert process.process.wait() == 0
    assert "DELETE /api/v2/tokens/TOKEN 200" in process.log
    for unwanted in (token.rpartition(".")[2], ADMIN_PASSWORD, "Traceback"):
        assert unwanted not in process.log


def test_while_the_database_is_away_requests_say_so_and_followers_wait(api, owner):
    owner.post("/api/v2/jobs", json=v2_job())
    job = StoredJob(api, "owner").start()
    with owner.stream("GET", "/api/v2/jobs/train/log?follow=true") as follower:
        with shared_postgres().stopped():
            for response in (api.log_in("admin", "x"), owner.get("/api/v2/jobs")):
                assert (response.status_code, response.json()["code"]) == (503, "UnavailableError")
                assert "database" in response.json()["message"]
            assert api.anonymous.get("/healthz").status_code == 200
        job.write(b"still here").end()
        assert follower.read() == b"still here"
    assert api.log_in("admin", ADMIN_PASSWORD).status_code == 200


def test_a_database_that_never_answers_is_given_up_on(api, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://pai@127.0.0.1:{silent.getsockname()[1]}/pai"
        monkeypatch.setattr(api.database, "engine", Database(url).engine)
        assert api.log_in("admin", ADMIN_PASSWORD).status_code == 503


def test_what_prevents_a_start_is_named(database_url, tmp_path):
    values = plain_settings(database_url, tmp_path)

    def failure(**changes):
        with pytest.raises(PaiError) as caught:
            server.main(Settings.model_validate(values | changes))
        return str(caught.value)

    assert "token_secret" in failure(token_secret="")
    assert "TLS" in failure(tls={"certificate_file": __file__, "key_file": __file__})
    with socket.create_server(("127.0.0.1", values["api_port"])):
        assert f"port {values['api_port']}" in failure()


def test_faulty_settings_are_named_without_their_values(tmp_path, monkeypatch):
    path = tmp_path / "settings.json"
    monkeypatch.setenv("PAI_SETTINGS", str(path))
    with pytest.raises(PaiError, match="No such file"):
        load_settings()
    path.write_text('{"admin_pasword": "hunter2", "api_port": "high"}')
    with pytest.raises(PaiError, match=r"(?s)api_port.*admin_pasword") as caught:
        load_settings()
    assert "hunter2" not in str(caught.value)
