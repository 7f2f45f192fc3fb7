"""A v2 file as it may be shown again: without its secrets."""

from pai_formats.documents import Document, KeyPath
from pai_formats.jobs.model import HIDDEN
from pai_formats.jobs.references import SECRET_REFERENCE
from pai_formats.jobs.rewriting import to_yaml, with_value


def hide_secrets(document: Document, text: str) -> str:
    """A file with a secret is written afresh, since its comments and anchors may hold one too."""
    paths: list[KeyPath] = [["secrets"]] if document.data.get("secrets") else []
    for index in range(len(document.data.get("prerequisites") or ())):
        path: KeyPath = ["prerequisites", index, "auth", "password"]
        password = document.text(path)
        if password and not SECRET_REFERENCE.fullmatch(password.strip()):
            paths.append(path)
    if not paths and "secrets" not in document.data:
        return text
    root = document.root
    for path in paths:
        root = with_value(root, path, HIDDEN)
    return to_yaml(root)
