"""Certificates that really end when a test wants: the cluster's own authorities sign them."""

import base64
import re
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from tests.support.lab import run_on

PKI = "/etc/kubernetes/pki"
KUBELET_CLIENT = "/var/lib/kubelet/pki/kubelet-client-current.pem"
KUBELET_SERVER = "/var/lib/kubelet/pki/kubelet.crt"

_PEM = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----\n", re.DOTALL)
_EMBEDDED = re.compile(r"(?<=client-certificate-data: )\S+")
_LEAVES = f"{PKI}/*.crt {PKI}/etcd/*.crt /etc/kubernetes/*.conf {KUBELET_CLIENT} {KUBELET_SERVER}"


def reissued(pem, days, key):
    """The same certificate, but for its serial number and its end, which may be in the past."""
    old, now = x509.load_pem_x509_certificate(pem.encode()), datetime.now(UTC)
    builder = x509.CertificateBuilder(
        old.issuer,
        old.subject,
        old.public_key(),
        x509.random_serial_number(),
        now + timedelta(days=days - 365),
        now + timedelta(days=days),
        list(old.extensions),
    )
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def shorten_certificates(machine, master, days):
    """Every one on the machine but the authorities. Programs read them when they next start."""
    keys = {
        x509.load_pem_x509_certificate(text.encode()).subject: _key(master, path)
        for path, text in _read(master, f"{PKI}/*ca.crt {PKI}/etcd/ca.crt").items()
    }

    def shortened(pem):
        issuer = x509.load_pem_x509_certificate(pem.encode()).issuer
        # kubelet threw away the key that signed its serving certificate, which nobody verifies.
        return reissued(pem, days, keys.get(issuer) or next(iter(keys.values())))

    def shortened_in_kubeconfig(match):
        return base64.b64encode(shortened(base64.b64decode(match[0]).decode()).encode()).decode()

    for path, text in _read(machine, _LEAVES).items():
        if not path.endswith("ca.crt"):
            changed = _PEM.sub(lambda match: shortened(match[0]), text, count=1)
            run_on(machine, f"cat > {path}", stdin=_EMBEDDED.sub(shortened_in_kubeconfig, changed))


def _read(machine, patterns):
    listing = run_on(machine, f"grep -sH '' {patterns} || true").stdout
    texts = {}
    for path, _, line in (each.partition(":") for each in listing.splitlines(keepends=True)):
        texts[path] = texts.get(path, "") + line
    return texts


def _key(master, certificate_path):
    pem = run_on(master, f"cat {certificate_path.removesuffix('.crt')}.key").stdout
    return serialization.load_pem_private_key(pem.encode(), password=None)
