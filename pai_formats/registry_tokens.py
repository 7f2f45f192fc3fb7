"""The tokens that the cluster's registry accepts. The REST server and paictl both sign them."""

import base64
import hmac
import json
import ssl
import time
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from pai_formats.images import REGISTRY

MACHINE_USER = "~machine"
"""As whom the machines pull. No person can have this name."""
LIFETIME_SECONDS = 3600

Access = Mapping[tuple[str, str], Collection[str]]
"""Actions by type and name, such as `{("repository", "ada/tool"): ["pull"]}`."""


class RegistryKeys:
    """All of it follows from the cluster's token secret, so there is nothing more to keep."""

    def __init__(self, token_secret: str) -> None:
        def derive(purpose: bytes) -> bytes:
            return hmac.digest(token_secret.encode(), purpose, "sha256")

        self.machine_password = derive(b"registry login of the machines").hex()
        number = int.from_bytes(derive(b"registry tokens")[:31])
        self._key = ec.derive_private_key(number, ec.SECP256R1())
        self._certificate = _certificate(self._key.public_key(), derive(b"registry certificate"))

    @property
    def certificate(self) -> str:
        """PEM. By it the registry knows a good token."""
        return ssl.DER_cert_to_PEM_cert(self._certificate)

    def token(self, user: str, access: Access, seconds: int = LIFETIME_SECONDS) -> str:
        header = {
            "typ": "JWT",
            "alg": "ES256",
            "x5c": [base64.b64encode(self._certificate).decode()],
        }
        claims = {
            "iss": REGISTRY,
            "aud": REGISTRY,
            "sub": user,
            "exp": int(time.time()) + seconds,
            "access": [
                {"type": kind, "name": name, "actions": sorted(actions)}
                for (kind, name), actions in access.items()
            ],
        }
        signed = ".".join(_encoded(json.dumps(part).encode()) for part in (header, claims))
        r, s = decode_dss_signature(self._key.sign(signed.encode(), ec.ECDSA(hashes.SHA256())))
        return f"{signed}.{_encoded(r.to_bytes(32) + s.to_bytes(32))}"


def _certificate(key: ec.EllipticCurvePublicKey, seed: bytes) -> bytes:
    """The registry trusts these very bytes. Unlike ECDSA, Ed25519 signs them the same each time."""
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, REGISTRY)])
    start, end = datetime(2020, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
    draft = x509.CertificateBuilder(name, name, key, 1, start, end)
    signed = draft.sign(ed25519.Ed25519PrivateKey.from_private_bytes(seed), None)
    return signed.public_bytes(serialization.Encoding.DER)


def _encoded(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).decode().rstrip("=")
