"""Job files: OpenPAI's v1 JSON and v2 YAML, and the one model that both become."""

from pai_formats.jobs.model import (
    MAX_CODE_BYTES,
    MAX_FILE_BYTES,
    MAX_TASKS,
    PRIORITY_CLASSES,
    Job,
    JobSecrets,
    Origin,
    ParsedJob,
    Port,
    RegistryLogin,
    Resources,
    Role,
)
from pai_formats.jobs.parsing import amend_job, parse_job

__all__ = [
    "MAX_CODE_BYTES",
    "MAX_FILE_BYTES",
    "MAX_TASKS",
    "PRIORITY_CLASSES",
    "Job",
    "JobSecrets",
    "Origin",
    "ParsedJob",
    "Port",
    "RegistryLogin",
    "Resources",
    "Role",
    "amend_job",
    "parse_job",
]
