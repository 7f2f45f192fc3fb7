"""The functions of certificates.sh that need no cluster, run by the real shell."""

import base64
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pai_management.cluster.steps.renewal import renewal_script
from tests.support.imagined_machines import machine

KEY = ec.generate_private_key(ec.SECP256R1())
KEY_TEXT = KEY.private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
).decode()


def certificate(days):
    name, now = x509.Name.from_rfc4514_string("CN=test"), datetime.now(UTC)
    start, end = now - timedelta(days=400), now + timedelta(days=days)
    builder = x509.CertificateBuilder(name, name, KEY.public_key(), 1, start, end)
    return builder.sign(KEY, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def kubeconfig(pem, key="a2V5", context="default"):
    encoded = base64.b64encode(pem.encode()).decode()
    return (
        f"current-context: {context}\nusers:\n- name: admin\n  user:\n"
        f"    client-certificate-data: {encoded}\n    client-key-data: {key}\n"
    )


def run(commands):
    script = renewal_script(machine(1), commands)
    return subprocess.run(["sh", "-eu"], input=script, capture_output=True, text=True)


@pytest.mark.parametrize(("days", "is_due"), [(-1, True), (59, True), (61, False), (3650, False)])
@pytest.mark.parametrize("name", ["a.crt", "with-key.pem", "a.conf"])
def test_a_certificate_is_due_sixty_days_before_its_end(tmp_path, name, days, is_due):
    pem = certificate(days)
    texts = {
        "a.crt": pem + certificate(1),
        "with-key.pem": KEY_TEXT + pem,
        "a.conf": kubeconfig(pem),
    }
    (tmp_path / name).write_text(texts[name])
    assert run(f"is_due {tmp_path / name}").returncode == (0 if is_due else 1)


def test_a_missing_certificate_is_due(tmp_path):
    assert run(f"is_due {tmp_path}/gone.crt").returncode == 0


def test_a_key_is_never_listed(tmp_path):
    pem = certificate(1)
    (tmp_path / "both.pem").write_text(pem + KEY_TEXT)
    assert run(f"certificate_in {tmp_path}/both.pem").stdout == pem


@pytest.mark.parametrize(("held_key", "is_renewed"), [("b2xk", True), ("b3RoZXI=", False)])
def test_only_a_holder_of_the_old_key_gets_the_new_one(tmp_path, held_key, is_renewed):
    old, new = certificate(1), certificate(365)
    (tmp_path / "previous").write_text(kubeconfig(old, "b2xk"))
    (tmp_path / "admin.conf").write_text(kubeconfig(new, "bmV3"))
    (tmp_path / "copy").write_text(kubeconfig(old, held_key, context="edited"))
    done = run(f"cd {tmp_path}; kubernetes=. previous=previous; with_new_credentials < copy")
    assert (done.returncode == 0) == is_renewed
    assert (done.stdout == kubeconfig(new, "bmV3", context="edited")) == is_renewed
    assert ("bmV3" in done.stdout) == is_renewed
