"""Experiments as tables and sentences for people, and as JSON for scripts."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

import click

from pai_client.cli.listings import print_listing
from pai_client.cli.output import print_table
from pai_client.cli.reports import counted, local_time
from pai_client.experiment_records import ExperimentStatus, TrialStatus
from pai_formats.metrics import to_json

_LIST_COLUMNS = {
    "id": "ID",
    "user": "Owner",
    "name": "Name",
    "state": "State",
    "progress": "Progress",
    "created_at": "Started",
    "ended_at": "Ended",
    "pool": "Resource Pool",
}
_MOST_HYPERPARAMETERS = 8


def jsonable(record: ExperimentStatus | TrialStatus) -> dict[str, Any]:
    return {key: _jsonable(value) for key, value in asdict(record).items()}


def print_experiments(found: Sequence[ExperimentStatus], as_csv: bool, as_json: bool) -> None:
    rows = [jsonable(one) if as_json else vars(one) | _for_people(one) for one in found]
    print_listing(_LIST_COLUMNS, rows, as_csv, as_json)


def print_description(experiment: ExperimentStatus, trials: Sequence[TrialStatus]) -> None:
    better = "smaller" if experiment.smaller_is_better else "larger"
    facts = {
        "Experiment": f"{experiment.id}  {experiment.name}",
        "Owner": experiment.user,
        "State": f"{experiment.state}  {experiment.reason}".strip(),
        "Pool": experiment.pool,
        "Searcher": f"{experiment.searcher}, {counted(experiment.max_trials, 'trial')}",
        "Metric": f"{experiment.metric}, {better} is better",
        "Progress": standing(experiment),
        "Started": local_time(experiment.created_at),
        "Ended": local_time(experiment.ended_at),
    }
    for name, value in facts.items():
        if value:
            click.echo(f"{name + ':':<13}{value}")
    if not trials:
        return
    values = [dict(_flattened(trial.hyperparameters)) for trial in trials]
    # A choice among mappings gives trials different names.
    names = dict.fromkeys(name for own in values for name in own)
    varying = [name for name in names if any(v.get(name) != values[0].get(name) for v in values)]
    shown = varying[:_MOST_HYPERPARAMETERS]
    click.echo()
    print_table(
        ["TRIAL", "STATE", "BEST", "STEP", *map(_printable, shown), "RESTARTS", "NOTE"],
        (
            (
                *(trial.id, trial.state, _cell(trial.best_value), _cell(trial.step)),
                *(_cell(own.get(name)) for name in shown),
                *(trial.restarts, trial.reason),
            )
            for trial, own in zip(trials, values, strict=True)
        ),
    )
    if more := max(sum(experiment.trial_counts.values()) - len(trials), 0):
        click.echo(f"{more:,} more. --limit shows them.")


def standing(experiment: ExperimentStatus) -> str:
    counts = ", ".join(f"{n:,} {state}" for state, n in sorted(experiment.trial_counts.items()))
    text = f"{experiment.progress:.0%}: {counts or 'no trial yet'}."
    if experiment.best_trial_id:
        best = f"{experiment.metric} {_cell(experiment.best_value)}"
        text += f" Best is trial {experiment.best_trial_id}, with {best}."
    return text


def _for_people(experiment: ExperimentStatus) -> dict[str, str]:
    return {
        "progress": f"{experiment.progress:.0%}",
        "created_at": local_time(experiment.created_at),
        "ended_at": local_time(experiment.ended_at),
    }


def _flattened(group: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in group.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.5g}"
    if isinstance(value, bool | list):
        value = json.dumps(value, ensure_ascii=False)
    return "" if value is None else _printable(str(value))[:40]


def _printable(text: str) -> str:
    """An admin's terminal must not obey what another user has written."""
    return "".join(c if c.isprintable() else "?" for c in " ".join(text.split()))


def _jsonable(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    return to_json(value) if isinstance(value, float) else value
