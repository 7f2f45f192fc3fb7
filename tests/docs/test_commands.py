"""The manual's commands go through click's parser. None is run."""

import re

import click
import pytest

from pai_client.cli.main import pai
from pai_management.cli.main import paictl
from tests.support import manual

PROGRAMS = {"pai": pai, "paictl": paictl}

pytestmark = pytest.mark.parametrize("page", manual.PAGES, ids=manual.name_of)


def parse(command, words, parent=None):
    context = command.make_context(command.name, words, parent)
    if isinstance(command, click.Group) and (rest := context._protected_args + context.args):
        _, subcommand, rest = command.resolve_command(context, rest)
        parse(subcommand, rest, context)


def unknown_words(mention):
    """A mention may leave out what is required, and have placeholders and brackets."""
    program, *words = mention.partition(" -- ")[0].split()
    command = PROGRAMS[program]
    context = click.Context(command)
    while isinstance(command, click.Group) and words and re.fullmatch(r"[a-z][\w-]*", words[0]):
        if not (command := command.get_command(context, name := words.pop(0))):
            return [name]
    known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
    options = re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(words))
    return [option for option in options if option not in {*known, "--help"}]


def mentions(page):
    yield from manual.table_commands(page)
    yield from (" ".join(words) for words in manual.command_lines(page) if is_synopsis(words))
    for span in manual.spans(page):
        first, _, rest = span.partition(" ")
        if first in PROGRAMS:
            yield span
        elif first in ("cluster", "service", "machine", "config", "bundle", "lab") and rest:
            yield f"paictl {span}"


def is_synopsis(words):
    return any(word.startswith("[") for word in words)


def test_each_command_line_is_accepted(page, tmp_path, monkeypatch):
    monkeypatch.setenv("PAI_CONFIG", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(click.Path, "convert", lambda *_: tmp_path)
    refused = []
    for program, *words in manual.command_lines(page):
        try:
            if not is_synopsis(words):
                parse(PROGRAMS[program], list(words))
        except click.UsageError as error:
            refused.append(f"{program} {' '.join(words)}: {error.format_message()}")
    assert refused == []


def test_each_command_and_option_that_is_mentioned_exists(page):
    assert {each: unknown for each in mentions(page) if (unknown := unknown_words(each))} == {}
