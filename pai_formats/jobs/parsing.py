"""From the text of a job file, in either format, to a job."""

import re
from collections.abc import Iterator

from pai_formats.documents import Document, KeyPath, parse_yaml, scalars
from pai_formats.documents.document import Node
from pai_formats.documents.parsing import unfenced
from pai_formats.documents.text import tidy, too_large
from pai_formats.jobs.findings import Findings
from pai_formats.jobs.json_text import looks_like_json, parse_json
from pai_formats.jobs.model import MAX_FILE_BYTES, ParsedJob
from pai_formats.jobs.rewriting import to_yaml, with_value
from pai_formats.jobs.v1 import parse_v1
from pai_formats.jobs.v2 import parse_v2
from pai_formats.problems import PaiError, Problem

MAX_DEPTH = 20

# No process, and no database, can hold these. Escapes bring them past the readers.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_V1_KEYS = {"jobName", "image"}
_V2_KEYS = {"protocolVersion", "prerequisites"}


def parse_job(text: str, source: str) -> ParsedJob:
    """Tells the format from the keys. Raises `PaiError` with each fault at its line of `source`."""
    text = unfenced(tidy(text))
    document = read_mapping(text, source)
    if is_v1(document):
        return parse_v1(document)
    # Comments of the JSON kind would make the stored file unreadable as YAML.
    return parse_v2(document, to_yaml(document.root) if looks_like_json(text) else text)


def amend_job(text: str, source: str, name: str | None, code_sha256: str | None) -> str:
    """The file with another name, or with uploaded code, as YAML."""
    document = read_mapping(tidy(text), source)
    root = document.root
    if name is not None:
        root = with_value(root, ["jobName" if is_v1(document) else "name"], name)
    if code_sha256 is not None:
        root = with_value(root, ["extras", "paictl", "code"], code_sha256)
    return to_yaml(root)


def read_mapping(
    text: str, source: str, kind: str = "a job file", resolve: scalars.Resolver = scalars.resolve
) -> Document:
    """YAML or JSON with keys at its top, within the limits, and with nothing unstorable."""
    if len(text) > MAX_FILE_BYTES or len(text.encode(errors="replace")) > MAX_FILE_BYTES:
        raise too_large(source, MAX_FILE_BYTES)
    if unstorable := _UNSTORABLE.search(text):
        line = text.count("\n", 0, unstorable.start()) + 1
        fix = "Remove it, and check that this is a text file."
        raise PaiError(
            Problem("This line has a NUL or a broken character.", fix, f"{source}:{line}")
        )
    document = _parse(unfenced(text), source, resolve)
    if not isinstance(document.data, dict) or not document.data:
        cause = f"This is not {kind}: it has no keys." if document.data else "The file is empty."
        raise PaiError(Problem(cause, "Start from an example in the manual.", source))
    _check_values(document)
    return document


def _parse(text: str, source: str, resolve: scalars.Resolver) -> Document:
    # In YAML's own braces, keys need no quotes.
    if not looks_like_json(text) or re.match(r"\s*\{\s*\w", text):
        return parse_yaml(text, source, resolve)
    return parse_json(text, source)


def is_v1(document: Document) -> bool:
    keys, roles = set(document.data), document.data.get("taskRoles")
    if not keys & (_V1_KEYS | _V2_KEYS | {"taskRoles"}):
        cause = "This is not an OpenPAI job file: it has no `protocolVersion` and no `jobName`."
        raise PaiError(Problem(cause, "Check that it is the right file.", document.source))
    return not keys & _V2_KEYS and (bool(keys & _V1_KEYS) or isinstance(roles, list))


def _check_values(document: Document) -> None:
    findings = Findings(document)
    size = 0
    for path, node in walk(document.root, ()):
        texts = f"{path[-1] if path else ''}{node.text or ''}"
        size += len(texts)
        if _UNSTORABLE.search(texts):
            findings.refuse(path, "An escape here gives a NUL or a broken character.", "Remove it.")
        if len(path) > MAX_DEPTH:
            cause = f"Values are nested more than {MAX_DEPTH} deep."
        elif size > 2 * MAX_FILE_BYTES:
            cause = "With its aliases expanded, the file is over 2 MB."
        else:
            continue
        findings.refuse(path, cause, "Simplify the file.")
        break
    findings.conclude()


def walk(node: Node, path: KeyPath) -> Iterator[tuple[KeyPath, Node]]:
    yield path, node
    if isinstance(node.value, dict):
        for key, child in node.value.items():
            yield from walk(child, (*path, key))
    elif isinstance(node.value, list):
        for index, child in enumerate(node.value):
            yield from walk(child, (*path, index))
