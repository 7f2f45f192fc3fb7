"""Changing one value of a file and writing it out, with every other value as it was typed."""

from collections.abc import Iterator

import yaml

from pai_formats.documents import KeyPath
from pai_formats.documents.document import Node
from pai_formats.documents.scalars import resolve

_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_YAML_1_1 = yaml.resolver.Resolver()


def with_value(node: Node, path: KeyPath, value: str | Node) -> Node:
    """A copy with `value` at the path. Mappings on the way are made as needed."""
    if not path:
        return value if isinstance(value, Node) else Node(node.line, value, value)
    step = path[0]
    child = with_value(node.child(step) or Node(node.line, None), path[1:], value)
    if isinstance(node.value, list) and isinstance(step, int):
        return Node(node.line, [*node.value[:step], child, *node.value[step + 1 :]])
    members = node.value if isinstance(node.value, dict) else {}
    return Node(node.line, {**members, str(step): child})


def to_yaml(root: Node) -> str:
    events = [
        yaml.StreamStartEvent(),
        yaml.DocumentStartEvent(explicit=False),
        *_events(root),
        yaml.DocumentEndEvent(explicit=False),
        yaml.StreamEndEvent(),
    ]
    text: str = yaml.emit(events, Dumper=_DUMPER, allow_unicode=True, width=2**30)
    return text


def _events(node: Node) -> Iterator[yaml.Event]:
    if isinstance(node.value, dict):
        yield yaml.MappingStartEvent(None, None, True)
        for key, child in node.value.items():
            yield _string(key)
            yield from _events(child)
        yield yaml.MappingEndEvent()
    elif isinstance(node.value, list):
        yield yaml.SequenceStartEvent(None, None, True)
        for child in node.value:
            yield from _events(child)
        yield yaml.SequenceEndEvent()
    elif isinstance(node.value, str):
        yield _string(node.value)
    else:
        yield yaml.ScalarEvent(None, None, (True, False), node.text or "null")


def _string(text: str) -> yaml.ScalarEvent:
    # Bare only where readers of both YAML 1.1 and 1.2 take it for text.
    tag = _YAML_1_1.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    bare = text.isascii() and isinstance(resolve(text), str) and tag.endswith(":str")
    return yaml.ScalarEvent(None, None, (bare, True), text, style="|" if "\n" in text else None)
