"""The `searcher` of a file. Up to Determined 0.37 it has `max_length`, and later `max_time`."""

from collections.abc import Sequence

from pai_formats.experiments.model import MAX_TRIALS, Constant, Halving, Hyperparameter, Searcher
from pai_formats.experiments.schema import MaxLength, SearcherKeys
from pai_formats.jobs.findings import Findings

_SHARED = {"name", "metric", "smaller_is_better", "max_length"}
_SOURCES = {"source_trial_id", "source_checkpoint_uuid"}
_MANY = {"max_trials", "max_concurrent_trials"}
_HALVING = {*_MANY, "max_time", "time_metric", "divisor", "stop_once"}
_OWN_KEYS = {
    "single": set(),
    "random": _MANY,
    "grid": {"max_concurrent_trials"},
    "adaptive_asha": {*_HALVING, "mode", "max_rungs", "bracket_rungs"},
    "async_halving": {*_HALVING, "num_rungs"},
    "tpe": {*_MANY, "startup_trials"},
}
_RETIRED = ("adaptive", "adaptive_simple", "sync_halving", "pbt")
_NAMES_OF_STEPS = ("batches", "step", "steps", "steps_completed")


def refuse_other_generations(findings: Findings) -> None:
    """Comes first: such a file has many unknown keys, and none of them is the reason."""
    searcher = findings.document.at("searcher").data
    keys = searcher if isinstance(searcher, dict) else {}
    name = str(keys.get("name")).strip().lower()
    if name == "custom":
        cause = "The `custom` searcher needs a search method that talks to Determined's master."
        fix = "Use single, random, grid, adaptive_asha or tpe."
        findings.refuse(["searcher", "name"], cause, fix)
    if name in _RETIRED:
        cause = f"The `{name}` searcher is one that Determined has retired."
        findings.refuse(["searcher", "name"], cause, "Use adaptive_asha, with `max_trials`.")
    if "max_steps" in keys:
        cause = "`max_steps` is from Determined's earliest releases, which counted in steps."
        fix = "Write `max_length: {batches: N}`, with N = `max_steps` * `batches_per_step` (100)."
        findings.refuse(["searcher", "max_steps"], cause, fix)
    findings.conclude()


def searcher_of(
    keys: SearcherKeys, hyperparameters: Sequence[Hyperparameter], findings: Findings
) -> Searcher:
    _check_keys(keys, findings)
    length, unit = _max_length(keys, findings)
    halving = _halving(keys, unit, findings) if "divisor" in _OWN_KEYS[keys.name] else None
    max_trials = _grid_size(hyperparameters, findings) if keys.name == "grid" else keys.max_trials
    # TPE learns only from the trials that have ended.
    usual = {"single": 1, "tpe": 4}.get(keys.name, 16)
    concurrent = keys.max_concurrent_trials
    return Searcher(
        name="adaptive_asha" if keys.name == "async_halving" else keys.name,
        metric=keys.metric,
        smaller_is_better=keys.smaller_is_better,
        max_trials=max_trials or 1,
        max_concurrent_trials=usual if concurrent is None else concurrent,
        length=keys.max_time or length,
        time_metric=keys.time_metric or unit,
        step_is_time=(keys.time_metric or "step").lower() in _NAMES_OF_STEPS,
        halving=halving,
        startup_trials=keys.startup_trials if keys.name == "tpe" else None,
        source_trial_id=keys.source_trial_id,
        source_checkpoint_uuid=keys.source_checkpoint_uuid or None,
    )


def _check_keys(keys: SearcherKeys, findings: Findings) -> None:
    own = _OWN_KEYS[keys.name]
    for key in sorted(keys.model_fields_set - own - _SHARED - _SOURCES):
        takers = ", ".join(name for name, taken in _OWN_KEYS.items() if key in taken)
        cause = f"The `{keys.name}` searcher does not take `{key}`."
        findings.refuse(["searcher", key], cause, f"Remove it, or use one that does: {takers}.")
    for key in sorted(own & {"max_trials", "num_rungs"} - keys.model_fields_set):
        findings.refuse(["searcher"], f"The `{keys.name}` searcher needs `{key}`.", "Add it.")
    if keys.source_trial_id and keys.source_checkpoint_uuid:
        cause = "Both `source_trial_id` and `source_checkpoint_uuid` say where to start."
        findings.refuse(["searcher", "source_trial_id"], cause, "Keep one of the two.")


def _max_length(keys: SearcherKeys, findings: Findings) -> tuple[int | None, str | None]:
    if not isinstance(keys.max_length, MaxLength):
        return keys.max_length, None
    given: dict[str, int] = keys.max_length.model_dump(exclude_none=True)
    if len(given) != 1:
        cause = "`max_length` takes exactly one of `batches`, `records` and `epochs`."
        findings.refuse(["searcher", "max_length"], cause, "Write `max_length: {batches: 1000}`.")
    return next(((length, unit) for unit, length in given.items()), (None, None))


def _halving(keys: SearcherKeys, unit: str | None, findings: Findings) -> Halving:
    where = ["searcher", "max_length"]
    if keys.max_length is None and not (keys.max_time and keys.time_metric):
        cause = f"The `{keys.name}` searcher needs `max_time` and `time_metric`."
        fix = "Say how long the best trials train, as in `max_time: 1000`, `time_metric: batches`."
        findings.refuse(["searcher"], cause, fix)
    elif keys.max_length and keys.max_time:
        findings.warn(where, "`max_length` has no effect beside `max_time`.", "Remove it.")
    elif keys.max_length:
        if not keys.stop_once:
            cause = "As since Determined 0.38, weak trials are stopped, not paused and promoted."
            findings.warn(where, cause, "Use `max_time` and `time_metric`, or set `stop_once`.")
        if unit in ("epochs", "records") and not keys.time_metric:
            cause = f"The search counts time in {unit}, and cannot work them out from batches."
            fix = f"Report a metric `{unit}` with each validation, or count its steps in {unit}."
            findings.warn(where, cause, fix)
    return Halving(
        mode=keys.mode,
        divisor=keys.divisor,
        max_rungs=keys.max_rungs,
        bracket_rungs=(keys.num_rungs,) if keys.num_rungs else tuple(keys.bracket_rungs),
    )


def _grid_size(hyperparameters: Sequence[Hyperparameter], findings: Findings) -> int:
    size = 1
    for leaf in hyperparameters:
        size *= 1 if isinstance(leaf, Constant) else leaf.count
        if size > MAX_TRIALS:
            cause = f"The grid has over {MAX_TRIALS:,} points, which is the limit."
            fix = "Lower the counts, or sample the space with the `random` or `tpe` searcher."
            findings.refuse(["hyperparameters", *leaf.path], cause, fix)
            break
    return size
