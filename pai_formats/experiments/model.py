"""An experiment as understood.

It is stored for ever: add fields with defaults, never rename one or change its meaning.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from pai_formats.jobs import JobSecrets
from pai_formats.problems import Problem

MAX_TRIALS = 100_000

SlotType = Literal["cpu", "cuda", "rocm"]
Mode = Literal["aggressive", "standard", "conservative"]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Constant(_Frozen):
    path: tuple[str, ...]
    """The groups that it is in, and then its name."""
    type: Literal["const"] = "const"
    val: Any


class Choice(_Frozen):
    path: tuple[str, ...]
    type: Literal["categorical"] = "categorical"
    vals: tuple[Any, ...]

    @property
    def count(self) -> int:
        return len(self.vals)


class Range(_Frozen):
    path: tuple[str, ...]
    type: Literal["int", "double", "log"]
    minval: int | float
    maxval: int | float
    """Both ends are included. With a `base`, they are exponents."""
    base: float | None = None
    count: int = 1
    """Its points in a grid."""


Hyperparameter = Constant | Choice | Range


class Halving(_Frozen):
    """How an adaptive search stops trials early."""

    mode: Mode = "standard"
    divisor: float = 4
    max_rungs: int = 5
    bracket_rungs: tuple[int, ...] = ()


class Searcher(_Frozen):
    name: Literal["single", "random", "grid", "adaptive_asha", "tpe"]
    metric: str
    smaller_is_better: bool = True
    max_trials: int = 1
    max_concurrent_trials: int = 16
    """Zero leaves it to the searcher."""
    length: int | None = None
    """How far a trial trains at most: the file's `max_time` or `max_length`."""
    time_metric: str | None = None
    """What `length` counts, as validation reports name it."""
    step_is_time: bool = True
    """Whether a report's step stands in for a `time_metric` that it lacks."""
    halving: Halving | None = None
    startup_trials: int | None = None
    """The results that TPE gathers at random before it trusts its model."""
    source_trial_id: int | None = None
    source_checkpoint_uuid: str | None = None

    def score(self, value: float) -> float:
        """Lower is better. NaN and both infinities are worse than any number."""
        if not math.isfinite(value):
            return math.inf
        return value if self.smaller_is_better else -value


class Retention(_Frozen):
    save_experiment_best: int = 0
    save_trial_best: int = 1
    save_trial_latest: int = 1


class BindMount(_Frozen):
    host_path: str
    container_path: str
    """If relative, it lies in the code's folder."""
    read_only: bool = False


class Experiment(_Frozen):
    """It holds `<% $secrets.N %>` in place of each secret, so it can be stored and shown."""

    format_version: Literal[1] = 1
    name: str
    description: str = ""
    labels: tuple[str, ...] = ()
    workspace: str = ""
    project: str = ""
    command: str
    """The entrypoint, for a shell, with torchrun in place of Determined's launcher."""
    hyperparameters: tuple[Hyperparameter, ...] = ()
    data: dict[str, Any] = Field(default_factory=dict)
    searcher: Searcher
    seed: int | None = None
    """None lets the platform choose."""
    max_restarts: int = 5
    preemption_timeout: int = 60
    """The seconds that a script has to save and exit, once it is told to."""
    retention: Retention = Retention()

    pool: str | None = None
    slots_per_trial: int = 1
    max_slots: int | None = None
    is_single_node: bool = False
    priority: int | None = None
    weight: float = 1
    shared_memory_mib: int | None = None

    images: dict[SlotType, str] = Field(default_factory=dict)
    force_pull_image: bool = False
    variables: dict[SlotType, tuple[tuple[str, str], ...]] = Field(default_factory=dict)
    """In order: a value may hold `$NAME` of an earlier one."""
    bind_mounts: tuple[BindMount, ...] = ()


@dataclass(frozen=True)
class ParsedExperiment:
    experiment: Experiment
    secrets: JobSecrets
    hidden_text: str
    warnings: tuple[Problem, ...]
    obstacles: tuple[Problem, ...]
    """Why a valid file cannot run without Determined itself."""
