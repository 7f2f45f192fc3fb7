"""The secrets of an experiment file, which has no place of its own for them."""

import re
from dataclasses import replace
from typing import Any

from pai_formats.documents import Document, KeyPath, Node
from pai_formats.jobs.model import HIDDEN
from pai_formats.jobs.rewriting import to_yaml

_SECRET_NAME = re.compile(
    r"(?:^|[^a-z])(?:pass|pwd|pat|auth|authorization|connection_string)(?:$|[^a-z])"
    r"|passw|passphrase|secret|credential|token(?:$|[^a-z])|key(?:_id|_?[0-9]+)?$",
    re.IGNORECASE,
)
_BETWEEN_WORDS = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ADDRESS_WITH_LOGIN = re.compile(r"://[^/@\s]{1,1000}@")
_SHOWN_WITH_EVERY_TRIAL = ("hyperparameters", "searcher", "entrypoint")


class Vault:
    """Takes secrets, and gives the marks that stand for them."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}

    def variable(self, name: str, value: str) -> str:
        return self._mark("env", value) if _is_secret([name], value) else value

    def data(self, value: Any, path: KeyPath = ()) -> Any:
        if isinstance(value, dict):
            return {key: self.data(part, [*path, key]) for key, part in value.items()}
        if isinstance(value, list):
            return [self.data(part, path) for part in value]
        is_secret = isinstance(value, str) and _is_secret(path, value)
        return self._mark("data", value) if is_secret else value

    def _mark(self, kind: str, value: str) -> str:
        key = f"{kind}.{len(self.values)}"
        self.values[key] = value
        return f"<% $secrets.{key} %>"


def hide_secrets(document: Document, text: str) -> str:
    """A file with a secret is written afresh, since its comments and anchors may hold one too."""
    hidden = _hidden(document.root, ())
    return text if hidden == document.root else to_yaml(hidden)


def _hidden(node: Node, path: tuple[str, ...]) -> Node:
    if path and path[0] in _SHOWN_WITH_EVERY_TRIAL:
        return node
    if isinstance(node.value, dict):
        return replace(node, value={k: _hidden(v, (*path, k)) for k, v in node.value.items()})
    if isinstance(node.value, list):
        return replace(node, value=[_hidden(item, path) for item in node.value])
    if "environment_variables" in path:
        name, _, value = str(node.value).partition("=")
        shown = f"{name}={HIDDEN}"
        return Node(node.line, shown, shown) if _is_secret([name.strip()], value) else node
    is_variable_of_pod = "pod_spec" in path and path[-1] == "value"
    is_secret = is_variable_of_pod or _is_secret(path, node.value)
    return Node(node.line, HIDDEN, HIDDEN) if is_secret else node


def _is_secret(names: KeyPath, value: object) -> bool:
    if value in (None, "") or isinstance(value, bool):
        return False
    return bool(_ADDRESS_WITH_LOGIN.search(str(value))) or any(
        _SECRET_NAME.search(_BETWEEN_WORDS.sub("_", str(name)[-200:])) for name in names
    )
