"""JSON as job files hold it, with comments and trailing commas, read with its line numbers.

The YAML reader is no substitute: it refuses some valid JSON, such as surrogate pairs.
"""

import json
import re
from collections.abc import Iterator
from typing import NoReturn

from pai_formats.documents import Document
from pai_formats.documents.document import Node
from pai_formats.documents.parsing import MAX_DEPTH, MAX_VALUES
from pai_formats.documents.scalars import resolve
from pai_formats.documents.syntax_errors import CURLY_QUOTES
from pai_formats.problems import PaiError, Problem

_GAP = re.compile(r"(?:\s++|//[^\n]*+|/\*.*?\*/)*+", re.DOTALL)
_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"')
_WORD = re.compile(r"(?:true|false|null|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)\b")


def looks_like_json(text: str) -> bool:
    gap = _GAP.match(text)
    return gap is not None and text.startswith(("{", "["), gap.end())


def parse_json(text: str, source: str) -> Document:
    root = _Reader(text, source).read()
    return Document(root.plain(), source, root)


class _Reader:
    def __init__(self, text: str, source: str) -> None:
        self._text = text
        self._source = source
        self._position = 0
        self._line = 1
        self._values = 0

    def read(self) -> Node:
        self._take(_GAP)
        root = self._value(self._line, depth=0)
        if self._position < len(self._text):
            self._fail("Text follows the end of the JSON.", "Remove it, or a stray bracket above.")
        return root

    def _value(self, line: int, depth: int) -> Node:
        self._values += 1
        if depth > MAX_DEPTH:
            self._fail(f"Values are nested more than {MAX_DEPTH} deep.", "Simplify the file.")
        if self._values > MAX_VALUES:
            self._fail(f"The file has over {MAX_VALUES:,} values.", "Simplify the file.")
        if self._accept("{"):
            return Node(line, self._members(depth + 1))
        if self._accept("["):
            return Node(line, [self._value(start, depth + 1) for start in self._entries("]")])
        if word := self._take(_WORD):
            self._take(_GAP)
            return Node(line, resolve(word), word)
        text = self._string("a value")
        return Node(line, text, text)

    def _members(self, depth: int) -> dict[str, Node]:
        members: dict[str, Node] = {}
        for line in self._entries("}"):
            key = self._string("a key")
            if key in members:
                cause = f"The key `{key[:60]}` is already set on line {members[key].line}."
                self._fail(cause, "Keep one of the two.", line)
            if not self._accept(":"):
                self._fail("A colon is missing after this key.", "Add it.", line)
            members[key] = self._value(line, depth)
        return members

    def _entries(self, closer: str) -> Iterator[int]:
        """The line of each entry, which the caller then reads."""
        while not self._accept(closer):
            yield self._line
            if not self._accept(",") and not self._text.startswith(closer, self._position):
                self._expected(f"a comma or `{closer}`", "Add it, here or on the line above.")

    def _string(self, expected: str) -> str:
        if not self._text.startswith('"', self._position):
            self._expected(expected, 'Put text in "double quotes".')
        quoted = self._take(_STRING)
        if not quoted:
            self._fail("A quote is not closed on its line.", "Close it. Write a line break as \\n.")
        try:
            text: str = json.loads(quoted, strict=False)
        except ValueError:
            self._fail("A backslash starts an escape that JSON lacks.", "Double the backslash.")
        self._take(_GAP)
        return text

    def _accept(self, mark: str) -> bool:
        if not self._text.startswith(mark, self._position):
            return False
        self._position += 1
        self._take(_GAP)
        return True

    def _take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self._text, self._position)
        taken = match[0] if match else ""
        self._position += len(taken)
        self._line += taken.count("\n")
        return taken

    def _expected(self, what: str, fix: str) -> NoReturn:
        found = self._text[self._position : self._position + 1]
        if not found:
            last = self._text.rstrip().count("\n") + 1
            self._fail("The JSON ends too early.", "Close every bracket and brace.", last)
        if found in CURLY_QUOTES:
            self._fail("These are curly quotes, which do not quote in JSON.", 'Retype them as ".')
        if found == "#":
            self._fail("`#` starts no comment in JSON.", "Start a comment with //.")
        self._fail(f"JSON needs {what} here.", fix)

    def _fail(self, cause: str, fix: str, line: int | None = None) -> NoReturn:
        raise PaiError(Problem(cause, fix, f"{self._source}:{line or self._line}")) from None
