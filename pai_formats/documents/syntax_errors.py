"""The parser's complaints, in the words of someone who is editing the file."""

import re

import yaml

from pai_formats.problems import Problem

QUOTE_IT = "If it is text, put the value in 'single quotes'."
CURLY_QUOTES = "\u2018\u2019\u201c\u201d\u201e"
USE_STRAIGHT_QUOTES = "Retype them as ' or \". If they belong to the value, put ' around them."

_ALIGN = "Line it up with its siblings, and put a value with special characters in 'single quotes'."
_CLOSE = "Close it. " + QUOTE_IT
_EXPLANATIONS = (
    ("quoted scalar.*end of stream|quoted scalar.*document", "A quote is never closed.", _CLOSE),
    (
        "escape|hexdecimal|hexadecimal",
        "A backslash between double quotes starts an escape, and this one is not valid.",
        "Use 'single quotes', or double the backslash.",
    ),
    ("nesting depth", "Values are nested too deep.", "Simplify the file."),
    ("flow sequence", "A list in [brackets] lacks a comma or its closing bracket.", _CLOSE),
    ("flow mapping", "A mapping in {braces} lacks a comma or its closing brace.", _CLOSE),
    ("simple key", "This line is not `key: value`.", "Put a colon and a space after the key."),
    (
        "mapping values are not allowed",
        "This line has a colon where no key can start.",
        "Check the indentation, and that the line above has a space after its colon. " + QUOTE_IT,
    ),
    (
        "cannot start any token|an alias|an anchor|a tag|tag handle|a block scalar|a directive",
        "A value starts with a character that has a meaning in YAML.",
        QUOTE_IT,
    ),
    ("block", "This line does not fit the lines above it.", _ALIGN),
)
_BLAMES_THE_START = re.compile("quoted scalar|flow (sequence|mapping)|simple key")


def explain(error: yaml.MarkedYAMLError, text: str, source: str) -> Problem:
    """The parser's own message is never shown, since it can quote a password."""
    complaint = f"{error.context} {error.problem}"
    mark = error.context_mark if _BLAMES_THE_START.search(complaint) else error.problem_mark
    lines = text.rstrip("\n").split("\n")
    number = min(mark.line + 1 if mark else 1, len(lines))
    line, where = lines[number - 1], f"{source}:{number}"
    if re.match(r"[ -]*\t", line):
        return Problem("This line is indented with a tab.", "Indent with spaces only.", where)
    # After a colon, it makes the key run on as text, and the parser trips on the next key.
    above = (n for n in range(number - 1, 0, -1) if lines[n - 1].lstrip(" ")[:1] not in ("", "#"))
    for suspect in (next(above, number), number):
        if re.match(r"[ -]*\u00a0|[^:#]*:\u00a0", lines[suspect - 1]):
            return no_break_space(f"{source}:{suspect}")
    if any(quote in line for quote in CURLY_QUOTES):
        return curly_quotes(where)
    for pattern, cause, fix in _EXPLANATIONS:
        if re.search(pattern, complaint):
            return Problem(cause, fix, where)
    return Problem("This is not valid YAML.", _ALIGN, where)


def curly_quotes(where: str) -> Problem:
    return Problem(
        "These are curly quotes, which do not quote in YAML.", USE_STRAIGHT_QUOTES, where
    )


def no_break_space(where: str) -> Problem:
    cause = "This line has a no-break space, as text copied from a web page often does."
    return Problem(cause, "Retype the spaces.", where)
