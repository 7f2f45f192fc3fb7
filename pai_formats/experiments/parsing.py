"""From the text of an experiment file to an experiment."""

import json
import math
from collections.abc import Iterable

from pai_formats.documents import parse_yaml, validate
from pai_formats.documents.parsing import unfenced
from pai_formats.documents.scalars import resolve_grouped
from pai_formats.documents.text import tidy
from pai_formats.experiments import environment, schema
from pai_formats.experiments.entrypoints import command_of
from pai_formats.experiments.hiding import Vault, hide_secrets
from pai_formats.experiments.hyperparameters import hyperparameters_of
from pai_formats.experiments.model import Experiment, ParsedExperiment, Retention
from pai_formats.experiments.searcher import refuse_other_generations, searcher_of
from pai_formats.experiments.unsupported import warn_of_unsupported_keys
from pai_formats.jobs import JobSecrets
from pai_formats.jobs.findings import Findings
from pai_formats.jobs.json_text import looks_like_json
from pai_formats.jobs.model import SECRET_MARK
from pai_formats.jobs.parsing import read_mapping, walk
from pai_formats.jobs.rewriting import to_yaml, with_value
from pai_formats.problems import PaiError, Problem

MAX_HANDED_BYTES = 200_000
"""Of all that each trial is handed. It travels in a Kubernetes Secret."""

_KIND = "an experiment file"


def parse_experiment(text: str, source: str) -> ParsedExperiment:
    """Raises `PaiError` with each fault at its line of `source`."""
    text = unfenced(tidy(text))
    document = read_mapping(text, source, _KIND, resolve_grouped)
    findings, vault = Findings(document), Vault()
    if "taskRoles" in document.data:
        findings.refuse([], "This is a job file.", "Submit it with `pai job submit`.")
    refuse_other_generations(findings)
    file = validate(document, schema.File)
    _check_what_trials_are_handed(findings)
    _check_pairs(file, findings)
    warn_of_unsupported_keys(file, findings)

    leaves = hyperparameters_of(file.hyperparameters, file.searcher.name == "grid", findings)
    command, obstacles = command_of(file.entrypoint, findings)
    resources, images = file.resources, environment.images_of(file.environment)
    experiment = Experiment(
        name=file.name or " ".join(file.description.split())[:100] or "unnamed",
        description=file.description,
        labels=tuple(dict.fromkeys(file.labels)),
        workspace=file.workspace,
        project=file.project,
        command=command,
        hyperparameters=leaves,
        data=vault.data(file.data),
        searcher=searcher_of(file.searcher, leaves, findings),
        seed=file.reproducibility.experiment_seed,
        max_restarts=file.max_restarts,
        preemption_timeout=file.preemption_timeout,
        retention=Retention(
            **file.checkpoint_storage.model_dump(include=set(Retention.model_fields))
        ),
        pool=resources.resource_pool or None,
        slots_per_trial=resources.slots_per_trial,
        max_slots=resources.max_slots,
        is_single_node=resources.is_single_node,
        priority=resources.priority,
        weight=resources.weight,
        shared_memory_mib=resources.shm_size or None,
        images=images,
        force_pull_image=file.environment.force_pull_image,
        variables=environment.variables_of(file.environment, vault, findings),
        bind_mounts=environment.bind_mounts_of(file.bind_mounts, findings),
    )
    logins = environment.logins_of(file.environment.registry_auth, images.values(), findings)
    warnings = findings.conclude()
    secrets = JobSecrets(values=vault.values, registry_logins=logins)
    shown = hide_secrets(document, to_yaml(document.root) if looks_like_json(text) else text)
    return ParsedExperiment(experiment, secrets, shown, warnings, obstacles)


def amend_experiment(text: str, source: str, settings: Iterable[str]) -> str:
    """The file as YAML, changed by settings like `resources.slots_per_trial=2`."""
    root = read_mapping(tidy(text), source, _KIND, resolve_grouped).root
    for setting in settings:
        key, has_value, value = setting.partition("=")
        path = key.strip().split(".")
        if not (has_value and all(path)) or len(path) > 20:
            fix = "Write it like `--config resources.slots_per_trial=2`."
            raise PaiError(Problem("A setting is not of the form KEY=VALUE.", fix))
        root = with_value(root, path, parse_yaml(value, f"--config {key}", resolve_grouped).root)
    return to_yaml(root)


def _check_what_trials_are_handed(findings: Findings) -> None:
    document = findings.document
    for key in ("hyperparameters", "data"):
        for path, node in walk(document.at(key).root, (key,)):
            if isinstance(node.value, float) and not math.isfinite(node.value):
                cause = "This number is not finite, and trials are handed their values as JSON."
                findings.refuse(path, cause, "Write a large number, or 'inf' in quotes.")
    keys = ("hyperparameters", "data", "entrypoint", "environment")
    for key in keys:
        for path, node in walk(document.at(key).root, (key,)):
            # Each would be filled in, so a small file could make a huge one.
            if SECRET_MARK.search(f"{path[-1]} {node.text}"):
                cause = "`<% $secrets.NAME %>` is for job files. An experiment has no `secrets`."
                findings.refuse(path, cause, "Set a variable, whose value is hidden if secret.")
    sizes = {key: len(json.dumps(document.data.get(key))) for key in keys}
    if sum(sizes.values()) > MAX_HANDED_BYTES:
        largest = max(keys, key=sizes.__getitem__)
        cause = f"With `{largest}`, each trial would be handed over {MAX_HANDED_BYTES // 1000} kB."
        findings.refuse([largest], cause, "Put large values in a file beside the code.")
    findings.conclude()


def _check_pairs(file: schema.File, findings: Findings) -> None:
    if bool(file.workspace) != bool(file.project):
        given = "workspace" if file.workspace else "project"
        findings.refuse([given], "`workspace` and `project` go together.", "Give both, or neither.")
    most, each = file.resources.max_slots, file.resources.slots_per_trial
    if most is not None and most < each:
        cause = f"With `max_slots: {most}`, no trial can have `slots_per_trial: {each}`."
        findings.refuse(["resources", "max_slots"], cause, "Raise it, or remove it.")
