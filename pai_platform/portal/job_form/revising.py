"""Writing a changed file out so that the lines which did not change stay as they were typed."""

import json
import re
from contextlib import suppress

from pai_formats.documents import Node, parse_yaml
from pai_formats.jobs.json_text import looks_like_json
from pai_formats.jobs.rewriting import to_yaml
from pai_formats.problems import PaiError

_BEFORE_A_KEY = re.compile(r" *(- +)*")
_BEFORE_A_DASH = re.compile(" *")
_NO_CONTENT = re.compile(r"\s*(#|$)")


def revise(text: str, old: Node, new: Node) -> str:
    """`old` was read from `text`, and `new` shares with it every node that has not changed."""
    if new is old:
        return text
    if looks_like_json(text):
        return f"{_to_json(new, '')}\n"
    lines, afresh = text.removesuffix("\n").split("\n"), to_yaml(new)
    spliced = "\n".join(_spliced(lines, old, new, 0, len(lines)) or ()) + "\n"
    # Anchors, and layouts that nobody foresaw, cost the comments but never the meaning.
    with suppress(PaiError):
        if to_yaml(parse_yaml(spliced, "").root) == afresh:
            return spliced
    return afresh


def _spliced(lines: list[str], old: Node, new: Node, start: int, end: int) -> list[str] | None:
    """What replaces these lines. None unless each of `old`'s members begins a line among them."""
    before, after = _members(old), _members(new)
    starts = [member.line - 1 for member in before.values()]
    if type(old.value) is not type(new.value) or not before or not after:
        return None
    if starts != sorted(set(starts)) or starts[0] < start or starts[-1] >= end:
        return None
    margins = [_margin(lines[first], key) for first, key in zip(starts, before, strict=True)]
    if None in margins:
        return None
    # With as many members as before, a key that differs has been renamed.
    heirs = dict(zip(before, after if len(after) == len(before) else before, strict=True))
    result = lines[start : starts[0]]
    for key, margin, first, limit in zip(before, margins, starts, [*starts[1:], end], strict=True):
        last = limit
        while last > first + 1 and _NO_CONTENT.match(lines[last - 1]):
            last -= 1
        if (heir := heirs[key]) in after:
            is_same = after[heir] is before[key]
            kept = (
                lines[first:last]
                if is_same
                else _spliced(lines, before[key], after[heir], first, last)
            )
            if kept and heir != key:
                kept[0] = kept[0].replace(str(key), str(heir), 1)
            result += kept or _emitted(heir, after[heir], margin or "")
        result += lines[last:limit]
    inherited = set(heirs.values())
    for key in (key for key in after if key not in inherited):
        result += _emitted(key, after[key], " " * len(margins[-1] or ""))
    return result


def _members(node: Node) -> dict[str | int, Node]:
    if isinstance(node.value, list):
        return dict(enumerate(node.value))
    return dict(list(node.value.items())) if isinstance(node.value, dict) else {}


def _margin(line: str, key: str | int) -> str | None:
    """What stands before the member in its line, if it is the line's own."""
    mark, pattern = ("-", _BEFORE_A_DASH) if isinstance(key, int) else (key, _BEFORE_A_KEY)
    rest = pattern.sub("", line, count=1)
    return line.removesuffix(rest) if rest.lstrip("'\"").startswith(mark) else None


def _emitted(key: str | int, value: Node, margin: str) -> list[str]:
    text = to_yaml(Node(0, [value] if isinstance(key, int) else {key: value}))
    first, *rest = text.removesuffix("...\n").removesuffix("\n").split("\n")
    return [margin + first, *(line and " " * len(margin) + line for line in rest)]


def _to_json(node: Node, indent: str) -> str:
    inner = f"{indent}  "
    if isinstance(node.value, dict) and node.value:
        members = (
            f"{inner}{json.dumps(key, ensure_ascii=False)}: {_to_json(value, inner)}"
            for key, value in node.value.items()
        )
        return "{\n" + ",\n".join(members) + f"\n{indent}}}"
    if isinstance(node.value, list) and node.value:
        items = (inner + _to_json(item, inner) for item in node.value)
        return "[\n" + ",\n".join(items) + f"\n{indent}]"
    # A variable's value is taken as typed, so 1.10 must not become 1.1.
    is_number = re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", node.text or "")
    if is_number and not isinstance(node.value, str):
        return is_number[0]
    return json.dumps(node.value, ensure_ascii=False)
