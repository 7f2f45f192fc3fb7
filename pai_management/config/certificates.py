"""The platform's TLS certificate: the admin's own, checked, or a self-signed one."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from pai_formats.documents import read_text
from pai_formats.problems import PaiError, Problem
from pai_management.config.model import Configuration
from pai_management.local_files import write_atomically
from pai_management.progress import Progress

# The longest that Apple's systems accept, even of a certificate that the user chose to trust.
_LIFETIME = timedelta(days=825)
_RENEWAL = timedelta(days=30)
_GENERATED = "tls/certificate.pem"


@dataclass(frozen=True)
class Certificate:
    certificate: str
    """PEM, with any intermediate certificates after it."""
    key: str = field(repr=False)


def certificate_path(config: Configuration) -> Path | None:
    tls = config.services.tls
    return (tls.certificate_file or config.folder / _GENERATED) if tls else None


def resolve_certificate(
    config: Configuration, progress: Progress, *, dry_run: bool = False
) -> Certificate | None:
    """None while TLS is off. A generated one is kept until it nears its end or lacks a name."""
    tls = config.services.tls
    if tls is None:
        return None
    if tls.certificate_file and tls.key_file:
        return read_certificate(tls.certificate_file, tls.key_file, progress)
    master = config.platform_master
    hosts = (*tls.names, master.address, master.hostname, "localhost", "127.0.0.1")
    names = list(dict.fromkeys(map(_subject_name, hosts)))
    certificate_file = config.folder / _GENERATED
    key_file = config.folder / "tls" / "key.pem"
    if kept := _still_good(certificate_file, key_file, names):
        return kept
    made = _self_signed(config.services.cluster_id, names)
    if dry_run:
        return made
    write_atomically(key_file, made.key)
    write_atomically(certificate_file, made.certificate, 0o644)
    progress.note(f"Wrote {certificate_file}. Give it to the cluster's users, for them to trust.")
    return made


def read_certificate(certificate_file: Path, key_file: Path, progress: Progress) -> Certificate:
    try:
        chain = x509.load_pem_x509_certificates(read_text(certificate_file).encode())
    except ValueError:
        fix = "Give a file with a `BEGIN CERTIFICATE` line."
        raise PaiError(Problem("This is no PEM certificate.", fix, str(certificate_file))) from None
    key_text = read_text(key_file)
    try:
        key = serialization.load_pem_private_key(key_text.encode(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        cause = "This is no PEM private key, or it has a passphrase."
        fix = "`openssl pkey -in OLD -out NEW` writes one without."
        raise PaiError(Problem(cause, fix, str(key_file))) from None
    if key.public_key() != chain[0].public_key():
        cause = f"This is not the key of the first certificate in {certificate_file}."
        raise PaiError(Problem(cause, "Put the server's own certificate first.", str(key_file)))
    end = chain[0].not_valid_after_utc
    if end < datetime.now(UTC) + _RENEWAL:
        fix = "Renew it, and run `paictl service refresh`."
        progress.warn(Problem(f"Not valid after {end:%Y-%m-%d}.", fix, str(certificate_file)))
    # Written anew, since the file may hold the key too, and a certificate is shown to everyone.
    public = b"".join(each.public_bytes(serialization.Encoding.PEM) for each in chain)
    return Certificate(public.decode(), key_text)


def _still_good(
    certificate_file: Path, key_file: Path, names: list[x509.GeneralName]
) -> Certificate | None:
    try:
        kept = read_certificate(certificate_file, key_file, Progress())
        parsed = x509.load_pem_x509_certificate(kept.certificate.encode())
        covered = parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (PaiError, x509.ExtensionNotFound):
        return None
    lasts = parsed.not_valid_after_utc > datetime.now(UTC) + _RENEWAL
    return kept if lasts and set(names) <= set(covered) else None


def _self_signed(cluster_id: str, names: list[x509.GeneralName]) -> Certificate:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, cluster_id)])
    start = datetime.now(UTC) - timedelta(days=1)  # Allows for a machine whose clock is behind.
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        # Whoever trusts it trusts this server, and nothing that its key might sign.
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    key_bytes = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return Certificate(certificate.public_bytes(pem).decode(), key_bytes.decode())


def _subject_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(IPv4Address(host))
    except ValueError:
        return x509.DNSName(host.lower())
