"""Where people reach the platform."""

from contextlib import suppress
from ipaddress import IPv4Address

from cryptography import x509

from pai_management.config import Configuration, resolve_certificate
from pai_management.progress import Progress


def portal_url(config: Configuration, *, through_gateway: bool = True) -> str:
    sections = config.services.sections
    port = sections["pylon"]["port"] if through_gateway else sections["webportal"]["server-port"]
    return _url(config, port)


def dashboard_url(config: Configuration) -> str:
    return _url(config, config.services.platform["dashboard_port"])


def _url(config: Configuration, port: object) -> str:
    address = config.platform_master.address
    if certificate := resolve_certificate(config, Progress()):
        host = _name_that_browsers_accept(certificate.certificate, address)
        return f"https://{host}:{port}".removesuffix(":443")
    return f"http://{address}:{port}".removesuffix(":80")


def _name_that_browsers_accept(certificate: str, address: str) -> str:
    extensions = x509.load_pem_x509_certificate(certificate.encode()).extensions
    with suppress(x509.ExtensionNotFound):
        names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if IPv4Address(address) not in names.get_values_for_type(x509.IPAddress):
            exact = (name for name in names.get_values_for_type(x509.DNSName) if "*" not in name)
            return next(exact, address)
    return address
