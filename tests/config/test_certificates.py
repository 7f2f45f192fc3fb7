import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from pai_management.config import certificates, resolve_certificate
from pai_management.progress import Progress
from tests.support.config_files import HeardProgress, load, refusals

GIVEN = "tls: {certificate-file: given.crt, key-file: given.key}"


def resolve(folder, services, progress=None):
    return resolve_certificate(load(folder, services=services), progress or Progress())


def shake_hands(folder, name):
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(folder / "certificate.pem", folder / "key.pem")
    client = ssl.create_default_context(cafile=folder / "certificate.pem")
    client.verify_flags |= ssl.VERIFY_X509_STRICT
    near, far = socket.socketpair()
    with near, far, ThreadPoolExecutor() as pool:
        served = pool.submit(server.wrap_socket, far, server_side=True)
        with client.wrap_socket(near, server_hostname=name), served.result() as connection:
            return connection.version()


def test_off_by_default(tmp_path):
    assert resolve(tmp_path, "") is resolve(tmp_path, "tls: false") is None


def test_a_client_that_trusts_the_generated_one_accepts_its_names_only(tmp_path):
    resolve(tmp_path, "tls: {names: PAI.example.com}")
    for name in ("pai.example.com", "192.0.2.1", "head", "127.0.0.1"):
        assert shake_hands(tmp_path / "tls", name).startswith("TLS")
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(tmp_path / "tls", "other.example.com")
    assert (tmp_path / "tls/key.pem").stat().st_mode & 0o777 == 0o600


def test_it_is_kept_until_it_lacks_a_name_or_nears_its_end(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(certificates, "_LIFETIME", timedelta(days=10))
        ending = resolve(tmp_path, "tls: true")
    renewed = resolve(tmp_path, "tls: true")
    assert ending != renewed == resolve(tmp_path, "tls: true")
    assert resolve(tmp_path, "tls: {names: [new.example.com]}") != renewed


def test_a_given_one_is_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(certificates, "_LIFETIME", timedelta(days=10))
    first, second = resolve(tmp_path, "tls: true"), resolve(tmp_path, "tls: true")
    assert "given.crt: No such file" in refusals(resolve, tmp_path, GIVEN)[0]
    (tmp_path / "given.crt").write_text(first.key + first.certificate)
    for key, expected in {second.key: "not the key of", "junk": "no PEM private key"}.items():
        (tmp_path / "given.key").write_text(key)
        assert expected in refusals(resolve, tmp_path, GIVEN)[0]
    (tmp_path / "given.key").write_text(first.key)
    progress = HeardProgress()
    assert resolve(tmp_path, GIVEN, progress) == first
    assert "Not valid after" in progress.warnings[0].cause
