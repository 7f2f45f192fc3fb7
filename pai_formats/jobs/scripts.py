"""A v2 role's script: its commands, with those of its deployment and plugins around them."""

from collections.abc import Sequence

from pai_formats.documents import KeyPath
from pai_formats.jobs import v2_schema
from pai_formats.jobs.findings import Findings
from pai_formats.jobs.prerequisites import Entry, Prerequisites
from pai_formats.jobs.references import References, Scope
from pai_formats.jobs.v2_schema import PLUGINS

_SHELL_OPTIONS = "set -euo pipefail"


class ScriptWriter:
    def __init__(
        self,
        file: v2_schema.File,
        prerequisites: Prerequisites,
        references: References,
        findings: Findings,
    ) -> None:
        self._file = file
        self._prerequisites = prerequisites
        self._references = references
        self._findings = findings
        self._deployment = _chosen_deployment(file, findings)

    def script_of(self, name: str) -> str:
        role, path = self._file.taskRoles[name], ["taskRoles", name]
        scope = self._scope_of(role, path)
        self._references.spend(len(role.prerequisites), path)
        needed = self._prerequisites.needed_for(role.prerequisites, [*path, "prerequisites"])
        lines = [
            _SHELL_OPTIONS,
            *self._callbacks(needed, "taskStarts", scope),
            *self._plugins(name, "preCommands", scope),
            *self._deployed(name, "preCommands", scope),
            *self._fill(role.commands, scope, [*path, "commands"]),
            *self._deployed(name, "postCommands", scope),
            *self._plugins(name, "postCommands", scope),
            *self._callbacks(needed[::-1], "taskSucceeds", scope),
        ]
        return "\n".join(lines) + "\n"

    def _scope_of(self, role: v2_schema.TaskRole, path: KeyPath) -> Scope:
        document = self._findings.document
        scope = {"parameters": document.root.child("parameters")}
        listed = document.root.child("prerequisites")
        for kind in ("data", "script", "output"):
            name = getattr(role, kind)
            entry = self._prerequisites.find(name, kind, [*path, kind]) if name else None
            scope[kind] = listed.child(entry.index) if listed and entry else None
        return scope

    def _deployed(self, role: str, key: str, scope: Scope) -> list[str]:
        if self._deployment is None:
            return []
        around = self._file.deployments[self._deployment].taskRoles.get(role)
        path: KeyPath = ["deployments", self._deployment, "taskRoles", role, key]
        return self._fill(getattr(around, key, []), scope, path)

    def _plugins(self, role: str, key: str, scope: Scope) -> list[str]:
        lines = []
        for index, plugin in enumerate(self._file.extras.plugins):
            if plugin.plugin != "cmd":
                continue
            path: KeyPath = ["extras", PLUGINS, index, "parameters", key]
            self._references.spend(1 + len(plugin.taskroles), path)
            if role in (plugin.taskroles or [role]):
                commands = self._fill(getattr(plugin.parameters, key), scope, path)
                lines += _in_own_shell(commands, plugin.failurePolicy)
        return lines

    def _callbacks(self, needed: Sequence[Entry], event: str, scope: Scope) -> list[str]:
        lines = []
        for entry in needed:
            spec = entry.spec
            self._references.spend(1 + len(spec.require) + len(spec.callbacks), entry.path)
            if spec.plugin != f"{PLUGINS}.cmd":
                self._warn_not_fetched(entry)
                continue
            for index, callback in enumerate(spec.callbacks):
                if callback.event == event:
                    path = [*entry.path, "callbacks", index, "commands"]
                    commands = self._fill(callback.commands, scope, path)
                    lines += _in_own_shell(commands, spec.failurePolicy)
        return lines

    def _warn_not_fetched(self, entry: Entry) -> None:
        if entry.spec.plugin:
            cause = f"The plugin `{entry.spec.plugin}` is not supported, so it does not run."
            fix = "Do its work in the role's commands."
            self._findings.warn([*entry.path, "plugin"], cause, fix)

    def _fill(self, commands: Sequence[str], scope: Scope, path: KeyPath) -> list[str]:
        return [
            self._references.fill_command(command, scope, [*path, index])
            for index, command in enumerate(commands)
        ]


def _in_own_shell(commands: list[str], failure_policy: str) -> list[str]:
    """A plugin's `cd` or `exit` does not reach the role's commands."""
    if not commands:
        return []
    return ["( :", *commands, ") || true" if failure_policy == "ignore" else ")"]


def _chosen_deployment(file: v2_schema.File, findings: Findings) -> int | None:
    names = [deployment.name for deployment in file.deployments]
    chosen = file.defaults.deployment
    if not chosen:
        if names:
            cause = "No deployment applies, as `defaults.deployment` names none."
            findings.warn(["deployments"], cause, f"Set `defaults.deployment` to `{names[0]}`.")
        return None
    if names.count(chosen) != 1:
        cause = f"{'Several deployments are' if chosen in names else 'No deployment is'} named"
        fix = "Rename one." if chosen in names else findings.suggest(chosen, names, "Define it.")
        findings.refuse(["defaults", "deployment"], f"{cause} `{chosen}`.", fix)
        return None
    index = names.index(chosen)
    warn_of_unknown_roles(
        list(file.deployments[index].taskRoles), ["deployments", index, "taskRoles"], file, findings
    )
    return index


def warn_of_unknown_roles(
    names: list[str], path: KeyPath, file: v2_schema.File, findings: Findings
) -> None:
    for name in [name for name in names if name not in file.taskRoles][:3]:
        cause = f"The job has no role `{name[:100]}`, so this has no effect."
        findings.warn([*path, name], cause, findings.suggest(name, file.taskRoles, "Remove it."))
