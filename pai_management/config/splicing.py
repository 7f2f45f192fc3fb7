"""Setting keys in a YAML file that a person wrote. Every other character stays as it is."""

import re
from collections.abc import Iterator, Mapping, Sequence
from textwrap import indent
from typing import Any

import yaml

from pai_management.config.composing import compose
from pai_management.config.yaml_text import to_yaml

Changes = Mapping[str, Any]
"""Nested as the file is. None gives a key its default again."""

_KEYED_BY_NAME = {("agents",), ("pools",), ("machine-sku",), ("storage", "disks")}


class CannotSpliceError(Exception):
    """A change would reach further than it should, as through an alias."""


def splice(text: str, changes: Changes) -> str:
    for path, value in _leaves(changes):
        text = _set(text, path, value)
    return text


def append_item(text: str, key: str, item: Mapping[str, object]) -> str:
    """To a list at the top of the file, which has some already."""
    items = _find(text, [key])
    if not isinstance(items, yaml.SequenceNode) or text[items.start_mark.index] in "&*":
        raise CannotSpliceError
    end = _end_of(items.value[-1])
    if items.flow_style:
        return f"{text[:end]}, {_flow(item)}{text[end:]}"
    return _below(text, end, to_yaml([item]), _dash_before(text, items.value[0])[1])


def delete(text: str, path: Sequence[str | int]) -> str:
    """Takes out a list's item or a mapping's key. The comments above and below it stay."""
    *above, last = path
    parent = _find(text, above)
    if isinstance(parent, yaml.SequenceNode) and isinstance(last, int):
        first = final = parent.value[last]
    elif entry := _entry(parent, tuple(map(str, above)), str(last)):
        first, final = entry
    else:
        return text
    assert isinstance(parent, yaml.CollectionNode)
    start, end = first.start_mark.index, max(_end_of(first), _end_of(final))
    if start < parent.start_mark.index:
        raise CannotSpliceError  # An alias.
    if parent.flow_style:
        return _without_flow_entry(text[:start], text[end:])
    if isinstance(parent, yaml.SequenceNode):
        start = _dash_before(text, first)[0]
    line_end = text.find("\n", end - 1)
    return text[: text.rfind("\n", 0, start) + 1] + (text[line_end + 1 :] if line_end >= 0 else "")


def scalars_at(text: str, path: Sequence[str | int]) -> list[str]:
    """A mapping's keys, a list's items or a lone value, as they were typed."""
    node = _find(text, path)
    if not isinstance(node, yaml.CollectionNode):
        return [node.value] if node and node.value else []
    return [str((each[0] if isinstance(each, tuple) else each).value) for each in node.value]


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
    node = compose(text)
    depth, is_in_block = 0, True
    while depth < len(path) and (entry := _entry(node, path[:depth], path[depth])):
        is_in_block = not getattr(node, "flow_style", False)
        (key, node), depth = entry, depth + 1
        if text.startswith(("&", "*"), node.start_mark.index):
            raise CannotSpliceError
    if depth < len(path) and value is None:
        return text
    new = _nested(path[depth:], value)
    if key is None and not getattr(node, "flow_style", False):
        return _appended(text, node, to_yaml(new))
    assert node is not None
    if isinstance(node, yaml.MappingNode):
        return add_entries(text, node, new) if new else text
    if isinstance(node, yaml.ScalarNode) and node.value == _flow(new).strip('"'):
        return text
    if key and is_in_block and node.value == "" and depth < len(path):
        return _below(text, key.end_mark.index, to_yaml(new), key.start_mark.column + 2)
    start, end = node.start_mark.index, _end_of(node)
    if key and not getattr(node, "flow_style", True):  # A list whose items start with dashes.
        start = text.index(":", key.end_mark.index) + 1
    end = start + len(text[start:end].rstrip())  # A `|` block ends after its line break.
    return text[:start] + " " * (text[start - 1] == ":") + _flow(new) + text[end:]


def _entry(
    node: yaml.Node | None, above: tuple[str, ...], name: str
) -> tuple[yaml.Node, yaml.Node] | None:
    def spelling(key: str) -> str:
        return key if above in _KEYED_BY_NAME else re.sub(r"[-_\s]", "", key.lower())

    entries = node.value if isinstance(node, yaml.MappingNode) else ()
    return next(((k, v) for k, v in entries if spelling(str(k.value)) == spelling(name)), None)


def _find(text: str, path: Sequence[str | int]) -> yaml.Node | None:
    node = compose(text)
    for depth, step in enumerate(path):
        entry = _entry(node, tuple(map(str, path[:depth])), str(step))
        node = entry[1] if entry else None
    return node


def _without_flow_entry(before: str, after: str) -> str:
    if comma := re.match(r"((?:\s|#.*+)*+),\s*", after):
        return before + (comma[1] if "#" in comma[1] else "") + after[comma.end() :]
    shorter = re.sub(r",\s*\Z", "", before)
    # That comma may be a comment's. A list may end with one, so it can as well stay.
    return (before if re.search(r"\s#", shorter.rpartition("\n")[2]) else shorter) + after


def _dash_before(text: str, item: yaml.Node) -> tuple[int, int]:
    """Its index and its column."""
    dash = list(re.finditer(r"^ *(-)(?=\s)", text[: item.start_mark.index], re.MULTILINE))[-1]
    return dash.start(1), dash.start(1) - dash.start()


def _appended(text: str, root: yaml.Node | None, lines: str) -> str:
    if not isinstance(root, yaml.MappingNode):
        return f"{text.rstrip()}\n\n{lines}".lstrip("\n")
    end = root.end_mark.index  # Before a closing `...`.
    return f"{text[:end].rstrip()}\n\n{indent(lines, ' ' * root.start_mark.column)}{text[end:]}"


def add_entries(text: str, mapping: yaml.MappingNode, new: object) -> str:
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
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return to_yaml(value).removesuffix("...\n").strip()
