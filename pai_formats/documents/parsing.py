"""YAML to documents. PyYAML only tokenises, so every limit holds before anything is expanded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from pai_formats.documents import scalars, syntax_errors
from pai_formats.documents.document import Document, Node
from pai_formats.documents.syntax_errors import CURLY_QUOTES, QUOTE_IT
from pai_formats.documents.text import MAX_BYTES, read_text, tidy, too_large
from pai_formats.problems import PaiError, Problem

MAX_DEPTH = 64
MAX_VALUES = 250_000
_MAX_PROBLEMS = 100
_IS_A_TAG = "A value starts with `!`, which YAML reads as a tag."

PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_UNPRINTABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|seq|map)")


def read_yaml(path: Path, max_bytes: int = MAX_BYTES) -> Document:
    return parse_yaml(read_text(path, max_bytes), str(path))


def parse_yaml(text: str, source: str, resolve: scalars.Resolver = scalars.resolve) -> Document:
    """The text's one document. An empty text gives None as its data."""
    documents = parse_yaml_stream(text, source, resolve)
    if len(documents) > 1:
        cause = "A second YAML document starts here, and only one is expected."
        raise PaiError(Problem(cause, "Remove the `---` above it.", documents[1].where()))
    return documents[0] if documents else Document(None, source)


def parse_yaml_stream(
    text: str, source: str, resolve: scalars.Resolver = scalars.resolve
) -> list[Document]:
    """Each document between `---` lines that is not empty."""
    if len(text) > MAX_BYTES:
        raise too_large(source, MAX_BYTES)
    text = unfenced(tidy(text))
    if unprintable := _UNPRINTABLE.search(text):
        line = text.count("\n", 0, unprintable.start()) + 1
        fix = "Remove it, and check that this is a text file."
        raise PaiError(Problem("This line has a control character.", fix, f"{source}:{line}"))
    reader = _Reader(yaml.parse(text, PARSER), source, resolve)
    try:
        roots = list(reader.roots())
    except yaml.MarkedYAMLError as error:
        raise PaiError(*reader.problems, syntax_errors.explain(error, text, source)) from None
    except UnicodeDecodeError:  # libyaml lets a tag such as `!%C0%80` through.
        tag = re.search(r"[!%]\S{0,1000}%[89A-Fa-f]", text)
        line = text.count("\n", 0, tag.start() if tag else 0) + 1
        raise PaiError(Problem(_IS_A_TAG, QUOTE_IT, f"{source}:{line}")) from None
    if reader.problems:
        raise PaiError(*reader.problems)
    return [Document(root.plain(), source, root) for root in roots if root.value is not None]


@dataclass(frozen=True)
class _Anchor:
    """A value that aliases may repeat, and what each repeat costs."""

    node: Node
    values: int
    characters: int
    height: int


class _Reader:
    def __init__(
        self, events: Iterator[yaml.Event], source: str, resolve: scalars.Resolver
    ) -> None:
        self.problems: list[Problem] = []
        self._events = events
        self._source = source
        self._resolve = resolve
        self._anchors: dict[str, _Anchor] = {}
        self._values = 0
        self._characters = 0

    def roots(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield self._node(event, _line_of(event), depth=0)

    def _node(self, event: yaml.Event, line: int, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent)
        if isinstance(event, yaml.AliasEvent):
            return self._repeat(event, line, depth)
        values, characters = self._values, self._characters
        self._spend(1, len(getattr(event, "value", "")), depth, line)
        tag = getattr(event, "tag", None)
        if tag and not _STANDARD_TAG.fullmatch(tag):
            self._report(line, _IS_A_TAG, QUOTE_IT)
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event, line)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = [self._node(item, _line_of(item), depth + 1) for item in self._inside()]
            node = Node(line, items)
        else:
            node = Node(line, self._mapping(depth + 1))
        if event.anchor:
            cost = (self._values - values, self._characters - characters, _height(node))
            self._anchors[event.anchor] = _Anchor(node, *cost)
        return node

    def _scalar(self, event: yaml.ScalarEvent, line: int) -> Node:
        text = event.value
        if event.tag.endswith(":str") if event.tag else event.style:
            return Node(line, text, text)
        if not text and event.anchor:
            self._report(line, "A value starts with `&`, which YAML reads as an anchor.", QUOTE_IT)
        elif len(text) > 1 and text[0] in CURLY_QUOTES and text[-1] in CURLY_QUOTES:
            self._add(syntax_errors.curly_quotes(f"{self._source}:{line}"))
        elif text.startswith(("\u00a0", "-\u00a0")):
            self._add(syntax_errors.no_break_space(f"{self._source}:{line}"))
        return Node(line, self._resolve(text), text)

    def _mapping(self, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for event in self._inside():
            line = _line_of(event)
            key = self._node(event, line, depth).text
            value = self._node(next(self._events), line, depth)
            if key is None:
                self._report(line, "A list or a mapping stands where a key should.", QUOTE_IT)
            elif key == "<<" and not getattr(event, "style", None):
                self._merge(value, merged)
            elif key in own:
                cause = f"The key `{key[:60]}` is already set on line {own[key].line}."
                self._report(line, cause, "Keep one of the two.")
            else:
                own[key] = value
        return merged | own if merged else own

    def _merge(self, value: Node, merged: dict[str, Node]) -> None:
        for part in value.value if isinstance(value.value, list) else [value]:
            if not isinstance(part.value, dict):
                self._report(value.line, "`<<` merges mappings only.", "Write `<<: *anchor`.")
                return
            for key, node in part.value.items():
                merged.setdefault(key, node)

    def _repeat(self, alias: yaml.AliasEvent, line: int, depth: int) -> Node:
        anchor = self._anchors.get(alias.anchor or "")
        if anchor is None:
            cause = "A value starts with `*`, but no complete `&anchor` above has that name."
            self._report(line, cause, QUOTE_IT)
            return Node(line, None, "")
        self._spend(anchor.values, anchor.characters, depth + anchor.height, line)
        return Node(line, anchor.node.value, anchor.node.text)

    def _inside(self) -> Iterator[yaml.Event]:
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield event

    def _spend(self, values: int, characters: int, depth: int, line: int) -> None:
        self._values += values
        self._characters += characters
        if depth > MAX_DEPTH:
            cause = f"Values are nested more than {MAX_DEPTH} deep."
        elif self._values > MAX_VALUES:
            cause = f"With its aliases expanded, the file has over {MAX_VALUES:,} keys and values."
        elif self._characters > MAX_BYTES:
            cause = f"With its aliases expanded, the file is over {MAX_BYTES / 1e6:.0f} MB."
        else:
            return
        raise PaiError(Problem(cause, "Simplify the file.", f"{self._source}:{line}"))

    def _report(self, line: int, cause: str, fix: str) -> None:
        self._add(Problem(cause, fix, f"{self._source}:{line}"))

    def _add(self, problem: Problem) -> None:
        self.problems.append(problem)
        if len(self.problems) == _MAX_PROBLEMS:
            raise PaiError(*self.problems)


def unfenced(text: str) -> str:
    """Takes off a Markdown code fence that was pasted with the text. Lines keep their numbers."""
    opening = re.match(r"(\s*)```\w* *\n", text)
    if opening and text.rstrip().endswith("\n```"):
        return f"{opening[1]}\n{text[opening.end() :].rstrip().removesuffix('```')}"
    return text


def _line_of(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 0


def _height(node: Node) -> int:
    children = node.value.values() if isinstance(node.value, dict) else node.value
    if isinstance(children, str | int | float | None):
        return 0
    return 1 + max(map(_height, children), default=-1)
