"""Reading and changing a file's tree, which may be half written, and so of any shape."""

import re

from pai_formats.documents import KeyPath, Node
from pai_formats.jobs.rewriting import with_value

NOTHING = Node(0, None)


def node_at(root: Node, path: KeyPath) -> Node:
    for step in path:
        root = root.child(step) or NOTHING
    return root


def text_at(root: Node, path: KeyPath) -> str:
    node = node_at(root, path)
    return "" if node.value is None else node.text or ""


def mapping_at(root: Node, path: KeyPath) -> dict[str, Node]:
    value = node_at(root, path).value
    return value if isinstance(value, dict) else {}


def list_at(root: Node, path: KeyPath) -> list[Node]:
    """One item may stand without its dash."""
    node = node_at(root, path)
    return node.value if isinstance(node.value, list) else [node] if node.value else []


def string(text: str) -> Node:
    return Node(0, text, text)


def number(text: str) -> Node:
    """What is no number stays as it was typed, so that the fault is shown at its line."""
    if re.fullmatch(r"-?[0-9]{1,18}", text):
        return Node(0, int(text), str(int(text)))
    return string(text) if text else NOTHING


def without(root: Node, path: KeyPath) -> Node:
    """A mapping that this leaves empty goes too."""
    *parent, key = path
    if key not in mapping_at(root, parent):
        return root
    others = {name: node for name, node in mapping_at(root, parent).items() if name != key}
    return (
        with_value(root, parent, Node(0, others)) if others or not parent else without(root, parent)
    )


def with_key_renamed(root: Node, path: KeyPath, old: str, new: str) -> Node:
    members = mapping_at(root, path)
    if old not in members:
        return root
    renamed = {new if key == old else key: node for key, node in members.items()}
    return with_value(root, path, Node(0, renamed))


def unused(stem: str, taken: set[str]) -> str:
    names = (f"{stem}{count}" for count in range(2, len(taken) + 3))
    return next(name for name in names if name not in taken)
