"""A document checked against a pydantic model, with every problem at its line."""

import copy
import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import AliasChoices, BaseModel, BeforeValidator, ValidationError, ValidationInfo
from pydantic_core import ErrorDetails

from pai_formats.documents.document import Document, KeyPath
from pai_formats.problems import PaiError, Problem

Model = TypeVar("Model", bound=BaseModel)

_MAX_PROBLEMS = 100
_SECRET = re.compile("pass|secret|token|credential|proxy|auth|key|url|uri", re.IGNORECASE)
_PROBING = object()
_SHAPES = {
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), "`key: value` lines"),
    **dict.fromkeys(("list_type", "tuple_type", "set_type", "frozen_set_type"), "a list"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    "string_type": "text",
}


def _as_text(value: object, info: ValidationInfo) -> object:
    # While `validate` probes, a number fails here, which shows where to put its typed text back.
    if info.context is _PROBING or not isinstance(value, int | float):
        return value
    return str(value).lower()


Text = Annotated[str, BeforeValidator(_as_text)]
"""A string that may have been typed without quotes: `0123`, `1.30` and `True` stay just that."""


def validate(document: Document, model: type[Model]) -> Model:
    """A validator's `ValueError(cause)` or `ValueError(cause, fix)` is reported at its line."""
    data = {} if document.data is None else document.data
    try:
        return model.model_validate(data, context=_PROBING)
    except ValidationError as probe:
        data = _with_typed_text(data, probe.errors(include_url=False), document)
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = _problems(error.errors(include_url=False), data, document, model)
        raise PaiError(*problems) from None


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is probably a slip for."""
    by_letters = {letters_of(candidate): candidate for candidate in known}
    matches = difflib.get_close_matches(letters_of(word[:100]), by_letters, n=1)
    return by_letters[matches[0]] if matches else None


def letters_of(word: str) -> str:
    return re.sub(r"[-_\s]", "", word.lower())


def _with_typed_text(data: Any, errors: list[ErrorDetails], document: Document) -> Any:
    data = copy.deepcopy(data)
    for error in errors:
        if error["type"] != "string_type" or not isinstance(error["input"], int | float):
            continue
        path, parent = _follow(data, error["loc"])
        # The data may have been changed since it was read; then the file's text is not its own.
        if path and repr(parent[path[-1]]) == repr(document.at(*path).data) == repr(error["input"]):
            parent[path[-1]] = document.text(path)
    return data


def _follow(data: Any, location: KeyPath) -> tuple[list[str | int], Any]:
    """The steps that are in the data (pydantic adds union members' names), and the last parent."""
    path: list[str | int] = []
    parent = None
    for step in location:
        if isinstance(data, dict | list):
            with suppress(LookupError, TypeError):
                parent, data = data, data[step]  # type: ignore[index]
                path.append(step)
    return path, parent


def _problems(
    errors: list[ErrorDetails], data: Any, document: Document, model: type[BaseModel]
) -> list[Problem]:
    problems: dict[KeyPath, Problem] = {}
    # Of a union's complaints about one value, one about its content says more than its shape.
    for error in sorted(errors, key=lambda error: error["type"] in _SHAPES):
        if len(problems) == _MAX_PROBLEMS:
            break
        path = tuple(_follow(data, error["loc"])[0])
        if error["type"] == "missing":
            path += error["loc"][-1:]
        if error["type"] in _SHAPES and any(seen[: len(path)] == path for seen in problems):
            continue
        problems.setdefault(path, Problem(*_describe(error, path, model), document.where(path)))
    return sorted(problems.values(), key=lambda problem: (len(problem.where), problem.where))


def _describe(error: ErrorDetails, path: KeyPath, model: type[BaseModel]) -> tuple[str, str]:
    name = _name(path)
    if error["type"] == "missing":
        return f"{name} is missing.", "Add it."
    if error["type"] == "extra_forbidden":
        known = _keys_beside(model, error["loc"])
        if guess := nearest(str(path[-1]), known):
            return f"{name} is not a known key.", f"Did you mean `{guess}`?"
        choices = f" The keys here are: {', '.join(known)}." if known else ""
        return f"{name} is not a known key.", f"Remove it.{choices}"
    if error["type"] == "value_error":
        cause, *fix = getattr(error["ctx"]["error"], "args", None) or [error["msg"]]
        return f"{name}: {cause}" if path else str(cause), str(fix[0]) if fix else "Correct it."
    found = _show(error["input"], path)
    if shape := _SHAPES.get(error["type"]):
        quote = ", in 'single quotes'" if shape == "text" else ""
        fix = "Give it a value." if error["input"] is None else f"Write it as {shape}{quote}."
        return f"{name} should be {shape}, but is {found}.", fix
    if rule := re.match(r"\w+ (should .*?)( after validation.*)?$", error["msg"]):
        return f"{name} {rule[1]}" + ("." if rule[2] else f", but is {found}."), "Correct it."
    return f"{name}: {error['msg']}.", "Correct it."


def _name(path: KeyPath) -> str:
    # With no space after its colon, a key swallows its value, which may be a password.
    steps = (
        f"[{step}]" if isinstance(step, int) else "." + re.sub(r"(?s)[:=].+", ":…", step)[:60]
        for step in path
    )
    return f"`{''.join(steps).removeprefix('.')}`" if path else "The file"


def _show(value: object, path: KeyPath) -> str:
    if value is None or value == "":
        return "empty"
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = str(value)
    if not path or _SECRET.search(f"{_name(path)} {text}") or len(text) > 60 or "@" in text:
        return "something else"
    return repr(value)


def _keys_beside(model: type[BaseModel], location: KeyPath) -> list[str]:
    models = [model]
    for step in location[:-1]:
        fields = [kind for owner in models for key, kind in _fields(owner) if key == step]
        if fields:
            models = [inner for kind in fields for inner in _models_in(kind)]
    return list(dict.fromkeys(key for owner in models for key, _ in _fields(owner)))


def _fields(model: type[BaseModel]) -> Iterator[tuple[str, object]]:
    for name, field in model.model_fields.items():
        alias = field.validation_alias or name
        for key in alias.choices if isinstance(alias, AliasChoices) else [alias]:
            yield str(key), field.annotation


def _models_in(kind: object) -> Iterator[type[BaseModel]]:
    if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel):
        yield kind
    for argument in get_args(kind):
        yield from _models_in(argument)
