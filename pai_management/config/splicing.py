"""Setting keys in a YAML file that a person wrote. Every other character stays as it is."""

import re
from collections.abc import Iterator, Mapping, Sequence
from textwrap import indent
from typing import Any

import yaml

from pai_management.config.yaml_text import to_yaml

Changes = Mapping[str, Any]
"""Nested as the file is. None gives a key its default again."""

_KEYED_BY_NAME = {("agents",), ("pools",)}


class CannotSpliceError(Exception):
    """A change would reach further than it should, as through an alias."""


def splice(text: str, changes: Changes) -> str:
    for path, value in _leaves(changes):
        text = _set(text, path, value)
    return text


def without_defaults(changes: Changes) -> dict[str, Any]:
    return {
        key: without_defaults(value) if isinstance(value, Mapping) else value
        for key, value in changes.items()
        if value is not None
    }


def _leaves(changes: Changes, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in changes.items():
        path = (*above, key)
        if not isinstance(value, Mapping):
            yield path, value
            continue
        if above in _KEYED_BY_NAME and not without_defaults(value):
            yield path, {}  # Its name is all that there is to it.
        yield from _leaves(value, path)


def _set(text: str, path: tuple[str, ...], value: object) -> str:
    key: yaml.Node | None = None
    node: yaml.Node | None = yaml.compose(text, yaml.BaseLoader)
    depth, is_in_block = 0, True
    while depth < len(path) and (entry := _entry(node, path[:depth], path[depth])):
        is_in_block = not getattr(node, "flow_style", False)
        (key, node), depth = entry, depth + 1
        if text[node.start_mark.index :].startswith("&"):
            raise CannotSpliceError
    if depth < len(path) and value is None:
        return text
    new = _nested(path[depth:], value)
    if key is None and not getattr(node, "flow_style", False):
        return _appended(text, node, to_yaml(new))
    assert node is not None
    if isinstance(node, yaml.MappingNode):
        return _added(text, node, new) if new else text
    if isinstance(node, yaml.ScalarNode) and node.value == _flow(new).strip('"'):
        return text
    if key and is_in_block and node.value == "" and depth < len(path):
        return _below(text, key.end_mark.index, to_yaml(new), key.start_mark.column + 2)
    start, end = node.start_mark.index, _end_of(node)
    if key and not getattr(node, "flow_style", True):  # A list whose items start with dashes.
        start = text.index(":", key.end_mark.index) + 1
    return text[:start] + " " * (text[start - 1] == ":") + _flow(new) + text[end:]


def _entry(
    node: yaml.Node | None, above: tuple[str, ...], name: str
) -> tuple[yaml.Node, yaml.Node] | None:
    def spelling(key: str) -> str:
        return key if above in _KEYED_BY_NAME else re.sub(r"[-_\s]", "", key.lower())

    entries = node.value if isinstance(node, yaml.MappingNode) else ()
    return next(((k, v) for k, v in entries if spelling(str(k.value)) == spelling(name)), None)


def _appended(text: str, root: yaml.Node | None, lines: str) -> str:
    if not isinstance(root, yaml.MappingNode):
        return f"{text.rstrip()}\n\n{lines}".lstrip("\n")
    end = root.end_mark.index  # Before a closing `...`.
    return f"{text[:end].rstrip()}\n\n{indent(lines, ' ' * root.start_mark.column)}{text[end:]}"


def _added(text: str, mapping: yaml.MappingNode, new: object) -> str:
    if mapping.flow_style:
        end = _end_of(mapping.value[-1][1]) if mapping.value else mapping.end_mark.index - 1
        return text[:end] + ", " * bool(mapping.value) + _flow(new)[1:-1] + text[end:]
    return _below(text, _end_of(mapping), to_yaml(new), mapping.value[0][0].start_mark.column)


def _below(text: str, position: int, lines: str, column: int) -> str:
    text += "\n" * (not text.endswith("\n"))
    end = text.index("\n", position - 1) + 1
    return text[:end] + indent(lines, " " * column) + text[end:]


def _end_of(node: yaml.Node) -> int:
    """A block's own end lies past the comments that belong to what follows it."""
    if not isinstance(node, yaml.CollectionNode) or node.flow_style:
        return int(node.end_mark.index)
    last = node.value[-1]
    # An alias has the place of its anchor, which lies before its key.
    return max(map(_end_of, last)) if isinstance(last, tuple) else _end_of(last)


def _nested(path: Sequence[str], value: object) -> object:
    return {path[0]: _nested(path[1:], value)} if path else value


def _flow(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_flow(k)}: {_flow(v)}" for k, v in value.items()) + "}"
    return to_yaml(value).removesuffix("...\n").strip()
