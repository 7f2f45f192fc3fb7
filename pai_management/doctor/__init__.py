"""Finding what is wrong with a cluster: read it once, decide, and mend what is safe to mend."""

from pai_management.doctor.diagnosis import Diagnosis, diagnose
from pai_management.doctor.findings import Finding
from pai_management.doctor.fixing import fix

__all__ = ["Diagnosis", "Finding", "diagnose", "fix"]
