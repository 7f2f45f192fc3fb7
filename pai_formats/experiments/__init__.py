"""Determined's experiment files, of both generations, and the model that they become."""

from pai_formats.experiments.model import (
    MAX_TRIALS,
    BindMount,
    Experiment,
    Hyperparameter,
    ParsedExperiment,
    Retention,
    Searcher,
    SlotType,
)
from pai_formats.experiments.parsing import amend_experiment, parse_experiment

__all__ = [
    "MAX_TRIALS",
    "BindMount",
    "Experiment",
    "Hyperparameter",
    "ParsedExperiment",
    "Retention",
    "Searcher",
    "SlotType",
    "amend_experiment",
    "parse_experiment",
]
