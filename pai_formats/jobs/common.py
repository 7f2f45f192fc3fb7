"""Rules that hold in both of OpenPAI's formats, and our own settings under `extras.paictl`."""

# ruff: noqa: N815

import re
from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field

from pai_formats.documents import KeyPath, Text
from pai_formats.jobs.fields import Label, Section, ShellName, Whole, matching
from pai_formats.jobs.findings import Findings
from pai_formats.jobs.model import MAX_PORTS, MAX_TASKS, Interactive, Port, Role

_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?) *([dhms]) *"


def _seconds(duration: object) -> int:
    text = str(duration).strip().lower()
    if not re.fullmatch(f"(?:{_DURATION_PART}){{1,4}}", text):
        raise ValueError("this is not a time with a unit.", "Write it like 45s, 90m, 1h30m or 2d.")
    parts = re.findall(_DURATION_PART, text)
    return round(sum(float(number) * _SECONDS[unit] for number, unit in parts))


DataSet = Annotated[
    Text,
    BeforeValidator(lambda name: str(name).strip().removeprefix("/datasets/").rstrip("/")),
    matching(r"\w[\w.@-]*/\w[\w .@+-]*", "Name a data set as OWNER/NAME, like alice/imagenet."),
]


class Options(Section):
    """`extras.paictl`: what OpenPAI's formats have no key for."""

    pool: Label = ""
    priority: Annotated[Whole, Field(ge=1, le=99)] | None = None
    timeLimit: Annotated[int, Field(ge=1, lt=2**31), BeforeValidator(_seconds)] | None = None
    idleTimeout: Annotated[int, Field(ge=5, lt=2**31), BeforeValidator(_seconds)] | None = None
    interactive: Interactive | None = None
    gpuType: Label = ""
    hostNetwork: bool = False
    spark: bool = False
    localCopies: list[DataSet] = Field(default_factory=list, max_length=20)
    env: dict[ShellName, Text] = Field(default_factory=dict)
    code: Annotated[Text, matching("[0-9a-f]{64}", "Give the upload's SHA-256.")] | None = None


class OpenSection(Section):
    """A mapping in which OpenPAI lets unknown keys pass, so that we only warn of them."""

    model_config = ConfigDict(extra="allow")

    def warn_of_unknown_keys(self, path: KeyPath, findings: Findings) -> None:
        if not self.model_extra:
            return
        known = [field.alias or name for name, field in type(self).model_fields.items()]
        for key in list(self.model_extra)[:20]:
            name = ".".join(map(str, [*path, key[:60]]))
            fix = findings.suggest(key, known, "It is only kept with the file.")
            findings.warn([*path, key], f"`{name}` has no effect.", fix)


def environment_of(variables: Mapping[str, str], path: KeyPath, found: Findings) -> dict[str, str]:
    allowed = dict(variables)
    if allowed.pop("NVIDIA_VISIBLE_DEVICES", None) is not None:
        cause = "`NVIDIA_VISIBLE_DEVICES` is ignored: a task sees only the GPUs that it asks for."
        found.warn([*path, "NVIDIA_VISIBLE_DEVICES"], cause, "Remove it.")
    for name in [name for name in allowed if name.startswith("PAI_")]:
        del allowed[name]
        cause = f"`{name}` is ignored: names that start with `PAI_` are the platform's."
        found.warn([*path, name], cause, "Rename it, or export it in the commands.")
    return allowed


def with_standard_ports(ports: Sequence[Port], path: KeyPath, found: Findings) -> tuple[Port, ...]:
    labels = {port.label for port in ports}
    ports = (*ports, *(Port(label=label) for label in ("http", "ssh") if label not in labels))
    total = sum(port.count for port in ports)
    if total > MAX_PORTS:
        cause = f"With `http` and `ssh` a task has {total:,} ports, and the limit is {MAX_PORTS}."
        found.refuse(path, cause, "Ask for fewer.")
    return ports


def check_task_count(roles: Sequence[Role], findings: Findings) -> None:
    total = sum(role.tasks for role in roles)
    if total > MAX_TASKS:
        cause = f"The job has {total:,} tasks, and the limit is {MAX_TASKS:,}."
        findings.refuse(["taskRoles"], cause, "Split it into several jobs.")
