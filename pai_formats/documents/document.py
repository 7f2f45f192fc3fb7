"""Plain data that remembers where each part stood and how it was typed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

KeyPath = Sequence[str | int]
"""Keys and list positions, from the top of a document down."""


@dataclass(frozen=True, slots=True)
class Node:
    line: int
    """Of its key, where it has one."""
    value: "dict[str, Node] | list[Node] | str | int | float | bool | None"
    text: str | None = None
    """A scalar as it was typed."""

    def child(self, step: str | int) -> "Node | None":
        if isinstance(self.value, dict):
            return self.value.get(str(step))
        if isinstance(self.value, list) and isinstance(step, int) and 0 <= step < len(self.value):
            return self.value[step]
        return None

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value


@dataclass(frozen=True)
class Document:
    """To validate changed data at the file's lines, use `dataclasses.replace(doc, data=...)`."""

    data: Any = field(repr=False)
    """Dicts with string keys, lists, strings, numbers, booleans and None. No part is shared."""
    source: str
    root: Node = field(default=Node(0, None), repr=False, compare=False)

    def where(self, path: KeyPath = ()) -> str:
        """`file:line` of the path, or of as much of it as exists."""
        line = self._descend(path)[0].line
        return f"{self.source}:{line}" if line else self.source

    def text(self, path: KeyPath) -> str | None:
        """The scalar there as it was typed, such as `1.30` or `1e-4`. None for anything else."""
        node, found = self._descend(path)
        return node.text if found else None

    def at(self, *path: str | int) -> "Document":
        """A part of the file as a document of its own. Its data is None if there is none."""
        node, found = self._descend(path)
        if not found:
            node = Node(node.line, None)
        return Document(node.plain(), self.source, node)

    def _descend(self, path: KeyPath) -> tuple[Node, bool]:
        node = self.root
        for step in path:
            child = node.child(step)
            if child is None:
                return node, False
            node = child
        return node, True
