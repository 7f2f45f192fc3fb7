"""A file on its way to today's spelling. Keys move and go, and each keeps its line."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeVar, get_args, get_origin

from pai_formats.documents import Document, Node, nearest, read_yaml, validate
from pai_formats.documents.validation import letters_of
from pai_management.config.findings import Findings
from pai_management.config.values import Keys

Model = TypeVar("Model", bound=Keys)


@dataclass(frozen=True)
class Retired:
    """Why some of OpenPAI's keys are not read."""

    verdict: str
    reason: str


def obsolete(reason: str) -> Retired:
    return Retired("Obsolete", reason)


def unsupported(reason: str) -> Retired:
    return Retired("Not supported", reason)


class Draft:
    """Paths are dotted, with `*` for any key or item. Case, `-` and `_` make no difference."""

    def __init__(self, document: Document, findings: Findings) -> None:
        self._source = document.source
        self._root = _unshared(document.root) if document.data is not None else Node(0, {})
        self._findings = findings

    @classmethod
    def of(cls, file: Path, findings: Findings) -> "Draft":
        return cls(read_yaml(file), findings)

    @property
    def document(self) -> Document:
        return Document(self._root.plain(), self._source, self._root)

    def where(self, node: Node) -> str:
        return f"{self._source}:{node.line}"

    def find(self, path: str) -> Node | None:
        return next((parent[key] for _, parent, key in _matches(self._root, path)), None)

    def take(self, path: str) -> list[tuple[str, Node]]:
        """Removes what is there, and gives each part with its name as typed."""
        return [(name, parent.pop(key)) for name, parent, key in list(_matches(self._root, path))]

    def put(self, path: str, node: Node, scope: Node | None = None) -> None:
        *above, last = path.split(".")
        parent = scope or self._root
        for step in above:
            if not isinstance(parent.value, dict):
                return  # Validation will name the parent's wrong shape.
            key = _key_like(step, parent.value) or step
            if key not in parent.value or parent.value[key].value is None:
                parent.value[key] = Node(node.line, {})
            parent = parent.value[key]
        if isinstance(parent.value, dict):
            self._set(parent.value, _key_like(last, parent.value) or last, node)

    def move(self, moves: Mapping[str, str], within: str = "") -> None:
        for scope in _nodes_at(self._root, within.split(".") if within else []):
            for old, new in moves.items():
                for _, parent, key in list(_matches(scope[1], old)):
                    self.put(new, parent.pop(key), scope[1])

    def retire(self, retired: Mapping[str, Retired]) -> None:
        """One warning to a row. A row's paths are separated by spaces."""
        warnings = []
        for paths, why in retired.items():
            found = [part for path in paths.split() for part in self.take(path)]
            found = [(name, node) for name, node in found if not _is_hollow(node)]
            if not found:
                continue
            names = dict.fromkeys(name for part in found for name in _names_in(*part))
            listed = ", ".join(f"`{name[:80]}`" for name in list(names)[:20])
            first = min((node for _, node in found), key=lambda node: node.line)
            cause = f"{why.verdict}, so not read: {listed}. {why.reason}"
            fix = "Remove it." if len(names) == 1 else "Remove them."
            warnings.append((first.line, self.where(first), cause, fix))
        for _, where, cause, fix in sorted(warnings):
            self._findings.warn(where, cause, fix)

    def read(self, model: type[Model]) -> Model:
        self._respell(self._root, model)
        return validate(self.document, model)

    def _respell(self, node: Node, kind: object) -> None:
        """Gives keys the model's spelling, and lets an empty value mean the default."""
        if not isinstance(node.value, dict | list):
            return
        if isinstance(kind, type) and issubclass(kind, Keys):
            if isinstance(node.value, dict):
                self._respell_keys(node.value, kind)
        elif get_origin(kind) in (list, tuple, dict):
            item_kind = get_args(kind)[1 if get_origin(kind) is dict else 0]
            for item in node.value.values() if isinstance(node.value, dict) else node.value:
                self._respell(item, item_kind)
        else:
            for member in get_args(kind):
                self._respell(node, member)

    def _respell_keys(self, mapping: dict[str, Node], model: type[Keys]) -> None:
        fields = _fields_of(model)
        typed = list(mapping.items())
        mapping.clear()
        for key, node in typed:
            alias, kind = fields.get(letters_of(key), (key, None))
            if kind is None and model.only_warns_of_unknown_keys:
                self._warn_of_unknown(key, node, model)
            elif kind is not None and node.value is None:
                self._warn_if_password(alias, node)
            else:
                self._set(mapping, alias, node)
                self._respell(node, kind)

    def _set(self, mapping: dict[str, Node], key: str, node: Node) -> None:
        other = mapping.get(key)
        if other is None or other.value is None:
            mapping[key] = node
        elif node.value is not None:
            first, second = sorted((other, node), key=lambda each: each.line)
            cause = f"This sets `{key}` again: line {first.line} has it under another spelling."
            self._findings.refuse(self.where(second), cause, "Keep one of the two.")

    def _warn_of_unknown(self, key: str, node: Node, model: type[Keys]) -> None:
        guess = _nearest_key(key, model)
        cause = f"`{re.sub('[:=].+', ':…', key)[:60]}` is not a known key, so it is not read."
        fix = f"Did you mean `{guess}`?" if guess else "Remove it."
        self._findings.warn(self.where(node), cause, fix)

    def _warn_if_password(self, key: str, node: Node) -> None:
        if key.endswith(("password", "secret")):
            fix = "Remove the line, or put the value in 'quotes' if it starts with # or is `null`."
            self._findings.warn(self.where(node), f"`{key}` is empty, so it is not used.", fix)


