"""A certificate by which the parts of one service know each other, with nothing to store."""

from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from pai_management.config import Certificate

_NAME = x509.Name.from_rfc4514_string("CN=paictl")


def derived_certificate(secret: str) -> Certificate:
    """Ed25519 signs without randomness, so one secret always gives the very same certificate."""
    key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(secret))
    certificate = x509.CertificateBuilder(
        issuer_name=_NAME,
        subject_name=_NAME,
        public_key=key.public_key(),
        serial_number=1,
        not_valid_before=datetime(2020, 1, 1, tzinfo=UTC),
        not_valid_after=datetime(9999, 12, 31, tzinfo=UTC),
    ).sign(key, algorithm=None)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return Certificate(certificate.public_bytes(pem).decode(), private.decode())
