"""What charts of an experiment are drawn from."""

from typing import Annotated, Any, Literal, Self

from fastapi import Query
from pydantic import Field

from pai_formats.experiments.model import Choice, Range
from pai_formats.metrics import MAX_STEP, to_json
from pai_platform.api.dependencies import DatabaseDep
from pai_platform.api.experiment_access import SeenExperiment
from pai_platform.api.experiment_views import Metric
from pai_platform.api.result_views import Number
from pai_platform.api.routes.results import MAX_ANSWER_POINTS
from pai_platform.api.wire import ShortText, Wire, new_router
from pai_platform.experiments import survey
from pai_platform.tracking import curves

router = new_router("curves")

MAX_COMPARED = 16
MAX_COORDINATES = 100_000


class TrialChoice(Wire):
    trial: list[Annotated[int, Field(ge=0, lt=2**63)]] = Field(
        default_factory=list,
        max_length=MAX_COMPARED,
        description="With none: eight of the best and the running.",
    )


class CurveSelection(TrialChoice):
    name: ShortText = ""
    group: ShortText | None = None
    start: int = Field(0, ge=0, le=MAX_STEP)
    end: int = Field(MAX_STEP, ge=0, le=MAX_STEP)
    points: int = Field(500, ge=1, le=5000)


class MetricName(Wire):
    group: str
    name: str


class Curve(Wire):
    trial_id: int
    group: str
    total: int
    steps: list[int]
    values: list[Number]
    lows: list[Number] | None = Field(description="Null unless each value is a stretch's mean.")
    highs: list[Number] | None

    @classmethod
    def of(cls, curve: curves.Curve) -> Self:
        is_thinned = any(point.low < point.high for point in curve.points)
        return cls(
            trial_id=curve.trial_id,
            group=curve.group,
            total=curve.total,
            steps=[point.step for point in curve.points],
            values=[to_json(point.value) for point in curve.points],
            lows=[to_json(point.low) for point in curve.points] if is_thinned else None,
            highs=[to_json(point.high) for point in curve.points] if is_thinned else None,
        )


class Curves(Wire):
    has_ended: bool
    curves: list[Curve]


class Axis(Wire):
    path: list[str]
    type: Literal["categorical", "int", "double", "log"]
    vals: list[Any] | None = None
    minval: float | None = None
    maxval: float | None = None
    base: float | None = None

    @classmethod
    def of(cls, axis: Choice | Range) -> Self:
        return cls.model_validate(axis.model_dump())


class PlacedTrial(Wire):
    trial_id: int
    point: list[float] = Field(description="For each axis: a value, an exponent or a position.")
    best_value: Metric


class Sample(Wire):
    has_ended: bool
    total_count: int
    data: list[PlacedTrial]


@router.get("/experiments/{experiment_id}/metrics")
def list_metrics(
    experiment: SeenExperiment, wanted: Annotated[TrialChoice, Query()], database: DatabaseDep
) -> list[MetricName]:
    with database.transaction() as session:
        trials = survey.trials_to_watch(session, experiment.id, wanted.trial)
        names = curves.metric_names(session, trials)
    return [MetricName(group=group, name=name) for group, name in names]


@router.get("/experiments/{experiment_id}/curves")
def read_curves(
    experiment: SeenExperiment, wanted: Annotated[CurveSelection, Query()], database: DatabaseDep
) -> Curves:
    """One metric of several trials. With more than `points`, each is the mean of a stretch."""
    with database.transaction() as session:
        found = curves.read_curves(
            session,
            survey.trials_to_watch(session, experiment.id, wanted.trial),
            name=wanted.name,
            group=wanted.group,
            steps=(wanted.start, wanted.end),
            points=wanted.points,
            room=MAX_ANSWER_POINTS,
        )
    return Curves(has_ended=experiment.has_ended, curves=list(map(Curve.of, found)))


@router.get("/experiments/{experiment_id}/axes")
def list_axes(experiment: SeenExperiment, database: DatabaseDep) -> list[Axis]:
    """The hyperparameters that vary."""
    with database.transaction() as session:
        return list(map(Axis.of, survey.axes_of(session, experiment.id)))


@router.get("/experiments/{experiment_id}/points")
def sample_points(
    experiment: SeenExperiment,
    database: DatabaseDep,
    limit: Annotated[int, Query(ge=1, le=5000)] = 1000,
) -> Sample:
    """Trials with a result, best first. Of more than `limit`: the best, and a sample."""
    with database.transaction() as session:
        most = MAX_COORDINATES // max(len(survey.axes_of(session, experiment.id)), 1)
        total, found = survey.sample_trials(session, experiment.id, min(limit, most))
    data = [PlacedTrial.model_validate(vars(trial)) for trial in found]
    return Sample(has_ended=experiment.has_ended, total_count=total, data=data)