@lru_cache(maxsize=4096)
@cache
def _fields_of(model: type[Keys]) -> dict[str, tuple[str, object]]:
    named = ((field.alias or name, field.annotation) for name, field in model.model_fields.items())
    return {letters_of(alias): (alias, kind) for alias, kind in named}


@lru_cache(maxsize=256)
def _nearest_key(key: str, model: type[Keys]) -> str | None:
    return nearest(key, (alias for alias, _ in _fields_of(model).values()))


def _key_like(step: str, mapping: Mapping[str, Node]) -> str | None:
    return next((key for key in mapping if letters_of(key) == letters_of(step)), None)


def _matches(root: Node, path: str) -> Iterator[tuple[str, dict[str, Node], str]]:
    *above, last = path.split(".")
    for prefix, parent in _nodes_at(root, above):
        if isinstance(parent.value, dict):
            for key in parent.value:
                if _fits(key, last):
                    yield prefix + key, parent.value, key


def _nodes_at(root: Node, steps: list[str]) -> list[tuple[str, Node]]:
    found = [("", root)]
    for step in steps:
        parents, found = found, []
        for prefix, parent in parents:
            if isinstance(parent.value, dict):
                children = parent.value.items()
                found += [(f"{prefix}{key}.", node) for key, node in children if _fits(key, step)]
            elif isinstance(parent.value, list) and step == "*":
                found += [(prefix, node) for node in parent.value]
    return found


def _fits(key: str, step: str) -> bool:
    if step.endswith("*"):
        return letters_of(key).startswith(letters_of(step[:-1]))
    return letters_of(key) == letters_of(step)


def _is_hollow(node: Node) -> bool:
    if isinstance(node.value, dict):
        return all(map(_is_hollow, node.value.values()))
    return node.value is None


def _names_in(name: str, node: Node) -> list[str]:
    if not isinstance(node.value, dict):
        return [name]
    # A mapping is left empty when all of its keys were moved, and so are read.
    return [f"{name}.{key}" for key, each in node.value.items() if each.value != {}]


def _unshared(node: Node) -> Node:
    """A copy in which changing one alias of a mapping leaves the others alone."""
    if isinstance(node.value, dict):
        return replace(node, value={key: _unshared(each) for key, each in node.value.items()})
    if isinstance(node.value, list):
        return replace(node, value=[_unshared(each) for each in node.value])
    return node
