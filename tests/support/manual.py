"""The manual's pages, taken apart into what a reader would type, copy or click."""

import re
import shlex
from dataclasses import dataclass
from textwrap import dedent

from tests.support.installs import PROJECT

PAGES = [
    PROJECT / "README.md",
    *sorted(PROJECT.glob("docs/*.md")),
    *sorted(PROJECT.glob("examples/**/README.md")),
]
_FENCED = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")


@dataclass(frozen=True)
class Block:
    language: str
    text: str


def name_of(page):
    return str(page.relative_to(PROJECT))


def prose(page):
    return _FENCED.sub("", page.read_text())


def blocks(page):
    return [Block(language, dedent(text)) for language, text in _FENCED.findall(page.read_text())]


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def links(page):
    """Those that stay in the project."""
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def command_lines(page):
    """The words of each `pai` or `paictl` command that is set off as code."""
    fenced = [block.text for block in blocks(page) if block.language in ("", "sh")]
    indented = re.findall(r"(?m)(?<=\n\n)(?: {4}.*\n)+", prose(page))
    text = re.sub(r"\\\n|\n +(?=\[)", " ", "\n".join(fenced + indented))
    for line in re.findall(r"(?m)^ *(?:\$ |python |scripts/)?(pai(?:ctl)?(?:\.py)? .*)", text):
        yield shlex.split(re.split(r" [>&|]", line)[0].replace("paictl.py", "paictl"), True)


def table_commands(page):
    """A table with a command at its head has a subcommand at the start of each row."""
    tables = re.findall(r"\n\n\| `(pai(?:ctl)? [a-z-]+)` \|.*\n((?:\|.*\n)+)", prose(page))
    for head, rows in tables:
        for cell in re.findall(r"(?m)^\| (`.*?) \|", rows):
            yield from (f"{head} {span}" for span in re.findall(r"`([^`]+)`", cell))
