"""The kinds of value that the files hold. A check raises `ValueError(cause, fix)`."""

import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from pai_formats.documents import Text
from pai_management import machine_paths


class Keys(BaseModel):
    """A mapping in one of the files. `server_port` here is `server-port` there."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        alias_generator=lambda name: name.replace("_", "-"),
    )
    only_warns_of_unknown_keys: ClassVar[bool] = False


# What OpenPAI's example files hold where a real value belongs.
_PLACEHOLDER = re.compile(
    r"<[^<>@]{1,60}>|\$\{\w+\}|ip|port|username|hostname( \(.*)?|nodename|your_\w+"
    r"|(/the)?/path/to/.*|(?=.*x)[\dx]{1,3}(\.[\dx]{1,3}){3}(/\w+)?",
    re.IGNORECASE,
)
# A secret may be any text at all, so only the examples' very words count.
_SECRET_PLACEHOLDERS = {"<password>", "your_default_pai_admin_password", "${your_client_secret}"}
_FILL_IN = "Put the real value there, or remove the line if the key is optional."

_LABEL = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")
_SIZE = re.compile(r"(\d{1,15}(?:\.\d{1,15})?) *(?:([kmgt])(i?)b?)?", re.IGNORECASE)
_DURATION = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) *([a-z]*)")
_SECONDS = {"seconds": 1, "secs": 1, "minutes": 60, "mins": 60, "hours": 3600, "hrs": 3600}
_SECONDS |= {"days": 86_400, "weeks": 604_800, "years": 31_557_600}

_SYSTEM_TREES = (
    *("/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys"),
    *("/tmp", "/usr", "/var/run", "/var/tmp", "/var/lib/docker", "/var/lib/kubelet"),
    *(machine_paths.INSTALL_ROOT, machine_paths.STATE),
)
_SHARED_FOLDERS = ("/", "/home", "/opt", "/root", "/var", "/var/cache", "/var/lib", "/var/log")


def filled_in(value: object) -> object:
    if not isinstance(value, str):
        return value
    value = value.strip()
    if _PLACEHOLDER.fullmatch(value):
        raise ValueError(f"`{value[:70]}` is a placeholder from an example.", _FILL_IN)
    if not value:
        raise ValueError("this is empty.", _FILL_IN)
    if not value.isprintable():
        raise ValueError("this holds a line break or an invisible character.", "Retype it.")
    return value


def matching(pattern: str, what: str, fix: str) -> AfterValidator:
    compiled = re.compile(pattern, re.ASCII)

    def check(value: str) -> str:
        if not compiled.fullmatch(value):
            raise ValueError(f"this is not {what}.", fix)
        return value

    return AfterValidator(check)


def as_label(text: str) -> str:
    """The nearest text that Kubernetes takes as a label's value."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("-_.")[:63].rstrip("-_.")


def _label(text: str) -> str:
    if not _LABEL.fullmatch(text):
        fix = "Use up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end."
        raise ValueError("Kubernetes cannot take this as a label.", fix)
    return text


def _secret(text: str) -> str:
    if text in _SECRET_PLACEHOLDERS:
        raise ValueError("this is still the placeholder from an example.", _FILL_IN)
    if "\0" in text:
        raise ValueError("this holds a NUL character.", "Remove it.")
    return text


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("this should be a number, not true or false.", "Write the number.")
    return filled_in(value)


def _choice(value: object) -> object:
    value = filled_in(value)
    return value.lower().replace("_", "-") if isinstance(value, str) else value


def _listed(value: object) -> object:
    if isinstance(value, str):
        return [part for part in re.split(r"[,\s]+", str(filled_in(value))) if part]
    return value


def _mebibytes(bare_unit: str | None) -> Callable[[object], int]:
    def read(value: object) -> int:
        size = _SIZE.fullmatch(str(filled_in(value)))
        if not size or not (size[2] or bare_unit):
            raise ValueError("this is not a size.", "Write it like `512Mi` or `64Gi`.")
        unit = (size[2] or bare_unit or "").lower()
        base = 1000 if size[2] and not size[3] else 1024
        mebibytes = int(float(size[1]) * base ** ("kmgt".index(unit) + 1) / 2**20)
        if not 1 <= mebibytes <= 2**30:
            raise ValueError("this is not between 1Mi and 1024Ti.", "Check its unit.")
        return mebibytes

    return read


def _seconds(value: object) -> int:
    duration = _DURATION.fullmatch(str(filled_in(value)).lower())
    units = [size for unit, size in _SECONDS.items() if duration and unit.startswith(duration[2])]
    if not duration or not units or duration[2] == "ms":
        raise ValueError("this is not a length of time.", "Write it like `90s`, `12h` or `7d`.")
    return int(float(duration[1]) * units[0])


def _a_minute_or_more(seconds: int) -> int:
    if seconds < 60:
        raise ValueError(f"this is only {seconds} s.", "Give a minute or more, like `12h`.")
    return seconds


def _data_folder(text: str) -> str:
    if not text.startswith("/"):
        raise ValueError("this is not an absolute path.", "Start it with `/`.")
    folder = posixpath.normpath("/" + text.lstrip("/"))
    if folder in _SHARED_FOLDERS or any(map(PurePosixPath(folder).is_relative_to, _SYSTEM_TREES)):
        cause = f"`{folder}` belongs to the system, and deleting data erases what is below it."
        raise ValueError(cause, "Choose a folder that nothing else uses.")
    return folder


def _read_by(function: Callable[[Any], object], input_type: object) -> BeforeValidator:
    return BeforeValidator(function, json_schema_input_type=input_type)


Word = Annotated[Text, AfterValidator(filled_in)]
"""One line of text, with no space at its ends."""
Secret = Annotated[Text, AfterValidator(_secret)]
Label = Annotated[Word, AfterValidator(_label)]
Switch = Annotated[bool, _read_by(filled_in, bool | str)]
Choice = BeforeValidator(_choice)
Port = Annotated[int, Field(ge=1, le=65535), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=0, le=10**9), BeforeValidator(_not_boolean)]
Cores = Annotated[int, Field(ge=1, le=100_000), BeforeValidator(_not_boolean)]
Size = Annotated[int, _read_by(_mebibytes(bare_unit=None), str)]
"""In MiB."""
HardwareSize = Annotated[int, _read_by(_mebibytes(bare_unit="g"), str | float)]
"""In MiB. A bare number is GiB, as in OpenPAI."""
Duration = Annotated[int, _read_by(_seconds, str | int)]
"""In seconds."""
Period = Annotated[Duration, AfterValidator(_a_minute_or_more)]
OneOrMore = _read_by(_listed, str | list[str])
DataFolder = Annotated[Word, AfterValidator(_data_folder)]
ImageName = Annotated[Word, matching(r"\w[\w./:@-]*", "an image", "Correct it.")]
ResourceName = Annotated[
    Word,
    matching(
        r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/" + _LABEL.pattern,
        "the name of a Kubernetes extended resource",
        "Write it as its device plugin does, like `nvidia.com/gpu` or `rdma/hca`.",
    ),
]
