"""Jinja2 in which a value can never be taken for syntax, with no filter to remember."""

import json
import re
import secrets
import shlex
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import yaml

from pai_formats.documents import read_text
from pai_formats.problems import PaiError, Problem
from pai_management.services.catalog import MAX_FILE_BYTES

PLAIN_WORD = re.compile(r"[\w.:/@+-]+", re.ASCII)


class Templates:
    """The files of some folders, and the variables that they see."""

    def __init__(self, folders: Sequence[Path], variables: Mapping[str, object]) -> None:
        self._folders = folders
        helpers = {"file": self._read, "text": self.text, "data": self._data}
        self._variables = {**variables, **helpers}

    def documents(self, name: str) -> list[Any]:
        """A YAML template's documents.

        Values never meet the parser: each leaves a marker, and takes its place in the parsed tree.
        """
        markers = _Markers()
        text = self._render(name, markers.leave)
        try:
            nodes = yaml.compose_all(text, yaml.SafeLoader)
            documents = [_MarkedConstructor(markers).construct_document(node) for node in nodes]
        except yaml.YAMLError as error:
            fix = "Correct the template. Lines are counted after loops and conditions are expanded."
            cause = f"This does not give valid YAML: {getattr(error, 'problem', error)}."
            mark = getattr(error, "problem_mark", None)
            where = f"{self._find(name)}:{mark.line + 1}" if mark else str(self._find(name))
            raise PaiError(Problem(cause, fix, where)) from None
        return [document for document in documents if document is not None]

    def text(self, name: str) -> str:
        """A shell script's values are quoted. In any other syntax they must be plain words."""
        is_shell = ".sh" in Path(name).suffixes
        return self._render(name, _shell_word if is_shell else _plain_word)

    def _data(self, name: str, **variables: object) -> Any:
        return Templates(self._folders, {**self._variables, **variables}).documents(name)[0]

    def _render(self, name: str, quote: Callable[[object], str]) -> str:
        environment = jinja2.Environment(
            loader=jinja2.FunctionLoader(lambda n: (self._read(n), str(self._find(n)), None)),
            undefined=jinja2.StrictUndefined,
            finalize=quote,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        environment.globals.update(self._variables)
        environment.filters["tojson"] = _to_json
        try:
            return environment.get_template(name).render()
        except (jinja2.TemplateError, ArithmeticError, TypeError, ValueError) as error:
            fix = "Correct the template, or the value that it takes from the configuration."
            cause = str(error).removesuffix(".") + "."
            raise PaiError(Problem(cause, fix, self._place_of(error))) from None

    def _read(self, name: str) -> str:
        return read_text(self._find(name), MAX_FILE_BYTES)

    def _find(self, name: str) -> Path:
        for folder in self._folders:
            if (folder / name).is_file():
                return folder / name
        fix = "Add the file, or correct its name where it is used."
        raise PaiError(Problem(f"There is no file {name!r}.", fix, str(self._folders[0])))

    def _place_of(self, error: Exception) -> str:
        """Jinja2 puts the lines of templates into the traceback."""
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if any(Path(frame.filename).is_relative_to(folder) for folder in self._folders):
                return f"{frame.filename}:{frame.lineno}"
        return str(self._folders[0])


class _Markers:
    def __init__(self) -> None:
        self._prefix = f"value{secrets.token_hex(8)}n"
        self._values: list[Any] = []
        self.pattern = re.compile(rf"{self._prefix}(\d+)e")

    def leave(self, value: object) -> str:
        # What a macro returns is template text, in which the values are already markers.
        if isinstance(value, str) and self.pattern.search(value):
            return value
        self._values.append(json.loads(_to_json(value)))
        return f"{self._prefix}{len(self._values) - 1}e"

    def value(self, marker: re.Match[str]) -> Any:
        return self._values[int(marker[1])]

    def text(self, marker: re.Match[str]) -> str:
        value = self.value(marker)
        return value if isinstance(value, str) else json.dumps(value)


class _MarkedConstructor(yaml.SafeLoader):
    def __init__(self, markers: _Markers) -> None:
        super().__init__(stream="")
        self._markers = markers

    def construct_marked(self, node: yaml.ScalarNode) -> Any:
        """A marker that stands alone keeps its value's type. Among other text it becomes text."""
        pattern = self._markers.pattern
        if node.style is None and (alone := pattern.fullmatch(node.value)):
            return self._markers.value(alone)
        if node.style in ("|", ">") and pattern.search(node.value):
            raise yaml.MarkedYAMLError(
                problem="a value cannot be quoted inside a block of text. Move the block to a "
                'file of its own, and write {{ text("FILE") }}',
                problem_mark=node.start_mark,
            )
        return pattern.sub(self._markers.text, node.value)


_MarkedConstructor.add_constructor("tag:yaml.org,2002:str", _MarkedConstructor.construct_marked)
# Kubernetes takes JSON, which has no dates.
_MarkedConstructor.add_constructor(
    "tag:yaml.org,2002:timestamp", _MarkedConstructor.construct_marked
)


def _to_json(value: object) -> str:
    # str() serves addresses and paths, and raises for an undefined variable however deep it lies.
    return json.dumps(value, default=lambda v: dict(v) if isinstance(v, Mapping) else str(v))


def _shell_word(value: object) -> str:
    return shlex.quote(str(value))


def _plain_word(value: object) -> str:
    if not PLAIN_WORD.fullmatch(word := str(value)):
        raise ValueError("A value in this kind of file may hold only letters, digits and ._:/@+-")
    return word
