"""The keys that Determined knows and that have no effect here, with what to do instead."""

from pai_formats.experiments import schema
from pai_formats.experiments.model import Retention
from pai_formats.jobs.findings import Findings

_LOOP = ("it steers Determined's own training loop", "Do this in the script, and remove the key.")
_LEFTOVER = ("Determined has dropped it too", "Remove it.")
_BATCH_SYSTEM = ("trials do not run under Slurm or PBS", "Remove it.")
_PRIVILEGE = ("a file cannot change what its tasks may do on a machine", "Remove it.")
_PORTS = ("no port of a trial is published", "Reach it with `pai job port-forward`.")
_TOKEN = ("a registry login is a name and a password", "Give `username` and `password`.")

_NO_EFFECT = {
    "debug": ("there is no harness to log more", "Set the script's own log level."),
    "records_per_epoch": _LOOP,
    "perform_initial_validation": _LOOP,
    "optimizations": _LOOP,
    "scheduling_unit": _LOOP,
    "min_validation_period": _LOOP,
    "min_checkpoint_period": _LOOP,
    "profiling": ("trials are not profiled", "Use the framework's profiler in the script."),
    "log_policies": ("logs are not searched for patterns", "Limit retries with `max_restarts`."),
    "retention_policy": ("logs stay as long as their job", "Erase them with `pai job delete`."),
    "integrations": ("there are no integrations", "Remove it."),
    "slurm": _BATCH_SYSTEM,
    "pbs": _BATCH_SYSTEM,
    "data_layer": _LEFTOVER,
    "internal": _LEFTOVER,
    "security": _LEFTOVER,
    "tensorboard_storage": _LEFTOVER,
    "resources.devices": _PRIVILEGE,
    "resources.native_parallel": _LOOP,
    "resources.agent_label": ("agents have no labels", "Set `resources.resource_pool`."),
    "environment.add_capabilities": _PRIVILEGE,
    "environment.drop_capabilities": _PRIVILEGE,
    "environment.pod_spec": (
        "the platform writes each pod, and the slots decide its cores and memory",
        "Choose machines with `resources.resource_pool`, and folders with `bind_mounts`.",
    ),
    "environment.ports": _PORTS,
    "environment.proxy_ports": _PORTS,
    "environment.registry_auth.auth": _TOKEN,
    "environment.registry_auth.identitytoken": _TOKEN,
    "environment.registry_auth.registrytoken": _TOKEN,
}


def warn_of_unsupported_keys(file: schema.File, findings: Findings) -> None:
    def warn(key: str, why: str, fix: str) -> None:
        findings.warn(key.split("."), f"`{key}` has no effect: {why}.", fix)

    for key, explanation in _NO_EFFECT.items():
        if _asks_for_something(findings.document.at(*key.split(".")).data):
            warn(key, *explanation)
    if file.checkpoint_policy != "best":
        warn("checkpoint_policy", *_LOOP)
    if file.resources.slots is not None:
        warn("resources.slots", "it is for commands, not trials", "Use `slots_per_trial`.")
    if file.checkpoint_storage.model_fields_set - set(Retention.model_fields):
        cause = "Only the `save_` keys of `checkpoint_storage` apply: the cluster has one store."
        fix = "Remove the others. `pai experiment download` fetches a checkpoint."
        findings.warn(["checkpoint_storage"], cause, fix)


def _asks_for_something(value: object) -> bool:
    """Files that Determined has printed spell out every key, most of them empty or off."""
    if isinstance(value, dict):
        return any(map(_asks_for_something, value.values()))
    return bool(value)
