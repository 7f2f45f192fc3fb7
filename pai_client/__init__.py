"""The Python SDK of a paictl cluster, and the researcher's `pai` command."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pai_client import tracking
    from pai_client.client import Client
    from pai_client.experiment_records import ExperimentStatus, ExperimentSubmission, TrialStatus
    from pai_client.experiments import Experiments
    from pai_client.files import FileEntry, Files
    from pai_client.logins import connect
    from pai_client.records import JobStatus, JobSummary, Submission, TaskStatus, Usage
    from pai_client.results import Checkpoint, Results, Series
    from pai_client.transport import RefusedError, UnavailableError
    from pai_formats.problems import PaiError, Problem

VERSION = "0.1.0"

__all__ = [
    "Checkpoint",
    "Client",
    "ExperimentStatus",
    "ExperimentSubmission",
    "Experiments",
    "FileEntry",
    "Files",
    "JobStatus",
    "JobSummary",
    "PaiError",
    "Problem",
    "RefusedError",
    "Results",
    "Series",
    "Submission",
    "TaskStatus",
    "TrialStatus",
    "UnavailableError",
    "Usage",
    "connect",
    "tracking",
]

_MODULES = [
    f"{__name__}.{name}"
    for name in ("client", "experiments", "files", "logins", "records", "results", "transport")
]


def __getattr__(name: str) -> object:
    """Imports on first use, so that `pai --help` and `paictl --help` load no HTTP library."""
    # A training script needs these, in an image that may have none of the others' libraries.
    if name == "tracking":
        return import_module(f"{__name__}.tracking")
    if name in ("PaiError", "Problem"):
        return getattr(import_module("pai_formats.problems"), name)
    for module in map(import_module, _MODULES if name in __all__ else ()):
        if hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
