"""Experiments, as the REST server sees them. Callers decide who may do what before they call.

`searchers` decides, `steering` turns its decisions into jobs, and `reports` brings it the results.
"""

from pai_platform.experiments.changes import (
    activate_experiment,
    cancel_experiment,
    delete_experiment,
    pause_experiment,
)
from pai_platform.experiments.creation import check_experiment, create_experiment, parse
from pai_platform.experiments.engine import Engine
from pai_platform.experiments.listing import (
    ExperimentQuery,
    ExperimentSummary,
    count_experiments,
    experiment_config,
    experiment_summary,
    list_experiments,
)
from pai_platform.experiments.reports import (
    Trial,
    mark_listening,
    report_invalid_hyperparameters,
    report_progress,
    report_validations,
    trial_of_job,
)
from pai_platform.experiments.rows import lock_experiment_of, read_experiment
from pai_platform.experiments.states import ExperimentState, TrialState
from pai_platform.experiments.trial_listing import (
    TrialQuery,
    TrialSummary,
    count_trials,
    list_trials,
    trial_summary,
)
from pai_platform.experiments.trial_orders import TrialOrder

__all__ = [
    "Engine",
    "ExperimentQuery",
    "ExperimentState",
    "ExperimentSummary",
    "Trial",
    "TrialOrder",
    "TrialQuery",
    "TrialState",
    "TrialSummary",
    "activate_experiment",
    "cancel_experiment",
    "check_experiment",
    "count_experiments",
    "count_trials",
    "create_experiment",
    "delete_experiment",
    "experiment_config",
    "experiment_summary",
    "list_experiments",
    "list_trials",
    "lock_experiment_of",
    "mark_listening",
    "parse",
    "pause_experiment",
    "read_experiment",
    "report_invalid_hyperparameters",
    "report_progress",
    "report_validations",
    "trial_of_job",
    "trial_summary",
]
