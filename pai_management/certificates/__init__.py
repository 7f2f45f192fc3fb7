"""The certificates that a cluster depends on: when each one ends, and renewing them."""

from pai_management.certificates.judging import certificate_problems, require_a_master, state_of
from pai_management.certificates.reading import Held, Reading, read_certificates
from pai_management.certificates.renewing import plan_renewal, renew_certificates
from pai_management.cluster.steps.renewal import DUE_DAYS

__all__ = [
    "DUE_DAYS",
    "Held",
    "Reading",
    "certificate_problems",
    "plan_renewal",
    "read_certificates",
    "renew_certificates",
    "require_a_master",
    "state_of",
]
