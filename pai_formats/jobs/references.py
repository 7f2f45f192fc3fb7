"""Filling in `<% $parameters.x %>` and its kin."""

import re
from collections.abc import Mapping
from decimal import Decimal

from pai_formats.documents import KeyPath
from pai_formats.documents.document import Node
from pai_formats.jobs.findings import Findings
from pai_formats.jobs.model import MAX_FILE_BYTES

Scope = Mapping[str, Node | None]
"""What `$parameters`, `$data` and the like stand for. None where the role selects none."""

SECRET_REFERENCE = re.compile(r"<%\s*+\$secrets\b([^\s%<]*+)\s*+%>")
_REFERENCE = re.compile(r"<%\s*+\$(?!secrets\b)(\w++)([^\s%<]*+)\s*+%>")
_STEP = re.compile(r"[^.\[\]]+")
_ROOTS = ("parameters", "secrets", "data", "script", "output")
_MEANT_AS_ONE = re.compile(rf"<%[\s=$]*+(?:{'|'.join(_ROOTS)})\b", re.IGNORECASE)


class References:
    """Fills in one file's references, and stops once they have made it too large."""

    def __init__(self, findings: Findings) -> None:
        self.secrets: dict[str, str] = {}
        """The secrets that commands use, by the path in their marks."""
        self._findings = findings
        self._secrets_node = findings.document.root.child("secrets")
        self._bytes = 0

    def fill_command(self, command: str, scope: Scope, path: KeyPath) -> str:
        """Secrets stay as marks. They come second, so a parameter may refer to one."""

        def fill(reference: re.Match[str]) -> str:
            value = self._look_up(reference, reference[1], scope.get(reference[1]), path)
            return reference[0] if value is None else value

        def mark(reference: re.Match[str]) -> str:
            value = self._look_up(reference, "secrets", self._secrets_node, path)
            if value is None:
                return reference[0]
            name = ".".join(_STEP.findall(reference[1]))
            self.secrets[name] = value
            return f"<% $secrets.{name} %>"

        self.spend(len(command.encode()) + 1, path)
        self._warn_of_mistyped(command, path)
        return SECRET_REFERENCE.sub(mark, _REFERENCE.sub(fill, command))

    def fill_secrets(self, text: str, path: KeyPath) -> str:
        return SECRET_REFERENCE.sub(
            lambda reference: self._look_up(reference, "secrets", self._secrets_node, path) or "",
            text,
        )

    def spend(self, size: int, path: KeyPath) -> None:
        """Each step costs a byte or more, which bounds the work as well as the result."""
        self._bytes += size
        if self._bytes > MAX_FILE_BYTES:
            cause = "With references and aliases filled in, the job's commands are over 1 MB."
            self._findings.refuse(path, cause, "Move long text into the job's code.")
            self._findings.conclude()

    def _warn_of_mistyped(self, command: str, path: KeyPath) -> None:
        """Only a warning, since the command may be writing another language's template."""
        if meant := _MEANT_AS_ONE.search(SECRET_REFERENCE.sub("", _REFERENCE.sub("", command))):
            cause = f"What starts with `{meant[0][:60]}` is not a reference, so it stays as typed."
            self._findings.warn(path, cause, "Write it like `<% $parameters.name %>`.")

    def _look_up(
        self, reference: re.Match[str], root: str, node: Node | None, path: KeyPath
    ) -> str | None:
        try:
            target = _follow(root, node, _STEP.findall(reference.groups()[-1]), self._findings)
            value = _spell(target, as_typed=root == "secrets")
        except LookupError as error:
            reason, fix = error.args
            cause = f"`{reference[0][:100]}` {reason}"
            report = self._findings.warn if _in_comment(reference) else self._findings.refuse
            report(path, cause, fix)
            return None
        self.spend(len(value.encode()) + 1, path)
        return value


def _follow(root: str, node: Node | None, steps: list[str], findings: Findings) -> Node:
    if root not in _ROOTS:
        choices = f"Start it with one of ${', $'.join(_ROOTS)}."
        raise LookupError("refers to nothing.", findings.suggest(root, _ROOTS, choices))
    if node is None:
        owner = "file" if root in ("parameters", "secrets") else "role"
        raise LookupError(f"refers to `{root}`, which the {owner} lacks.", f"Add `{root}` to it.")
    for step in steps:
        is_index = step.isascii() and step.isdigit() and len(step) < 10
        # A lone address may be written without its dash.
        if step == "0" and root == "data" and node.text is not None:
            continue
        child = node.child(int(step) if is_index and isinstance(node.value, list) else step)
        if child is None:
            known = node.value if isinstance(node.value, dict) and root != "secrets" else ()
            fix = findings.suggest(
                step, known, f"Define it under `{root}`, or correct the reference."
            )
            raise LookupError(f"refers to `{step[:60]}`, which is not defined.", fix)
        node = child
    return node


def _spell(node: Node, as_typed: bool) -> str:
    """As typed, but `true`, `100000` for 1e5 and `a,b` for a list, as OpenPAI gave them."""
    if isinstance(node.value, dict):
        raise LookupError("is a mapping, not a value.", "Name one of its keys.")
    if isinstance(node.value, list):
        return ",".join(_spell(item, as_typed) for item in node.value)
    if node.value is None:
        raise LookupError("has no value.", "Give it one. Write '' for an empty text.")
    text = node.text or ""
    if as_typed:
        return text
    if isinstance(node.value, bool):
        return text.lower()
    if isinstance(node.value, float) and "e" in text.lower() and 1e-6 <= abs(node.value) < 1e21:
        return format(Decimal(repr(node.value)).normalize(), "f")
    return text


def _in_comment(reference: re.Match[str]) -> bool:
    before = reference.string[max(0, reference.start() - 500) : reference.start()]
    line = before.rpartition("\n")[2]
    return re.search(r"(^|\s)#", line) is not None
