"""A cluster's configuration: reading it, generating it, and OpenPAI's older spellings."""

from pai_management.config.certificates import Certificate, resolve_certificate
from pai_management.config.findings import ConfigurationError
from pai_management.config.generating import write_configuration
from pai_management.config.loading import load_configuration
from pai_management.config.model import (
    BundleSettings,
    BundleSource,
    Configuration,
    Gpus,
    Hardware,
    KubernetesSettings,
    Login,
    Machine,
    PodNetwork,
    Proxy,
    SeenMachine,
    ServiceSettings,
    TlsSettings,
    TypedSecrets,
)
from pai_management.config.quick_start import QuickStart, read_quick_start
from pai_management.config.secrets import Secrets, admin_password_location, resolve_secrets

__all__ = [
    "BundleSettings",
    "BundleSource",
    "Certificate",
    "Configuration",
    "ConfigurationError",
    "Gpus",
    "Hardware",
    "KubernetesSettings",
    "Login",
    "Machine",
    "PodNetwork",
    "Proxy",
    "QuickStart",
    "Secrets",
    "SeenMachine",
    "ServiceSettings",
    "TlsSettings",
    "TypedSecrets",
    "admin_password_location",
    "load_configuration",
    "read_quick_start",
    "resolve_certificate",
    "resolve_secrets",
    "write_configuration",
]
